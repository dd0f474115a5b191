//! The ports that the mesh Service lists.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::api::{Choice, Level, Protocol};
use crate::k8s::{PortSet, Service};
use crate::plan::{MeshContext, Plan, RayPod, ServiceKind, ServiceOwner};
use crate::ray::RayPorts;

/// Where Linux finds a port for a server that asks for any.
const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;

#[derive(Debug, Default)]
pub struct Listing {
    pub ports: BTreeMap<u16, Protocol>,
    /// Ports that a node may draw, on which another Service's listener still comes before the peer chains.
    pub shadowed: PortSet,
}

impl Listing {
    /// Every planned port, and every port of a Pod that was admitted under an earlier plan.
    pub fn of(plan: &Plan, mesh: &MeshContext, pods: &[Arc<RayPod>]) -> Self {
        let mut live: Vec<&RayPorts> = Vec::new();
        for pod in pods.iter().filter(|pod| pod.level.is_some() && !pod.is_finished) {
            if !live.contains(&&pod.ray_ports) {
                live.push(&pod.ray_ports);
            }
        }
        let planned = || plan.ports.groups.iter().map(|group| &group.ray_ports);
        let serve = plan.ports.groups.iter().flat_map(|group| &group.serve);
        let fixed = planned().chain(live.iter().copied()).flat_map(|ray_ports| &ray_ports.fixed).chain(serve);
        let fixed: PortSet =
            fixed.map(|&(_, port)| port).chain(plan.overrides.protocols.keys().copied()).collect();

        // A range that was meant for peer chains would cost a thousand listeners for each Pod.
        let is_wanted = |range: &&PortSet| !plan.ports.lists_workers || range.len() <= plan.ports.budget;
        let live_ranges = live.iter().filter_map(|ray_ports| ray_ports.workers.given()).filter(is_wanted);
        let ranges = planned().filter_map(|ray_ports| ray_ports.workers.given()).chain(live_ranges);
        let workers = ranges.flat_map(PortSet::runs).collect::<PortSet>().without(&fixed);
        let (listed, chained) = if plan.ports.lists_workers {
            (workers, PortSet::default())
        } else {
            (PortSet::default(), workers)
        };

        // Fixed ports first, so that a range beyond the budget costs only its own tail.
        let rays = fixed.iter().chain(listed.iter()).filter_map(|port| {
            let live_roles = live.iter().flat_map(|ray_ports| ray_ports.roles_of(port));
            Some((port, plan.protocol(port, ServiceKind::MeshContext, live_roles)?))
        });
        let left_to_the_head = left_to_the_head_service(plan);
        let rays =
            rays.filter(|&(port, protocol)| !(protocol == Protocol::Tcp && left_to_the_head.contains(port)));

        let drawn = chained.union(&EPHEMERAL.into()).without(&fixed.union(&listed));
        let shadowed = shadowed(plan, mesh, &drawn);
        let current = plan.facts.service_named(&plan.names.service).filter(|_| !live.is_empty());
        let rescued = current
            .map_or(shadowed.clone(), |current| without_a_break(plan, mesh, current, &drawn, &shadowed));
        let ports: BTreeMap<_, _> =
            rays.chain(rescued.iter().map(|port| (port, Protocol::Tcp))).take(plan.ports.budget).collect();
        Self { shadowed: shadowed.without(&ports.keys().copied().collect()), ports }
    }
}

/// At `l7`, one TCP port would cost every sidecar a listener for every Pod, and a push whenever one comes or goes.
fn left_to_the_head_service(plan: &Plan) -> PortSet {
    let covered = plan.headless_head_ports().filter(|_| plan.level() == Level::L7).unwrap_or_default();
    let is_on_a_worker = |port| plan.ports.groups.iter().skip(1).any(|group| group.has(port));
    covered.iter().filter(|&port| plan.roles_of(port).next().is_some() && !is_on_a_worker(port)).collect()
}

/// Another Service's HTTP listener takes a call before a peer chain can. Listing the port as TCP gives
/// each Pod a listener of its own, which comes before both.
fn shadowed(plan: &Plan, mesh: &MeshContext, drawn: &PortSet) -> PortSet {
    if !plan.has_peer_chains() {
        return PortSet::default();
    }
    // These are held by a server of the user's, whose protocol is theirs to declare.
    let theirs =
        plan.facts.services.iter().filter(|service| ServiceOwner::of(service) != ServiceOwner::Raymesh);
    let targets = theirs
        .flat_map(|service| service.tcp_ports())
        .flat_map(|port| plan.cluster.groups().filter_map(|group| group.node.target_of(port)));
    let declared = plan.cluster.groups().flat_map(|group| &group.node.declared_ports).map(|port| port.number);
    drawn.intersection(&mesh.http_ports).without(&targets.chain(declared).collect())
}

/// Which of the `drawn` ports to list while Pods run. Dropping one would end its connections. Adding
/// one ends all of a sidecar's inbound connections, unless it is STRICT.
fn without_a_break(
    plan: &Plan,
    mesh: &MeshContext,
    current: &Service,
    drawn: &PortSet,
    shadowed: &PortSet,
) -> PortSet {
    let opaque =
        current.tcp_ports().filter(|port| port.app_protocol.as_deref() == Some(Protocol::Tcp.word()));
    let kept = drawn.intersection(&opaque.map(|port| port.port).collect());
    if plan.is_strict(mesh) { kept.union(shadowed) } else { kept }
}
