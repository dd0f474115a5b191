//! The ports that the mesh Service lists.
//!
//! Besides Ray's own ports, it lists those that it has to reclaim from other Services. A
//! Service with an HTTP port gives every sidecar a wildcard listener on that port, which
//! captures a call before a peer chain can. Listing the port as TCP gives each Pod its own
//! listener, which takes precedence over both. A large cluster cannot afford per-Pod listeners,
//! so its nodes instead remove the wildcard listener where they do not need it.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster_plan::Plan;
use super::ownership::ServiceOwner;
use super::pods::RayPod;
use super::port_roles::PortRoles;
use super::ports::{CHOSEN_PORTS, LISTENER_BUDGET, WorkerRoute};
use super::protocols::ServiceKind;
use crate::api::{Choice, Level, Protocol, TransportName};
use crate::k8s::{PortSet, Service};
use crate::ray::{RayCluster, RayPorts, Role, ServeSettings, WorkerPorts};

/// The smallest Pod count that an autoscaled cluster is budgeted for, so that its first Pods do
/// not change the listing.
const SMALLEST_BUDGETED_CLUSTER: usize = 16;

/// How many reclaimed ports stay listed even when a cluster's own ports use up the listener budget. A few
/// such ports are normal in any mesh, and unlisting a port closes its connections.
const ALWAYS_KEPT: usize = 8;

/// The most listeners that the EnvoyFilter removes. Each takes a patch, and the filter must fit in etcd.
const MOST_UNROUTED: usize = 256;

/// The port of the discard protocol, on which nothing listens. Listing it makes istiod build an Envoy cluster
/// that no change to a flag or an annotation can remove.
pub(super) const PLACEHOLDER_PORT: u16 = 9;

#[derive(Debug, Default)]
pub struct Listing {
    pub ports: BTreeMap<u16, Protocol>,
    /// The worker ports on which another Service's listener still takes precedence over the peer chains.
    pub shadowed_workers: PortSet,
    /// The ephemeral ports on which another Service's listener still takes precedence over the peer chains.
    pub shadowed_ephemeral: PortSet,
    /// The ports whose wildcard listener is removed from the nodes' sidecars, so that the
    /// matcher gets their calls.
    pub unrouted: PortSet,
}

impl Listing {
    /// Lists every planned port, and every port of a Pod that was admitted under an earlier plan.
    pub(super) fn plan(plan: &Plan) -> Self {
        if !plan.level().pins_ports() {
            return Self::default();
        }
        let running: Vec<&RayPod> = plan.snapshot.admitted().collect();
        let own = OwnPorts::of(plan, &running);
        let mut ports = own.with_protocols(plan);

        let unlisted = own.chained.union(&PortSet::ephemeral()).without(&own.fixed.union(&own.listed));
        let contested = contested(plan, &unlisted);
        if plan.transport.is_matcher_only() {
            return own.without_tcp_ports(ports, &contested, plan);
        }
        let already_listed =
            if running.is_empty() { PortSet::default() } else { listed_as_tcp(plan).intersection(&unlisted) };
        let relied_on = already_listed.intersection(&listed_ranges(plan, &running));
        add(&mut ports, relied_on.iter(), plan.ports.budget);

        // Unlisting a port would close its connections, so ports that are already listed come
        // before new ones.
        let room = room_for_tcp_ports(plan, &ports, running.len());
        let kept = by_urgency(&already_listed.without(&relied_on), &contested, &own.chained);
        let kept_count = kept.len().min(room.max(ALWAYS_KEPT));
        add(&mut ports, kept.into_iter().take(kept_count), plan.ports.budget);

        // Adding a port ends all of a sidecar's inbound connections, unless the sidecar is STRICT.
        if running.is_empty() || plan.is_strict() {
            let new = by_urgency(&contested.without(&already_listed), &contested, &own.chained);
            add(&mut ports, new.into_iter().take(room.saturating_sub(kept_count)), plan.ports.budget);
        }

        let shadowed = contested.without(&ports.keys().copied().collect());
        Self {
            shadowed_workers: shadowed.intersection(&own.chained),
            shadowed_ephemeral: shadowed.without(&own.chained),
            unrouted: PortSet::default(),
            ports,
        }
    }

    /// How many listeners each Pod adds to every sidecar in the namespace.
    pub fn listeners_per_pod(&self) -> usize {
        self.ports.len() - self.http_ports().count()
    }

    /// The ports on which sidecars route each request.
    pub fn http_ports(&self) -> impl Iterator<Item = u16> {
        self.ports.iter().filter(|&(_, &protocol)| is_http(protocol)).map(|(&port, _)| port)
    }
}

/// The ports that Ray listens on, by the plan or in a running Pod.
struct OwnPorts {
    running: PortRoles,
    /// The single ports that only nodes call.
    internal: PortSet,
    fixed: PortSet,
    /// The worker ports that the mesh Service lists.
    listed: PortSet,
    /// The ports of workers and of Serve's replicas that are left to the peer chains.
    chained: PortSet,
}

impl OwnPorts {
    fn of(plan: &Plan, pods: &[&RayPod]) -> Self {
        let running: BTreeSet<&RayPorts> = pods.iter().map(|pod| &pod.setup.ray_ports).collect();
        let planned = || plan.ports.groups.iter().map(|group| &group.ray_ports);
        let serve = plan.ports.groups.iter().flat_map(|group| &group.serve);
        let single = planned().chain(running.iter().copied()).flat_map(|ports| &ports.fixed).chain(serve);
        let fixed: PortSet =
            single.map(|&(_, port)| port).chain(plan.overrides.protocols.keys().copied()).collect();

        // A running Pod's range that was meant for peer chains is too wide to list.
        let is_listed = plan.ports.worker_route == WorkerRoute::Listed;
        let running_ranges = running
            .iter()
            .filter_map(|ports| ports.workers.given())
            .filter(|range| !is_listed || range.len() <= plan.ports.budget);
        let ranges = planned().filter_map(|ports| ports.workers.given()).chain(running_ranges);
        let workers = ranges.flat_map(PortSet::runs).collect::<PortSet>().without(&fixed);
        let (listed, chained) =
            if is_listed { (workers, PortSet::default()) } else { (PortSet::default(), workers) };
        let switches = plan
            .cluster
            .groups()
            .map(|group| &group.node.serve_switches)
            .chain([&plan.snapshot.serve.switches]);
        let ingress: PortSet = switches.flat_map(|switches| switches.ingress_ports.runs()).collect();
        let chained = chained.union(&ingress.without(&fixed.union(&listed)));
        let running = PortRoles::of(running, []);
        let is_internal = |role: Role| role.is_internal() && role != Role::Worker;
        let internal = running.ports_where(is_internal).union(&plan.ports.roles().ports_where(is_internal));
        Self { running, internal, fixed, listed, chained }
    }

    /// The listing of a large cluster, which reclaims a port by removing its wildcard listener rather than by
    /// listing it as TCP.
    fn without_tcp_ports(
        &self,
        mut ports: BTreeMap<u16, Protocol>,
        contested: &PortSet,
        plan: &Plan,
    ) -> Listing {
        ports.entry(PLACEHOLDER_PORT).or_insert(Protocol::Http);
        // The listeners on internal ports are removed before any Service contests them, because Ray would not
        // survive the time until the controller reacts.
        let internal = self.internal.without(&ports.keys().copied().collect());
        let of_other_clusters =
            contested.intersection(&self.chained).without(&plan.snapshot.http_ports.unrelated);
        let unrouted = internal.iter().chain(of_other_clusters.iter()).take(MOST_UNROUTED).collect();
        let shadowed = contested.without(&unrouted);
        Listing {
            shadowed_workers: shadowed.intersection(&self.chained),
            shadowed_ephemeral: shadowed.without(&self.chained),
            unrouted,
            ports,
        }
    }

    /// The ports to list, with their protocols. Fixed ports come first, so that exceeding the budget cuts
    /// only the end of the worker range.
    fn with_protocols(&self, plan: &Plan) -> BTreeMap<u16, Protocol> {
        let left_to_the_head = left_to_the_head_service(plan);
        let with_protocol =
            |port| Some((port, plan.protocol(port, ServiceKind::Mesh, self.running.of_port(port))?));
        let is_listed = |&(port, protocol): &(u16, Protocol)| {
            if plan.transport.is_matcher_only() {
                is_http(protocol) || plan.overrides.protocols.contains_key(&port)
            } else {
                protocol != Protocol::Tcp || !left_to_the_head.contains(port)
            }
        };
        self.fixed
            .iter()
            .chain(self.listed.iter())
            .filter_map(with_protocol)
            .filter(is_listed)
            .take(plan.ports.budget)
            .collect()
    }
}

/// The head-only ports that the head Service already declares. At `l7` the mesh Service omits them, because a
/// single TCP port would cost every sidecar a listener for every Pod, and a config push whenever a Pod is
/// added or removed.
fn left_to_the_head_service(plan: &Plan) -> PortSet {
    if plan.level() != Level::L7 {
        return PortSet::default();
    }
    let workers = || plan.ports.groups.iter().skip(1);
    let on_workers =
        PortRoles::of(workers().map(|group| &group.ray_ports), workers().flat_map(|group| &group.serve));
    let is_on_a_worker = |port| on_workers.of_port(port).next().is_some();
    let declared = plan.headless_head_ports().unwrap_or_default();
    declared.iter().filter(|&port| plan.roles_of(port).next().is_some() && !is_on_a_worker(port)).collect()
}

/// Those of the `unlisted` ports that a node may bind, and on which another Service routes HTTP.
fn contested(plan: &Plan, unlisted: &PortSet) -> PortSet {
    if !plan.transport.has_peers() {
        return PortSet::default();
    }
    // Declared and targeted ports belong to the user's own servers, whose protocol the user must declare.
    let targets = plan.targets_of(plan.other_services().flat_map(Service::tcp_ports));
    let declared = plan.cluster.groups().flat_map(|group| &group.node.declared_ports).map(|port| port.number);
    unlisted.intersection(&plan.snapshot.http_ports.all).without(&targets).without(&declared.collect())
}

/// Whether a Service that routes HTTP on these ports can change what is planned or reported for a cluster.
/// `running` holds its Pods' ports, and `serve` its RayService's settings.
pub fn may_be_contested<'a>(
    routed: &PortSet,
    cluster: &RayCluster,
    running: impl IntoIterator<Item = &'a RayPorts>,
    serve: Option<&ServeSettings>,
) -> bool {
    let is_among = |ray_ports: &RayPorts| {
        ray_ports.fixed.iter().any(|&(role, port)| role.is_internal() && routed.contains(port))
            || ray_ports.workers != WorkerPorts::Default && routed.intersects(&ray_ports.workers.possible())
    };
    routed.intersects(&PortSet::ephemeral().union(&CHOSEN_PORTS))
        || serve.is_some_and(|serve| routed.intersects(&serve.switches.ingress_ports))
        || cluster.groups().map(|group| &group.node).any(|node| {
            routed.intersects(&node.serve_switches.ingress_ports)
                || is_among(&RayPorts::of(node, &node.flags))
        })
        || running.into_iter().any(is_among)
}

/// The ports that the stored mesh Service lists as TCP.
fn listed_as_tcp(plan: &Plan) -> PortSet {
    plan.services_by(ServiceOwner::Raymesh)
        .flat_map(Service::tcp_ports)
        .filter(|port| port.app_protocol.as_deref() == Some(Protocol::Tcp.word()))
        .map(|port| port.port)
        .collect()
}

/// The worker ranges of the Pods that started without peer chains, whose calls use the listed ports.
fn listed_ranges(plan: &Plan, pods: &[&RayPod]) -> PortSet {
    pods.iter()
        .filter(|pod| !pod.setup.transport.is_some_and(TransportName::has_peers))
        .filter_map(|pod| pod.setup.ray_ports.workers.given())
        .filter(|range| range.len() <= plan.ports.budget)
        .flat_map(PortSet::runs)
        .collect()
}

/// How many more TCP ports fit in the listener budget.
fn room_for_tcp_ports(plan: &Plan, ports: &BTreeMap<u16, Protocol>, running: usize) -> usize {
    let most = plan.cluster.max_pods();
    // An autoscaler seldom reaches its maximum, so the budget follows the running Pods. Rounding up to a
    // power of two keeps the Service unchanged while Pods come and go.
    let expected = match plan.cluster.autoscaler {
        Some(_) => running.next_power_of_two().max(SMALLEST_BUDGETED_CLUSTER).min(most),
        None => most,
    };
    let used = ports.values().filter(|&&protocol| !is_http(protocol)).count();
    (LISTENER_BUDGET / expected.max(running).max(1)).saturating_sub(used)
}

/// Orders ports by the cost of not listing them, highest first. Ray will surely use a worker port, a server
/// may bind an ephemeral port, and a port that is no longer contested has at most old connections.
fn by_urgency(ports: &PortSet, contested: &PortSet, workers: &PortSet) -> Vec<u16> {
    let mut ordered: Vec<u16> = ports.iter().collect();
    ordered.sort_by_key(|&port| (!contested.contains(port), !workers.contains(port)));
    ordered
}

fn add(ports: &mut BTreeMap<u16, Protocol>, more: impl Iterator<Item = u16>, budget: usize) {
    let room = budget.saturating_sub(ports.len());
    ports.extend(more.take(room).map(|port| (port, Protocol::Tcp)));
}

fn is_http(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::Http | Protocol::Grpc)
}
