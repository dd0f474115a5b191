//! The writes that bring a cluster's Services and Istio objects in line.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::snapshot::Snapshot;
use super::writes::{Write, replacement};
use crate::api::Level;
use crate::index::{IstioEntry, Kind};
use crate::k8s::JsonPatch;
use crate::owned::{IstioObject, MeshService};
use crate::patch;
use crate::plan::ServiceOwner;
use crate::ray::{self, labels};

impl Snapshot {
    pub fn object_writes(&self, service: Option<&MeshService>) -> Vec<Write> {
        self.mesh_service_write(service)
            .into_iter()
            .chain(self.kuberay_service_writes())
            .chain(self.istio_writes(service))
            .collect()
    }

    /// After failed creations KubeRay backs off for up to 17 minutes. A write to a Service that its
    /// RayCluster controls makes it try again at once.
    pub fn wake_kuberay(&self) -> Option<Write> {
        let (facts, names) =
            (&self.plan.facts, [self.plan.names.service.clone(), self.plan.cluster.head_service_name()]);
        let service = names
            .iter()
            .filter_map(|name| facts.service_named(name))
            .find(|service| ServiceOwner::of(service) != ServiceOwner::User)?;
        let change =
            json!({"metadata": {"annotations": {"raymesh.dev/woken-at": Timestamp::now().to_string()}}});
        Some(Write::Merge { kind: Kind::Service, name: service.metadata.name.clone(), change })
    }

    fn istio_writes(&self, service: Option<&MeshService>) -> impl Iterator<Item = Write> {
        let wanted = service
            .map(|service| IstioObject::all(&self.plan, &self.around, service, &self.pods))
            .unwrap_or_default();
        self.configs.iter().filter_map(move |(istio_kind, name, current)| {
            let wanted = wanted.iter().find(|object| object.kind == *istio_kind && object.name == *name);
            let (kind, name) = (Kind::Istio(*istio_kind), name.clone());
            match (wanted, current) {
                (Some(wanted), Some(IstioEntry::Ours(ours)))
                    if ours.is(&self.plan.cluster.meta.uid, &wanted.spec) =>
                {
                    None
                }
                (Some(wanted), Some(IstioEntry::Ours(ours))) => {
                    let mut ops = replacement(&wanted.manifest(&self.plan), "spec");
                    ops.require(&["metadata", "uid"], ours.uid.as_str());
                    Some(Write::Patch { kind, name, ops })
                }
                // If the name is somebody else's, this fails, and the status says so.
                (Some(wanted), _) => {
                    Some(Write::Create { kind, name, manifest: wanted.manifest(&self.plan) })
                }
                (None, Some(IstioEntry::Ours(ours))) => {
                    Some(Write::Delete { kind, name, uid: Some(ours.uid.clone()) })
                }
                (None, _) => None,
            }
        })
    }

    fn mesh_service_write(&self, wanted: Option<&MeshService>) -> Option<Write> {
        let (kind, name) = (Kind::Service, self.plan.names.service.clone());
        match (wanted, self.plan.facts.service_named(&name)) {
            (None, None) => None,
            (Some(wanted), None) => Some(Write::Create { kind, name, manifest: wanted.manifest() }),
            (_, Some(current))
                if ServiceOwner::of(current) != ServiceOwner::Raymesh
                    || current.metadata.is_terminating() =>
            {
                None
            }
            (Some(wanted), Some(current)) if current.is_headless() => {
                let mut ops = Some(wanted.repairs(current)).filter(|ops| !ops.is_empty())?;
                ops.require(&["metadata", "uid"], current.metadata.uid.as_str());
                Some(Write::Patch { kind, name, ops })
            }
            // No update makes a Service headless again, so the next pass makes a new one.
            (_, Some(current)) => Some(Write::Delete { kind, name, uid: Some(current.metadata.uid.clone()) }),
        }
    }

    /// For Services from before the cluster was adopted, or made while the webhook was down.
    fn kuberay_service_writes(&self) -> impl Iterator<Item = Write> {
        let cluster = self.plan.cluster.meta.name.as_str();
        let services =
            self.plan.facts.services_by(ServiceOwner::KubeRay).filter(|_| self.plan.level() != Level::Off);
        services.filter(move |service| ray::selected_cluster(service) == Some(cluster)).filter_map(
            move |service| {
                let mut ops = JsonPatch::default();
                patch::set_protocols(&mut ops, &self.plan, service);
                if ops.is_empty() {
                    return None;
                }
                // KubeRay may since have pointed it at another cluster, with its ports in another order.
                ops.require(&["spec", "selector", labels::CLUSTER], cluster);
                for (index, port) in service.spec.ports.iter().enumerate() {
                    ops.require(&["spec", "ports", &index.to_string(), "port"], port.port);
                }
                Some(Write::Patch { kind: Kind::Service, name: service.metadata.name.clone(), ops })
            },
        )
    }
}
