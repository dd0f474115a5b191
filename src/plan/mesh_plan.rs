//! The decisions that need a cluster's whole state.

use std::sync::Arc;

use super::cluster_plan::Plan;
use super::collisions::Collisions;
use super::hosts::{Host, HostInputs, HostKind};
use super::isolation::{Isolation, IsolationInputs};
use super::listing::Listing;
use super::peers::Peers;
use super::settings::Settings;
use super::snapshot::Snapshot;
use crate::istio::{Bypass, RESERVED_PORTS};
use crate::k8s::PortSet;

/// A [`Plan`], and how the mesh is to be configured for it.
#[derive(Debug)]
pub struct MeshPlan {
    pub plan: Plan,
    pub listing: Listing,
    pub collisions: Collisions,
    pub hosts: Vec<Host>,
    /// Empty unless the cluster has an EnvoyFilter.
    pub peers: Peers,
    /// `None` where the access is `mesh`.
    pub isolation: Option<Isolation>,
}

impl MeshPlan {
    pub fn new(snapshot: Snapshot, settings: &Arc<Settings>) -> Self {
        let plan = Plan::new(snapshot, settings);
        let listing = Listing::plan(&plan);
        let collisions = Collisions::plan(&plan, &listing);
        let hosts = HostInputs { plan: &plan, listing: &listing }.hosts();
        let mut peers = Peers::plan(&plan, &listing);
        // A chain to an Envoy cluster that the sidecars lack would reset calls that PERMISSIVE lets pass.
        let hidden = hosts
            .iter()
            .find(|host| host.kind == HostKind::MeshService)
            .and_then(|host| host.hiding.as_ref());
        peers.upstream_port.take_if(|port| hidden.is_some_and(|hiding| hiding.ports.contains(*port)));
        let isolation = IsolationInputs { plan: &plan, hosts: &hosts }.isolation();
        Self { plan, listing, collisions, hosts, peers, isolation }
    }

    /// The isolation, if the cluster is to have its AuthorizationPolicy.
    pub fn enforced_isolation(&self) -> Option<&Isolation> {
        self.isolation.as_ref().filter(|isolation| isolation.has_policy)
    }

    /// The ports, Ray's or not, that a template or a living Pod excludes from its sidecar.
    pub fn excluded_ports(&self) -> PortSet {
        let nodes = self.plan.cluster.groups().map(|group| &group.node);
        let in_templates =
            nodes.flat_map(|node| &node.annotations).filter_map(|(name, value)| Bypass::of(name, value));
        let in_pods =
            self.plan.snapshot.living().flat_map(|pod| &pod.setup.bypasses).map(|(_, bypass)| bypass.clone());
        let excluded = in_templates.chain(in_pods).filter_map(|bypass| match bypass {
            Bypass::Inbound(ports) | Bypass::Outbound(ports) => Some(ports),
            _ => None,
        });
        excluded.sum::<PortSet>().without(&RESERVED_PORTS.into_iter().collect())
    }
}
