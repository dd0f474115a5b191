//! Computes a cluster's desired objects, Service patches and status from its snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::plan::ClusterPlan;
use super::status::DesiredStatus;
use crate::api::Level;
use crate::mesh::access::policy;
use crate::mesh::mode::{Involvement, Plan, Reason};
use crate::mesh::objects::{OwnedKind, OwnedObject};
use crate::mesh::peers::{self, host_rules};
use crate::mesh::ports::{self, Ports, mesh_service};
use crate::mesh::snapshot::{ServiceOwner, Settings, Snapshot};
use crate::model::istio::IstioKind;
use crate::model::k8s::{JsonPatch, Service};
use crate::model::kuberay::{self, labels};

#[derive(Debug)]
pub struct Desired {
    pub level: Level,
    pub reason: Reason,
    /// Every object that the cluster should have. Any other object that raymesh owns for it is to
    /// be deleted. `None` if the cluster cannot be decoded or its snapshot is incomplete, in which
    /// case its objects stay as they are.
    pub objects: Option<Vec<OwnedObject>>,
    /// The kinds whose objects stay as they are, because raymesh may not write them, or cannot know
    /// what they should be.
    pub frozen: Vec<OwnedKind>,
    /// The platform's labels, which `objects` have and the `RayMesh` is to have.
    pub labels: BTreeMap<String, String>,
    pub service_patches: Vec<ServicePatch>,
    /// `None` for a cluster that is to have no status.
    pub status: Option<DesiredStatus>,
}

/// A patch that sets the protocols on one of KubeRay's Services. The Service lacks them if it was
/// created before raymesh, or while the webhook was down.
#[derive(Debug)]
pub struct ServicePatch {
    pub name: String,
    pub ops: JsonPatch,
}

pub fn desired(snapshot: Snapshot, settings: &Arc<Settings>) -> Desired {
    let cluster_plan = ClusterPlan::new(snapshot, settings);
    let plan = &cluster_plan.plan;
    let status = match plan.involvement {
        Involvement::Reported => Some(DesiredStatus::of(&cluster_plan)),
        Involvement::Checked | Involvement::Unrelated => None,
    };
    let is_unknown = plan.cluster.unreadable_field.is_some() || plan.snapshot.overflow.is_some();
    let (mut objects, service_patches) = if is_unknown {
        (None, Vec::new())
    } else if plan.level() == Level::Off {
        (Some(Vec::new()), Vec::new())
    } else {
        let kuberays = plan.services_by(ServiceOwner::KubeRay);
        (
            Some(objects(&cluster_plan)),
            kuberays
                .filter_map(|service| service_patch(plan, &cluster_plan.ports, service))
                .collect(),
        )
    };
    // The policy is made at every level, so that a level annotation cannot bypass the minimum
    // access.
    if let (Some(objects), Some(isolation)) = (&mut objects, cluster_plan.enforced_isolation()) {
        objects.push(policy::policy(plan, isolation));
    }
    let namespace = plan.snapshot.namespace.as_deref();
    let labels = settings
        .object_labels
        .iter()
        .filter_map(|label| label.of(&plan.cluster.meta, namespace))
        .collect();
    for object in objects.iter_mut().flatten() {
        object.add_labels(&labels);
    }
    Desired {
        level: plan.level(),
        reason: plan.reason.clone(),
        objects,
        frozen: frozen_kinds(plan),
        labels,
        service_patches,
        status,
    }
}

fn frozen_kinds(plan: &Plan) -> Vec<OwnedKind> {
    let absent = plan.snapshot.absent_kinds.keys();
    let mut frozen: Vec<_> = absent
        .filter_map(|&kind| OwnedKind::of_istio(kind))
        .collect();
    if !plan.settings.authorization_policies {
        frozen.push(OwnedKind::AuthorizationPolicy);
    }
    if !plan.settings.envoy_filters {
        frozen.push(OwnedKind::EnvoyFilter);
    }
    // A rule that requires mTLS cuts off the Pods for which an unread policy turns it off.
    if plan.snapshot.may_not_read(IstioKind::PeerAuthentication) {
        frozen.push(OwnedKind::DestinationRule);
    }
    frozen
}

fn objects(cluster_plan: &ClusterPlan) -> Vec<OwnedObject> {
    let plan = &cluster_plan.plan;
    let mut objects = Vec::new();
    if !plan.snapshot.is_mesh_name_taken() {
        objects.push(mesh_service::mesh_service(
            plan,
            &cluster_plan.service_ports,
        ));
    }
    objects.extend(
        cluster_plan
            .hosts
            .iter()
            .flat_map(|host| host_rules::rules(plan, host)),
    );
    if plan.transport().has_envoy_filter() {
        objects.push(peers::envoy_filter(
            plan,
            &cluster_plan.peers,
            &cluster_plan.collisions,
        ));
    }
    objects
}

fn service_patch(plan: &Plan, ports: &Ports, service: &Service) -> Option<ServicePatch> {
    let cluster = plan.cluster.meta.name.as_str();
    // Nothing proves who made a Service without an owner, so it is never written.
    if service.metadata.controller().is_none()
        || kuberay::selected_cluster(service) != Some(cluster)
    {
        return None;
    }
    let mut ops = JsonPatch::default();
    ports::set_protocols(&mut ops, plan, ports, service);
    if ops.is_empty() {
        return None;
    }
    // Add preconditions: KubeRay may since have switched it to another cluster, and reordered its
    // ports.
    ops.require(&["metadata", "uid"], service.metadata.uid.as_str());
    ops.require(&["spec", "selector", labels::CLUSTER], cluster);
    for (index, port) in service.spec.ports.iter().enumerate() {
        ops.require(&["spec", "ports", &index.to_string(), "port"], port.port);
    }
    Some(ServicePatch {
        name: service.metadata.name.clone(),
        ops,
    })
}
