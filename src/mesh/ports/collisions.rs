//! The ports on which another Service's listener would take the calls between nodes.
//!
//! Istio gives every sidecar a wildcard listener for each HTTP port of any Service, and Envoy hands
//! it a call before it looks at the peer chain. raymesh *reclaims* such a port by giving that
//! listener a peer chain too.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::pinning::Ports;
use super::service_ports::ServicePorts;
use crate::api::{Level, Protocol, Transport};
use crate::mesh::mode::{PLACEHOLDER_PORT, Plan};
use crate::model::istio::{IstioKind, RESERVED_PORTS, UNCAPTURED_PORT};
use crate::model::k8s::{PortSet, Service};
use crate::model::kuberay::NO_MAXIMUM;
use crate::model::ray::{Role, WorkerPorts};

/// The most bytes that reclaimed ports add to one sidecar's config. That keeps the EnvoyFilter far
/// below etcd's limit.
const BYTES_PER_SIDECAR: usize = 256_000;

/// The most bytes that they add to all of a cluster's sidecars, which istiod sends for each new
/// node.
const BYTES_PER_CLUSTER: usize = 28_000_000;

/// What one reclaimed port costs a sidecar, and what each address or each node's own chain adds to
/// that.
const BYTES_PER_PORT: usize = 700;
const BYTES_PER_IPV4: usize = 22;
const BYTES_PER_IPV6: usize = 48;
const BYTES_PER_CHAIN: usize = 250;

/// The smallest number of nodes that is budgeted for, so that a cluster's first Pods change
/// nothing.
const FEWEST_NODES: usize = 16;

/// The most wildcard listeners that are removed. Each takes a patch, and the EnvoyFilter must fit
/// in etcd.
const MOST_REMOVED: usize = 256;

/// The most ephemeral ports that a Pod gives up. Another tenant must not be able to leave it short
/// of them.
const MOST_RESERVED: usize = 1024;

#[derive(Debug, Default)]
pub struct Collisions {
    /// The ports that only Ray calls, whose wildcard listener is removed from the nodes' sidecars.
    pub removed: PortSet,
    /// The head's metrics ports, whose listeners are all removed, because a server on a worker may
    /// bind one.
    pub metrics: PortSet,
    pub reclaimed: PortSet,
    /// The ports that Ray does not use on workers, where they are therefore not treated as HTTP.
    pub free_on_workers: PortSet,
    /// The colliding ports on which some node still cannot reach another.
    pub remaining: PortSet,
    /// The ephemeral ports that would collide once the cluster has its full size.
    pub to_reserve: PortSet,
    pub adopted: AdoptedCollisions,
}

/// The colliding ports of the adopted Pods' sidecars, which keep every listener and its chains.
#[derive(Debug, Default)]
pub struct AdoptedCollisions {
    pub reclaimed: PortSet,
    pub remaining: PortSet,
}

impl Collisions {
    pub fn plan(plan: &Plan, ports: &Ports, service_ports: &ServicePorts) -> Self {
        if !plan.transport().has_envoy_filter() {
            return Self::default();
        }
        let metrics = head_metrics_ports(plan, ports);
        let listened = colliding_ports(plan, service_ports);
        let unreclaimable = unreclaimable(plan, ports);
        let colliding = listened.without(&metrics);
        let removed = ports_to_remove(plan, service_ports, &colliding);
        let colliding = colliding.without(&removed);
        let by_priority = by_priority(plan, service_ports, &colliding.without(&unreclaimable));
        let within_budget = |nodes| {
            by_priority
                .iter()
                .copied()
                .take(most_reclaimed(plan, nodes, plan.transport()))
                .collect::<PortSet>()
        };

        // An autoscaler seldom reaches its maximum, so there the budget follows the Pods that
        // exist.
        let (running, most) = (plan.nodes().count(), plan.cluster.max_pods());
        let nodes = if plan.cluster.autoscaler.is_some() {
            running
        } else {
            most.max(running)
        };
        let reclaimed = within_budget(nodes);
        let has_maximum = u32::try_from(most).is_ok_and(|most| most < NO_MAXIMUM);
        let at_full_size = within_budget(if has_maximum {
            most.max(running)
        } else {
            running
        });
        let to_reserve = colliding
            .without(&at_full_size)
            .intersection(&PortSet::ephemeral());

        // An admitted sidecar must not use the adopted ones' chains, which go with the last adopted Pod.
        let not_in_use = reclaimed.union(&removed).union(&metrics);
        let candidates = not_in_use.without(&unreclaimable);
        let adopted = AdoptedCollisions::plan(plan, service_ports, &listened, &candidates, nodes);

        Self {
            // The sidecar of a Pod from an earlier release reclaims nothing.
            remaining: if plan.snapshot.are_admitted_sidecars_marked() {
                colliding.without(&reclaimed)
            } else {
                colliding
            },
            to_reserve: to_reserve.iter().take(MOST_RESERVED).collect(),
            free_on_workers: free_on_workers(plan, ports),
            removed,
            metrics,
            reclaimed,
            adopted,
        }
    }
}

impl AdoptedCollisions {
    fn plan(
        plan: &Plan,
        service_ports: &ServicePorts,
        colliding: &PortSet,
        candidates: &PortSet,
        nodes: usize,
    ) -> Self {
        if !plan.adoption.carries_pods() {
            return Self::default();
        }
        let reclaimed = by_priority(plan, service_ports, &colliding.intersection(candidates))
            .into_iter()
            .take(most_reclaimed(plan, nodes, Transport::Chains))
            .collect();
        Self {
            remaining: colliding.without(&reclaimed),
            reclaimed,
        }
    }
}

/// The ports on which the adopted Pods' tasks and actors may listen.
pub fn adopted_worker_ports(plan: &Plan) -> PortSet {
    let ranges = plan.adopted().map(|pod| &pod.setup.ray_ports.workers);
    let ranges = BTreeSet::from_iter(ranges).into_iter();
    ranges.map(WorkerPorts::possible).sum()
}

/// Whether an adopted Pod's task may listen on the port on which its sidecar captures no call.
pub fn may_bind_uncaptured_port(plan: &Plan) -> bool {
    adopted_worker_ports(plan).contains(UNCAPTURED_PORT)
}

/// The ports that have a wildcard listener, except those on which the cluster's own Services carry
/// its calls.
fn colliding_ports(plan: &Plan, service_ports: &ServicePorts) -> PortSet {
    let mut carried: PortSet = RESERVED_PORTS
        .into_iter()
        .chain([PLACEHOLDER_PORT])
        .collect();
    for (&port, protocol) in &service_ports.ports {
        // At `l7` nodes call each other by name, which is what an HTTP listener routes by.
        if plan.level() == Level::L7 || matches!(protocol, Protocol::Tcp | Protocol::Auto) {
            carried.extend([port]);
        }
    }
    let mut listened = plan
        .snapshot
        .http_ports
        .all
        .union(&service_ports.http_ports().collect());
    if has_unknown_listeners(plan) {
        listened = listened.union(&plan.snapshot.reclaimed_ports);
    }
    listened.without(&carried)
}

/// Ray's internal ports are included before any Service has them, because Ray would not survive the
/// time until the controller reacts. The nodes have no use for the routes to other Ray clusters'
/// worker ports either.
fn ports_to_remove(plan: &Plan, service_ports: &ServicePorts, colliding: &PortSet) -> PortSet {
    if plan.transport() != Transport::Matcher {
        return PortSet::default();
    }
    let internal = service_ports.internal.without(&service_ports.numbers());
    let of_other_clusters = colliding
        .intersection(&service_ports.unlisted_workers)
        .without(&plan.snapshot.http_ports.unrelated);
    internal
        .iter()
        .chain(of_other_clusters.iter())
        .take(MOST_REMOVED)
        .collect()
}

/// The ports whose listeners must be left alone.
fn unreclaimable(plan: &Plan, ports: &Ports) -> PortSet {
    let snapshot = &plan.snapshot;
    // Envoy rejects a listener that has both a matcher and a chain without a name, so every source
    // of such a chain has to be known.
    if snapshot.outbound_filter().is_some() && plan.transport().has_matcher() {
        return PortSet::all();
    }
    if has_unknown_listeners(plan) {
        return PortSet::all().without(&snapshot.reclaimed_ports);
    }
    let mut left_alone = snapshot.http_ports.not_only_http.clone();
    let selects_a_node = |selects: &dyn Fn(&_) -> bool| {
        plan.cluster
            .groups()
            .any(|group| selects(&group.node.labels))
    };
    let namespaces = [&plan.cluster.meta.namespace, &plan.settings.istio_namespace];
    for sidecar in &snapshot.policies.sidecars {
        if namespaces.contains(&&sidecar.metadata.namespace)
            && selects_a_node(&|labels| sidecar.selects(labels))
        {
            left_alone.extend(sidecar.egress_ports());
        }
    }
    for filter in &snapshot.policies.outbound_filters {
        if selects_a_node(&|labels| filter.selects(labels)) {
            left_alone = left_alone.union(&filter.wildcard_ports);
        }
    }
    if plan.transport().has_matcher() && !plan.settings.pod_networks.is_empty() {
        // The ranges hold other Services' Pods too, which their clients call by address if the
        // Service is headless.
        left_alone = left_alone
            .union(&snapshot.http_ports.headless)
            .union(&ports.listed());
    }
    left_alone
}

/// Whether sidecars may have listeners of which raymesh cannot know. The reclaimed ports then stay as
/// they are, since giving one up closes its connections.
fn has_unknown_listeners(plan: &Plan) -> bool {
    plan.snapshot.lacks(IstioKind::ServiceEntry) || plan.snapshot.may_not_read(IstioKind::Sidecar)
}

/// Orders ports by the cost of not reclaiming them, highest first. Ray will surely use a worker
/// port. A port that is reclaimed now may have connections, which another tenant's new Service must
/// not close.
fn by_priority(plan: &Plan, service_ports: &ServicePorts, ports: &PortSet) -> Vec<u16> {
    let snapshot = &plan.snapshot;
    let workers = adopted_worker_ports(plan).union(&service_ports.unlisted_workers);
    let mut ordered: Vec<u16> = ports.iter().collect();
    ordered.sort_by_cached_key(|&port| {
        (
            !workers.contains(port),
            !service_ports.ports.contains_key(&port),
            !snapshot.reclaimed_ports.contains(port),
            !snapshot.http_ports.unrelated.contains(port),
        )
    });
    ordered
}

/// How many ports fit in the budget, in this transport's form. Rounding the nodes up keeps that number
/// still while Pods come and go.
fn most_reclaimed(plan: &Plan, nodes: usize, form: Transport) -> usize {
    let uses_pod_networks = form.has_matcher() && !plan.pod_networks().is_empty();
    let nodes = if uses_pod_networks { 0 } else { nodes };
    let nodes = nodes.clamp(FEWEST_NODES, 1 << 20).next_power_of_two();
    let size_of = |address: &IpAddr| {
        if address.is_ipv4() {
            BYTES_PER_IPV4
        } else {
            BYTES_PER_IPV6
        }
    };
    let addresses = plan
        .nodes()
        .map(|pod| pod.addresses.iter().map(size_of).sum::<usize>());
    let mut per_node = addresses.fold(BYTES_PER_IPV4, usize::max);
    if !form.has_matcher() {
        per_node += BYTES_PER_CHAIN;
    }
    BYTES_PER_SIDECAR.min(BYTES_PER_CLUSTER / nodes) / (BYTES_PER_PORT + nodes * per_node)
}

/// Two of the head's metrics ports lie in the ephemeral range. A port of a Service with a cluster
/// IP keeps its listener, because no filter chain matches that IP.
fn head_metrics_ports(plan: &Plan, ports: &Ports) -> PortSet {
    let with_cluster_ip = plan
        .snapshot
        .services
        .iter()
        .filter(|service| !service.is_headless());
    let declared: PortSet = with_cluster_ip
        .flat_map(|service| service.tcp_ports())
        .map(|port| port.port)
        .collect();
    let mut metrics = PortSet::default();
    for role in [Role::AutoscalerMetrics, Role::DashboardMetrics] {
        if let Some(port) = role.default_port()
            && ports.roles_of(port).eq([role])
        {
            metrics.extend([port]);
        }
    }
    metrics.without(&declared)
}

/// The mesh Service declares the head's HTTP ports, and Serve's, for every node. On a worker a job
/// may use them for any protocol, unless something says that they are HTTP there too.
fn free_on_workers(plan: &Plan, ports: &Ports) -> PortSet {
    if !plan.mode.relies_on_matcher() {
        return PortSet::default();
    }
    let is_ray_service = plan.cluster.ray_service().is_some();
    let is_free = |role| {
        matches!(role, Role::Dashboard | Role::Client)
            || (role == Role::ServeHttp && !is_ray_service)
    };
    let roles = ports.roles();
    let workers = || plan.cluster.workers.iter().map(|group| &group.node);
    let services = plan
        .other_services()
        .filter(|service| workers().any(|node| service.selects(&node.labels)));
    let mut named = plan.targets_of(services.flat_map(Service::tcp_ports));
    named.extend(plan.overrides.protocols.keys().copied());
    named.extend(
        workers()
            .flat_map(|node| node.declared_ports.iter())
            .map(|port| port.number),
    );
    // The inbound chain that would go also holds the port's own mTLS mode.
    let namespace = &plan.cluster.meta.namespace;
    named.extend(workers().flat_map(|node| {
        plan.snapshot
            .policies
            .ports_with_own_mode(namespace, &node.labels)
    }));
    roles
        .ports_where(is_free)
        .without(&roles.ports_where(|role| !is_free(role)))
        .without(&named)
}
