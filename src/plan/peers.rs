//! Peer chains: how a call between two nodes is mTLS on a port that no Service declares.
//!
//! Each node's sidecar gets one filter chain for each peer, which matches its address on any port.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::cluster_plan::Plan;
use super::listing::Listing;
use super::pods::RayPod;
use crate::ray::{NodeKind, Role};

/// The most nodes that get a chain. So many dual-stack nodes, under the longest names, keep the
/// EnvoyFilter within etcd's 1.5 MiB.
pub const MAX_PEERS: usize = 2048;

#[derive(Debug, Default)]
pub struct Peers {
    /// The addresses that each chain matches, in order. None is in two: Envoy would reject the listener.
    pub chains: BTreeSet<Vec<IpAddr>>,
    /// The names of the Pods beyond [`MAX_PEERS`].
    pub left_out: BTreeSet<String>,
    /// The port of the mesh Service whose Envoy cluster the chains connect through.
    pub upstream_port: Option<u16>,
    /// The declared ports whose listeners are removed, so that the chains take their calls.
    pub released_ports: Vec<u16>,
    /// Whether the next Pod has connect retries, or a present one does. Taking them away from a sidecar
    /// would end its inbound connections.
    pub has_connect_retries: bool,
}

impl Peers {
    /// A terminating Pod keeps its chain while it drains. A finished one's address is free for any Pod.
    pub(super) fn plan(plan: &Plan, listing: &Listing, pods: &[Arc<RayPod>]) -> Self {
        let is_peer = |pod: &&RayPod| {
            pod.level.is_some() && pod.has_sidecar && !pod.is_finished && !pod.addresses.is_empty()
        };
        let mut peers: Vec<&RayPod> = pods.iter().map(AsRef::as_ref).filter(is_peer).collect();
        // The oldest come first, since losing a chain would end the connections that use it.
        peers.sort_unstable_by_key(|pod| (pod.kind, &pod.created, &pod.name));
        let left_out = peers.split_off(peers.len().min(MAX_PEERS));

        // The cache can show an address on its last holder and its next one. The newer one has it.
        let mut claimed = BTreeSet::new();
        let mut chains = BTreeSet::new();
        for pod in peers.iter().rev() {
            let addresses: Vec<IpAddr> =
                pod.addresses.iter().copied().filter(|&address| claimed.insert(address)).collect();
            if !addresses.is_empty() {
                chains.insert(addresses);
            }
        }
        Self {
            chains,
            left_out: left_out.into_iter().map(|pod| pod.name.clone()).collect(),
            upstream_port: upstream_port(plan, listing, pods),
            released_ports: ports_free_on_workers(plan).collect(),
            has_connect_retries: plan.retries_connects || pods.iter().any(|pod| pod.retries_connects),
        }
    }
}

/// Any listed port would do, since its Envoy cluster connects to whatever address and port were asked
/// for. A change would end every connection, so the running head's port comes before the plan's.
fn upstream_port(plan: &Plan, listing: &Listing, pods: &[Arc<RayPod>]) -> Option<u16> {
    let heads = pods.iter().filter(|pod| pod.kind == NodeKind::Head).map(|head| &head.ray_ports);
    heads
        .chain(plan.ports.groups.iter().map(|group| &group.ray_ports))
        .filter_map(|ray_ports| ray_ports.port(Role::NodeManager).or(ray_ports.port(Role::AgentHttp)))
        .find(|port| listing.ports.contains_key(port))
}

/// Two of the head's metrics ports lie in the ephemeral range, so a server on a worker may bind one.
/// One that a cluster IP leads to keeps its listener, since no chain matches that address.
fn ports_free_on_workers(plan: &Plan) -> impl Iterator<Item = u16> {
    let has_cluster_ip = |port| {
        let services = plan.facts.services.iter().filter(|service| !service.is_headless());
        services.flat_map(|service| service.tcp_ports()).any(|declared| declared.port == port)
    };
    [Role::AutoscalerMetrics, Role::DashboardMetrics].into_iter().filter_map(move |role| {
        let port = role.default_port()?;
        (plan.roles_of(port).eq([role]) && !has_cluster_ip(port)).then_some(port)
    })
}
