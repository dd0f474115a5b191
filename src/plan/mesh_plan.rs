//! The decisions that need a cluster's whole state.

use std::net::IpAddr;
use std::sync::Arc;

use super::cluster_plan::Plan;
use super::hosts::{Host, HostInputs, HostKind};
use super::isolation::{Isolation, IsolationInputs};
use super::listing::Listing;
use super::peers::Peers;
use super::pods::RayPod;
use super::settings::Settings;
use super::state::{ClusterState, MeshContext};
use crate::istio::{Bypass, ControlPlane, DEFAULT_REVISION, RESERVED_PORTS};
use crate::k8s::PortSet;

/// A [`Plan`], and how the mesh is to be configured for it.
#[derive(Debug)]
pub struct MeshPlan {
    pub plan: Plan,
    pub pods: Vec<Arc<RayPod>>,
    pub mesh: MeshContext,
    pub listing: Listing,
    pub hosts: Vec<Host>,
    /// Empty unless the cluster has an EnvoyFilter.
    pub peers: Peers,
    /// `None` where the access is `mesh`.
    pub isolation: Option<Isolation>,
    /// The addresses of the living Pods.
    pub addresses: Vec<IpAddr>,
}

impl MeshPlan {
    pub fn new(state: ClusterState, settings: &Arc<Settings>) -> Self {
        let ClusterState { cluster, facts, pods, mut mesh, is_closed, origin } = state;
        let plan = Plan::new(cluster, facts, settings);
        mesh.policies.retain_read_by(&plan.cluster.meta.namespace, &revisions(&plan, &pods));
        let listing = Listing::plan(&plan, &mesh, &pods);
        let hosts = HostInputs { plan: &plan, listing: &listing, mesh: &mesh, pods: &pods, origin }.hosts();
        let mut peers = plan
            .transport
            .peer_form()
            .map(|form| Peers::plan(&plan, form, &listing, &pods))
            .unwrap_or_default();
        // A chain to an Envoy cluster that the sidecars lack would reset calls that PERMISSIVE lets pass.
        let hidden = hosts
            .iter()
            .find(|host| host.kind == HostKind::MeshService)
            .and_then(|host| host.hiding.as_ref());
        peers.upstream_port.take_if(|port| hidden.is_some_and(|hiding| hiding.ports.contains(*port)));
        let isolation =
            IsolationInputs { plan: &plan, mesh: &mesh, hosts: &hosts, pods: &pods, is_closed }.isolation();
        let living = pods.iter().filter(|pod| pod.is_living());
        let addresses = living.flat_map(|pod| &pod.addresses).copied().collect();
        Self { plan, pods, mesh, listing, hosts, peers, isolation, addresses }
    }

    /// The isolation, if the cluster is to have its AuthorizationPolicy.
    pub fn enforced_isolation(&self) -> Option<&Isolation> {
        self.isolation.as_ref().filter(|isolation| isolation.has_policy)
    }

    pub fn control_plane(&self) -> Option<&ControlPlane> {
        control_plane(&self.pods)
    }

    /// The Pods that are neither finished nor terminating.
    pub fn living(&self) -> impl Iterator<Item = &RayPod> {
        self.pods.iter().map(AsRef::as_ref).filter(|pod| pod.is_living())
    }

    /// The ports, Ray's or not, that a template or a living Pod excludes from its sidecar.
    pub fn excluded_ports(&self) -> PortSet {
        let nodes = self.plan.cluster.groups().map(|group| &group.node);
        let in_templates =
            nodes.flat_map(|node| &node.annotations).filter_map(|(name, value)| Bypass::of(name, value));
        let in_pods = self.living().flat_map(|pod| &pod.setup.bypasses).map(|(_, bypass)| bypass.clone());
        let excluded = in_templates.chain(in_pods).filter_map(|bypass| match bypass {
            Bypass::Inbound(ports) | Bypass::Outbound(ports) => Some(ports),
            _ => None,
        });
        excluded.sum::<PortSet>().without(&RESERVED_PORTS.into_iter().collect())
    }
}

/// The control plane of the first living Pod with a sidecar. That is the head, if the head has a sidecar.
fn control_plane(pods: &[Arc<RayPod>]) -> Option<&ControlPlane> {
    pods.iter().find(|pod| pod.is_living() && pod.setup.has_sidecar).map(|pod| &pod.setup.control_plane)
}

/// The names of the cluster's istiod: the tag that the labels ask for, and the revision that its Pods got.
fn revisions<'a>(plan: &'a Plan, pods: &'a [Arc<RayPod>]) -> [&'a str; 2] {
    let asked =
        plan.facts.placement(&plan.cluster, &plan.cluster.head.node).revision().unwrap_or(DEFAULT_REVISION);
    [asked, control_plane(pods).and_then(|istiod| istiod.revision.as_deref()).unwrap_or(asked)]
}
