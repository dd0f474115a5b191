//! The decisions that need a cluster's whole state.

use std::net::IpAddr;
use std::sync::Arc;

use super::cluster_plan::Plan;
use super::hosts::{Host, HostInputs};
use super::listing::Listing;
use super::peers::Peers;
use super::pods::RayPod;
use super::settings::Settings;
use super::state::{ClusterState, MeshContext};
use crate::istio::{Bypass, RESERVED_PORTS};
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
    /// The addresses of the living Pods.
    pub addresses: Vec<IpAddr>,
}

impl MeshPlan {
    pub fn new(state: ClusterState, settings: &Arc<Settings>) -> Self {
        let ClusterState { cluster, facts, pods, mesh, origin } = state;
        let plan = Plan::new(cluster, facts, settings);
        let listing = Listing::plan(&plan, &mesh, &pods);
        let hosts = HostInputs { plan: &plan, listing: &listing, mesh: &mesh, pods: &pods, origin }.hosts();
        let peers = plan
            .transport
            .peer_form()
            .map(|form| Peers::plan(&plan, form, &listing, &pods))
            .unwrap_or_default();
        let living = pods.iter().filter(|pod| pod.is_living());
        let addresses = living.flat_map(|pod| &pod.addresses).copied().collect();
        Self { plan, pods, mesh, listing, hosts, peers, addresses }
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
