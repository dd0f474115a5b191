//! The ports that the mesh Service lists.

use std::collections::{BTreeMap, BTreeSet};

use super::pinning::Ports;
use super::port_roles::PortRoles;
use super::protocols::ServiceKind;
use crate::api::{Level, Protocol, Transport};
use crate::mesh::mode::{PLACEHOLDER_PORT, Plan, legacy};
use crate::mesh::snapshot::RayPod;
use crate::model::k8s::PortSet;
use crate::model::ray::{RayPorts, Role};

#[derive(Debug, Default)]
pub struct ServicePorts {
    pub ports: BTreeMap<u16, Protocol>,
    /// The single ports that only nodes call.
    pub internal: PortSet,
    /// The ports of workers and of Serve's replicas that are left to the EnvoyFilter.
    pub unlisted_workers: PortSet,
}

impl ServicePorts {
    /// Lists every planned port, and every port of a Pod that was admitted under an earlier plan.
    pub fn plan(plan: &Plan, ports: &Ports) -> Self {
        if !plan.level().pins_ports() {
            return Self::default();
        }
        let running: Vec<&RayPod> = plan.snapshot.admitted().collect();
        let own = OwnPorts::of(plan, ports, &running);
        let mut listed = own.with_protocols(plan, ports);
        if plan.transport() == Transport::Matcher {
            listed.entry(PLACEHOLDER_PORT).or_insert(Protocol::Http);
        } else {
            let may_be_kept = own
                .unlisted
                .union(&PortSet::ephemeral())
                .without(&own.fixed.union(&own.listed));
            let kept = legacy::listed_tcp_ports(&plan.snapshot).intersection(&may_be_kept);
            let room = ports.budget.saturating_sub(listed.len());
            listed.extend(kept.iter().take(room).map(|port| (port, Protocol::Tcp)));
        }
        Self {
            ports: listed,
            internal: own.internal,
            unlisted_workers: own.unlisted,
        }
    }

    /// The listed ports, without their protocols.
    pub fn numbers(&self) -> PortSet {
        self.ports.keys().copied().collect()
    }

    /// How many listeners each Pod adds to every sidecar in the namespace.
    pub fn listeners_per_pod(&self) -> usize {
        self.ports.len() - self.http_ports().count()
    }

    /// The ports on which sidecars route each request.
    pub fn http_ports(&self) -> impl Iterator<Item = u16> {
        self.ports
            .iter()
            .filter(|&(_, &protocol)| is_http(protocol))
            .map(|(&port, _)| port)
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
    /// The ports of workers and of Serve's replicas that are left to the EnvoyFilter.
    unlisted: PortSet,
}

impl OwnPorts {
    fn of(plan: &Plan, ports: &Ports, pods: &[&RayPod]) -> Self {
        let running: BTreeSet<&RayPorts> = pods.iter().map(|pod| &pod.setup.ray_ports).collect();
        let planned = || ports.groups.iter().map(|group| &group.ray_ports);
        let serve = ports.groups.iter().flat_map(|group| &group.serve);
        let single = planned()
            .chain(running.iter().copied())
            .flat_map(|ports| &ports.fixed)
            .chain(serve);
        let fixed: PortSet = single
            .map(|&(_, port)| port)
            .chain(plan.overrides.protocols.keys().copied())
            .collect();

        // A running Pod's range that was meant for the EnvoyFilter is too wide to list.
        let is_listed = plan.mode.lists_worker_ports;
        let running_ranges = running
            .iter()
            .filter_map(|ports| ports.workers.given())
            .filter(|range| !is_listed || range.len() <= ports.budget);
        let ranges = planned()
            .filter_map(|ports| ports.workers.given())
            .chain(running_ranges);
        let workers = ranges
            .flat_map(PortSet::runs)
            .collect::<PortSet>()
            .without(&fixed);
        let (listed, unlisted) = if is_listed {
            (workers, PortSet::default())
        } else {
            (PortSet::default(), workers)
        };
        let switches = plan
            .cluster
            .groups()
            .map(|group| &group.node.serve_switches)
            .chain([&plan.snapshot.serve.switches]);
        let ingress: PortSet = switches
            .flat_map(|switches| switches.ingress_ports.runs())
            .collect();
        let unlisted = unlisted.union(&ingress.without(&fixed.union(&listed)));
        let running = PortRoles::of(running, []);
        let is_internal = |role: Role| role.is_internal() && role != Role::Worker;
        let internal = running
            .ports_where(is_internal)
            .union(&ports.roles().ports_where(is_internal));
        Self {
            running,
            internal,
            fixed,
            listed,
            unlisted,
        }
    }

    /// The ports to list, with their protocols. Fixed ports come first, so that exceeding the
    /// budget cuts only the end of the worker range.
    fn with_protocols(&self, plan: &Plan, ports: &Ports) -> BTreeMap<u16, Protocol> {
        let left_to_the_head = left_to_the_head_service(plan, ports);
        let with_protocol = |port| {
            Some((
                port,
                ports.protocol(plan, port, ServiceKind::Mesh, self.running.of_port(port))?,
            ))
        };
        let is_listed = |&(port, protocol): &(u16, Protocol)| {
            if plan.transport() == Transport::Matcher {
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
            .take(ports.budget)
            .collect()
    }
}

/// The head-only ports that the head Service already declares. At `l7` the mesh Service omits them,
/// because a single TCP port would cost every sidecar a listener for every Pod, and a config push
/// whenever a Pod is added or removed.
fn left_to_the_head_service(plan: &Plan, ports: &Ports) -> PortSet {
    if plan.level() != Level::L7 {
        return PortSet::default();
    }
    let workers = || ports.groups.iter().skip(1);
    let on_workers = PortRoles::of(
        workers().map(|group| &group.ray_ports),
        workers().flat_map(|group| &group.serve),
    );
    let is_on_a_worker = |port| on_workers.of_port(port).next().is_some();
    let declared = plan.headless_head_ports().unwrap_or_default();
    declared
        .iter()
        .filter(|&port| ports.roles_of(port).next().is_some() && !is_on_a_worker(port))
        .collect()
}

fn is_http(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::Http | Protocol::Grpc)
}
