//! The peers of a node: the addresses that its sidecar calls over mTLS on ports that no Service
//! declares.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ipnet::IpNet;

use super::retries::retries_connects;
use crate::api::Transport;
use crate::mesh::mode::{PLACEHOLDER_PORT, Plan};
use crate::mesh::ports::{Ports, ServicePorts};
use crate::mesh::snapshot::RayPod;
use crate::model::ray::{NodeKind, Role};

/// The most nodes in an EnvoyFilter. At this limit it stays within etcd's 1.5 MiB, even with
/// dual-stack nodes and the longest names and addresses.
pub(super) fn max_nodes(transport: Transport) -> usize {
    if transport.has_matcher() {
        10_240
    } else {
        2048
    }
}

#[derive(Debug, Default)]
pub struct Peers {
    /// The addresses of each node, sorted. No address is in two nodes, because Envoy would reject a
    /// second filter chain for it.
    pub nodes: BTreeSet<Vec<IpAddr>>,
    /// The names of the Pods beyond [`max_nodes`].
    pub left_out: BTreeSet<Arc<str>>,
    /// The port of the mesh Service whose Envoy cluster the calls go through. Without one there is
    /// no chain.
    pub upstream_port: Option<u16>,
    /// The dashboard address that nodes call, if a listener that routes by host may capture those
    /// calls.
    pub dashboard: Option<SocketAddr>,
    /// Whether the next Pod or any existing Pod has connect retries. Removing them from a running
    /// sidecar would close its inbound connections.
    pub has_connect_retries: bool,
}

impl Peers {
    /// Collects the peers. A terminating Pod stays a peer while it drains. A finished Pod does not,
    /// because its address can be reassigned to any Pod.
    pub fn plan(plan: &Plan, ports: &Ports, service_ports: &ServicePorts) -> Self {
        let transport = plan.transport();
        if !transport.has_envoy_filter() {
            return Self::default();
        }
        let pods = &plan.snapshot.pods;
        // An adopted sidecar reclaims a port with a chain for each node, so it needs their addresses.
        let networks = if plan.adoption.carries_pods() {
            &[]
        } else {
            plan.pod_networks()
        };
        let is_in_pod_networks = |pod: &RayPod| {
            let is_in_a_network = |address| networks.iter().any(|range| range.contains(address));
            transport.has_matcher() && pod.addresses.iter().all(is_in_a_network)
        };
        let is_peer = |pod: &&RayPod| pod.setup.has_sidecar && !pod.addresses.is_empty();
        let peers = plan.nodes().filter(is_peer);
        let mut peers: Vec<&RayPod> = peers.filter(|pod| !is_in_pod_networks(pod)).collect();
        // The head and then the oldest Pods are kept within the limit, because they have work to
        // lose.
        peers.sort_unstable_by_key(|pod| (pod.setup.kind, &pod.created, &pod.name));
        let left_out = peers.split_off(peers.len().min(max_nodes(transport)));

        // The cache can show one address on both an old Pod and a new Pod. The address belongs
        // to the newer Pod.
        let mut claimed = BTreeSet::new();
        let mut nodes = BTreeSet::new();
        for pod in peers.iter().rev() {
            let addresses: Vec<IpAddr> = pod
                .addresses
                .iter()
                .copied()
                .filter(|&address| claimed.insert(address))
                .collect();
            if !addresses.is_empty() {
                nodes.insert(addresses);
            }
        }
        Self {
            nodes,
            left_out: left_out.into_iter().map(|pod| pod.name.clone()).collect(),
            upstream_port: match transport {
                Transport::Matcher => Some(PLACEHOLDER_PORT),
                _ => upstream_port(ports, service_ports, pods),
            },
            dashboard: dashboard(plan, pods),
            has_connect_retries: retries_connects(plan)
                || pods.iter().any(|pod| pod.setup.retries_connects),
        }
    }

    /// The fewest CIDR ranges that cover exactly the Pod networks and the nodes' addresses.
    pub fn ranges(&self, pod_networks: &[IpNet]) -> Vec<IpNet> {
        let single = self
            .nodes
            .iter()
            .flatten()
            .map(|&address| IpNet::from(address));
        IpNet::aggregate(&single.chain(pod_networks.iter().copied()).collect())
    }
}

/// The dashboard address that needs its own route, because at `mtls` the nodes call the
/// dashboard by IP. A RayService's headless head Service already has a route for that address,
/// and Envoy would reject a second route.
fn dashboard(plan: &Plan, pods: &[Arc<RayPod>]) -> Option<SocketAddr> {
    let has_route = plan.cluster.ray_service().is_some() && plan.headless_head_ports().is_some();
    if !plan.mode.relies_on_matcher() || has_route {
        return None;
    }
    let head = pods
        .iter()
        .find(|pod| pod.setup.kind == NodeKind::Head && pod.is_living() && pod.setup.has_sidecar)?;
    Some(SocketAddr::new(
        *head.addresses.first()?,
        head.setup.ray_ports.port(Role::Dashboard)?,
    ))
}

/// Chooses the listed port whose Envoy cluster carries the calls to peers. Any port would do,
/// because the cluster connects to the original destination. Changing the port would close every
/// connection, so the running head's port is preferred to the plan's.
fn upstream_port(ports: &Ports, service_ports: &ServicePorts, pods: &[Arc<RayPod>]) -> Option<u16> {
    let heads = pods
        .iter()
        .filter(|pod| pod.setup.kind == NodeKind::Head)
        .map(|head| &head.setup.ray_ports);
    heads
        .chain(ports.groups.iter().map(|group| &group.ray_ports))
        .filter_map(|ray_ports| {
            ray_ports
                .port(Role::NodeManager)
                .or(ray_ports.port(Role::AgentHttp))
        })
        .find(|port| service_ports.ports.contains_key(port))
}
