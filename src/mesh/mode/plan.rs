//! What every topic knows of a cluster: its snapshot, what the user asked for, and its mode.

use std::collections::BTreeSet;
use std::sync::Arc;

use ipnet::IpNet;

use super::adoption::Adoption;
use super::legacy;
use super::level::{Reason, Wish};
use super::no_envoy_filter::NoEnvoyFilter;
use super::running::Mode;
use crate::api::{Access, AccessLog, Level, Overrides, Transport};
use crate::mesh::snapshot::{Names, RayPod, ServiceOwner, Settings, Snapshot};
use crate::model::istio::{DataPlane, PodPlacement};
use crate::model::k8s::{PortSet, Service, ServicePort};
use crate::model::kuberay::RayCluster;
use crate::model::ray::RayNode;

/// One cluster's mode, with the inputs that it came from. Every other topic starts from it.
#[derive(Debug)]
pub struct Plan {
    pub cluster: Arc<RayCluster>,
    pub snapshot: Snapshot,
    pub settings: Arc<Settings>,
    pub overrides: Overrides,
    pub wish: Wish,
    pub adoption: Adoption,
    pub mode: Mode,
    /// Why the cluster has its level.
    pub reason: Reason,
    pub involvement: Involvement,
    pub names: Names,
}

/// Whether raymesh checks a cluster and reports its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Involvement {
    /// It is outside the mesh and asks for nothing, its namespace is not selected, or it runs in
    /// another Kubernetes cluster.
    Unrelated,
    /// It is meant for the mesh and cannot join it. Its manifest is checked, and it has no status.
    Checked,
    /// It has a level, or some part of it is in the mesh. It is checked, and has a status.
    Reported,
}

impl Plan {
    pub fn new(mut snapshot: Snapshot, settings: &Arc<Settings>) -> Self {
        snapshot.apply_owners_annotations();
        snapshot.drop_other_revisions();
        let cluster = Arc::clone(&snapshot.cluster);
        let namespace_annotations = snapshot.namespace.as_ref().map(|meta| &meta.annotations);
        let overrides = Overrides::read(&cluster.meta.annotations, namespace_annotations);
        let names = Names::new(&cluster, overrides.names, &settings.cluster_domain);
        let wish = Wish::of(&snapshot, &overrides, &names, settings);
        let adoption = Adoption::of(&wish, &snapshot, &names, settings);
        let (mode, reason) = Mode::choose(&wish, &adoption, &snapshot, &overrides, settings);
        let involvement =
            Involvement::of(&cluster, &snapshot, overrides.level, mode.level, &reason);
        let settings = Arc::clone(settings);
        Self {
            cluster,
            snapshot,
            settings,
            overrides,
            wish,
            adoption,
            mode,
            reason,
            involvement,
            names,
        }
    }

    pub fn level(&self) -> Level {
        self.mode.level
    }

    /// Whether raymesh has anything to do with the cluster.
    pub fn is_involved(&self) -> bool {
        self.involvement != Involvement::Unrelated
    }

    pub fn transport(&self) -> Transport {
        self.mode.transport
    }

    /// How the cluster is in the mesh now.
    pub fn data_plane(&self) -> DataPlane {
        self.mode.data_plane()
    }

    /// How a new Pod of this node would join the mesh, by the current labels.
    pub fn next_data_plane(&self, node: &RayNode) -> DataPlane {
        self.snapshot.placement(node).data_plane()
    }

    /// Whether raymesh patches a Pod with this data plane. In a cluster with sidecars, a Pod that
    /// would have none is not patched, because a single such endpoint turns mTLS off for the whole
    /// mesh Service.
    pub fn manages(&self, pod: DataPlane) -> bool {
        let fits = match self.transport() {
            Transport::OutsideMesh => true,
            Transport::Ambient | Transport::Sidecars => pod != DataPlane::Outside,
            _ => pod == DataPlane::Sidecar,
        };
        fits && self.level() != Level::Off
    }

    /// Whether the Pod started without raymesh, and the cluster's objects carry its calls.
    pub fn has_adopted(&self, pod: &RayPod) -> bool {
        self.adoption.carries_pods() && pod.is_adoptable()
    }

    /// The adopted Pods, terminating ones included.
    pub fn adopted(&self) -> impl Iterator<Item = &RayPod> {
        let adoptable = self.snapshot.adoptable();
        adoptable.filter(|_| self.adoption.carries_pods())
    }

    /// The Pods that the cluster's objects are for: the admitted and the adopted ones.
    pub fn nodes(&self) -> impl Iterator<Item = &RayPod> {
        self.snapshot.admitted().chain(self.adopted())
    }

    /// Whether the cluster still has the head that it was adopted with.
    pub fn has_adopted_head(&self) -> bool {
        self.mode.is_adopted && self.snapshot.pod_summary.has_unadmitted_head
    }

    /// The ranges that stand in for the nodes' addresses. An adopted cluster does without them while it
    /// has a Pod from before raymesh, since they would turn on mTLS to any Pod, with a sidecar or not.
    pub fn pod_networks(&self) -> &[IpNet] {
        let is_older = |pod: &Arc<RayPod>| pod.setup.level.is_none() && !pod.is_finished;
        if self.mode.is_adopted && self.snapshot.pods.iter().any(is_older) {
            return &[];
        }
        &self.settings.pod_networks
    }

    /// Why a cluster with sidecars has no EnvoyFilter, or would have none at level `mtls`.
    pub fn no_envoy_filter(&self) -> Option<NoEnvoyFilter> {
        match NoEnvoyFilter::find(&self.snapshot, &self.settings) {
            None if self.transport() == Transport::ListedPorts => Some(NoEnvoyFilter::RunningPods),
            cause => cause,
        }
    }

    /// Why raymesh cannot update the EnvoyFilter that the running Pods rely on.
    pub fn frozen_envoy_filter(&self) -> Option<NoEnvoyFilter> {
        if !self.transport().has_envoy_filter() {
            return None;
        }
        match self.no_envoy_filter() {
            Some(NoEnvoyFilter::RootNamespace) => None,
            cause => cause,
        }
    }

    /// The transport that a new Pod's stamp records. It must not rule out an EnvoyFilter that raymesh
    /// merely cannot see: one whose CRD comes later, or one that an earlier release may have made.
    pub fn stamped_transport(&self) -> Transport {
        let may_be_hidden = self.no_envoy_filter() == Some(NoEnvoyFilter::NotServed)
            || self.snapshot.pod_summary.level.is_some();
        if self.transport() == Transport::ListedPorts
            && may_be_hidden
            && !legacy::is_recorded(&self.snapshot)
        {
            return Transport::Sidecars;
        }
        self.transport()
    }

    /// The loosest access that the fleet and the Namespace allow.
    pub fn minimum_access(&self) -> Access {
        self.settings
            .default_access
            .max(self.overrides.namespace_access)
    }

    pub fn access(&self) -> Access {
        self.minimum_access()
            .max(self.overrides.access.unwrap_or_default())
    }

    /// The access log format for a new Pod's calls to peers, if any. Only the matcher's filter
    /// chain has an access log.
    pub fn peer_access_log(&self) -> Option<AccessLog> {
        match self.settings.peer_access_log {
            AccessLog::Off => None,
            format if self.transport().has_matcher() => Some(format),
            _ => None,
        }
    }

    pub fn uses_ray_tls(&self) -> bool {
        self.snapshot.pod_summary.pod_overrides.uses_ray_tls
            || self.cluster.groups().any(|group| group.node.uses_ray_tls)
    }

    pub fn has_native_sidecars(&self) -> bool {
        self.settings
            .native_sidecars
            .are_available(self.snapshot.kubernetes)
    }

    pub fn owner_of(&self, service: &Service) -> ServiceOwner {
        ServiceOwner::of(service, &self.cluster)
    }

    pub fn services_by(&self, owner: ServiceOwner) -> impl Iterator<Item = &Service> {
        self.snapshot.services_by(owner)
    }

    /// The Services related to the cluster, other than its mesh Service.
    pub fn other_services(&self) -> impl Iterator<Item = &Service> {
        let services = self.snapshot.services.iter().map(AsRef::as_ref);
        services.filter(|service| self.owner_of(service) != ServiceOwner::Raymesh)
    }

    /// The Pod ports, in any group, that these Service ports target.
    pub fn targets_of<'a>(&self, ports: impl Iterator<Item = &'a ServicePort>) -> PortSet {
        let mut names = BTreeSet::new();
        let numbered: PortSet = ports
            .filter_map(|port| {
                names.extend(port.target_name());
                port.target(|_| None)
            })
            .collect();
        let declared = self
            .cluster
            .groups()
            .flat_map(|group| group.node.declared_ports.iter());
        let named = declared.filter(|declared| names.contains(declared.name));
        numbered.union(&named.map(|declared| declared.number).collect())
    }
}

impl Involvement {
    fn of(
        cluster: &RayCluster,
        snapshot: &Snapshot,
        asked: Option<Level>,
        level: Level,
        reason: &Reason,
    ) -> Self {
        let is_in_mesh = |placement: PodPlacement| placement.data_plane() != DataPlane::Outside;
        let head = snapshot.placement(&cluster.head.node);
        if cluster.is_managed_elsewhere || *reason == Reason::UnselectedNamespace {
            Self::Unrelated
        } else if level != Level::Off
            || cluster
                .groups()
                .any(|group| is_in_mesh(snapshot.placement(&group.node)))
        {
            Self::Reported
        } else if asked.is_some_and(|asked| asked != Level::Off)
            || is_in_mesh(PodPlacement {
                host_network: false,
                ..head
            })
        {
            Self::Checked
        } else {
            Self::Unrelated
        }
    }
}
