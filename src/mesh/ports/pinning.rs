//! Pins every port that Ray would otherwise pick at random.
//!
//! The numbers are chosen once for the whole cluster, so that each has one role in all its groups.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use super::port_roles::PortRoles;
use super::protocol_exceptions::ProtocolExceptions;
use super::worker_range::{FEWEST_WORKERS, FIRST_UNLISTED_WORKER, Taken, span, start_of};
use crate::api::{Level, Transport};
use crate::mesh::mode::{Mode, Plan};
use crate::model::istio::RESERVED_PORTS;
use crate::model::k8s::{PortSet, Version};
use crate::model::kuberay::{Group, RayCluster};
use crate::model::ray::{
    Cpus, Flag, Flags, GroupPorts, RayNode, RayPorts, RayVersion, Role, WorkerPorts,
};

/// The numbers that Ray's Istio guide uses, and KubeRay's for metrics.
const PREFERRED: [(Role, u16); 6] = [
    (Role::NodeManager, 6380),
    (Role::ObjectManager, 6381),
    (Role::RuntimeEnvAgent, 6382),
    (Role::AgentGrpc, 6383),
    (Role::DashboardGrpc, 6384),
    (Role::Metrics, 8080),
];

/// The ports to use when a role's preferred port is taken. The range starts above 6380-6384, so
/// that moving one role does not displace the others.
const SPARE: RangeInclusive<u16> = 6385..=22999;

/// The preferred ports from 6380 and the first spare ports. Within this range, a pinned port avoids
/// other Services' HTTP ports.
const USUAL_PINS: RangeInclusive<u16> = 6380..=6399;

/// The smallest worker range that is accepted in order to avoid other Services' HTTP ports. Another
/// tenant must not be able to leave a node short of worker ports.
const FEWEST_AFTER_STEPPING: usize = 1000;

/// The size of a worker range whose minimum the user gave, where the EnvoyFilter carries it. It is
/// half of Ray's default range.
const AMPLE_WORKERS: usize = 5000;

/// The most ports in a mesh Service. Every sidecar in the namespace holds config for each of them.
const BUDGET: usize = 1024;

/// The Kubernetes release before which a Service with more than [`OLD_BUDGET`] ports gets no
/// EndpointSlice and no DNS.
const MANY_PORTS_SINCE: Version = Version::new(1, 21);
const OLD_BUDGET: usize = 100;

#[derive(Debug)]
pub struct Ports {
    mode: Mode,
    /// The most ports that the mesh Service may list.
    pub budget: usize,
    /// One entry for each of [`RayCluster::groups`].
    pub groups: Vec<GroupPorts>,
    /// These three are computed on first use, because a Pod's patch never needs them.
    roles: OnceLock<PortRoles>,
    between_nodes: OnceLock<PortSet>,
    pub(super) protocol_exceptions: OnceLock<ProtocolExceptions>,
    pins: Vec<(Role, u16)>,
    /// The single ports in use anywhere in the cluster. A worker range that raymesh chooses must
    /// avoid them.
    fixed: PortSet,
    /// The worker ranges that the user wrote.
    users_workers: PortSet,
    asked_workers: Option<usize>,
    /// How many worker ports the budget leaves room for.
    pub most_workers: usize,
    /// The largest group's range. Smaller groups use its start, so that the Service lists it once.
    shared_workers: PortSet,
}

impl Ports {
    pub fn plan(plan: &Plan) -> Self {
        let Plan {
            cluster,
            snapshot,
            overrides,
            mode,
            ..
        } = plan;
        let mode = *mode;
        let mut groups: Vec<GroupPorts> = cluster
            .groups()
            .map(|Group { node, .. }| GroupPorts {
                flags: node.flags.clone(),
                ray_ports: RayPorts::of(node, &node.flags),
                serve: snapshot.serve.ports_on(node),
            })
            .collect();
        let rays = groups
            .iter()
            .flat_map(|group| group.ray_ports.fixed.iter().chain(&group.serve))
            .map(|&(_, port)| port);
        let listed: PortSet = rays.chain(overrides.protocols.keys().copied()).collect();
        let declared = cluster
            .groups()
            .flat_map(|group| group.node.declared_ports.iter())
            .map(|port| port.number);
        let mut fixed: PortSet = declared
            .chain(RESERVED_PORTS)
            .chain(listed.iter())
            .collect();
        let users_workers: PortSet = groups
            .iter()
            .filter_map(|group| group.ray_ports.workers.given())
            .flat_map(PortSet::runs)
            .collect();

        // Without per-Pod listeners, another Service's wildcard listener would capture the calls to
        // a port that the mesh Service does not list, so such ports avoid that Service's.
        let colliding = snapshot
            .http_ports
            .unrelated
            .intersection(&unlisted_choices(mode));

        let pins = choose_pins(cluster, &groups, &mut fixed, &users_workers, &colliding);

        let budget = if snapshot
            .kubernetes
            .is_some_and(|version| version < MANY_PORTS_SINCE)
        {
            OLD_BUDGET
        } else {
            BUDGET
        };
        let mut ports = Self {
            mode,
            roles: OnceLock::new(),
            between_nodes: OnceLock::new(),
            protocol_exceptions: OnceLock::new(),
            budget,
            groups: Vec::new(),
            asked_workers: overrides.worker_ports.map(|count| count.get().into()),
            most_workers: budget
                .saturating_sub(listed.len() + pins.len())
                .max(FEWEST_WORKERS),
            shared_workers: PortSet::default(),
            pins,
            fixed,
            users_workers,
        };
        let largest = cluster
            .groups()
            .filter_map(|group| ports.worker_count(group.node.cpus))
            .max();
        ports.shared_workers = ports
            .place_shared_workers(largest, &colliding)
            .map(PortSet::from)
            .unwrap_or_default();
        for (planned, group) in groups.iter_mut().zip(cluster.groups()) {
            let flags = ports
                .flags_for(&group.node, &group.node)
                .followed_by(&group.node.flags);
            planned.ray_ports = RayPorts::of(&group.node, &flags);
            planned.flags = flags;
        }
        ports.groups = groups;
        ports
    }

    /// The port on which the head will listen for a role, if that is known.
    pub fn on_head(&self, role: Role) -> Option<u16> {
        let head = self.groups.first()?;
        head.ray_ports
            .fixed
            .iter()
            .chain(&head.serve)
            .find(|(of, _)| *of == role)
            .map(|&(_, port)| port)
    }

    pub(super) fn roles(&self) -> &PortRoles {
        let groups = || self.groups.iter();
        self.roles.get_or_init(|| {
            PortRoles::of(
                groups().map(|group| &group.ray_ports),
                groups().flat_map(|group| &group.serve),
            )
        })
    }

    /// The ports of any group that the other nodes call.
    pub fn between_nodes(&self) -> &PortSet {
        let nodes = self.groups.iter().map(|group| &group.ray_ports);
        self.between_nodes.get_or_init(|| {
            nodes
                .flat_map(|node| [node.fixed_between_nodes(), node.workers.possible()])
                .sum()
        })
    }

    /// The ports of Ray's that the mesh Service has to list, from any group.
    pub fn listed(&self) -> PortSet {
        self.roles()
            .ports_where(|role| role != Role::Worker || self.mode.lists_worker_ports)
    }

    /// The port flags that `node` lacks. If the Pod has containers that its template does not, the
    /// chosen ports avoid those containers' ports.
    ///
    /// The CPU count comes from the template, because the mesh Service was planned before any
    /// LimitRange changed the Pod.
    pub fn flags_for(&self, node: &RayNode, template: &RayNode) -> Flags {
        if self.mode.level == Level::Off {
            return Flags::default();
        }
        let mut flags = Flags::default();
        let own = RayPorts::of(node, &node.flags);
        let declared = |by_ray| {
            node.declared_ports
                .iter()
                .filter(move |port| port.is_rays == by_ray)
                .map(|port| port.number)
        };
        let (mut busy, mut taken) = (own.ports(), Taken::new(&self.fixed));
        busy.extend(declared(false));
        taken.on_node.extend(
            own.fixed
                .iter()
                .map(|&(_, port)| port)
                .chain(declared(false))
                .chain(declared(true)),
        );

        for &role in &own.random {
            let Some(flag) = role.flag() else {
                continue;
            };
            if !self.mode.level.pins_ports()
                || node.flags.has(flag)
                || !self.may_insert(flag, node.version.or(template.version))
            {
                continue;
            }

            let pin = self
                .pins
                .iter()
                .find(|(of, _)| *of == role)
                .map(|&(_, port)| port);
            let elsewhere =
                || first_free(&taken, &[&busy, &self.users_workers, &self.shared_workers]);
            let preferred = || {
                PREFERRED
                    .iter()
                    .find(|&&(of, port)| of == role && !taken.contains(port))
                    .map(|&(_, port)| port)
            };
            if let Some(port) = pin
                .or_else(preferred)
                .filter(|&port| !busy.contains(port))
                .or_else(elsewhere)
            {
                taken.on_node.extend([port]);
                flags.set_port(flag, port);
            }
        }

        if let Some(range) =
            self.worker_range(&node.flags, self.worker_count(template.cpus), &taken)
        {
            for (flag, port) in [
                (Flag::MinWorkerPort, *range.start()),
                (Flag::MaxWorkerPort, *range.end()),
            ] {
                if !node.flags.has(flag) {
                    flags.set_port(flag, port);
                }
            }
        }
        flags
    }

    /// Whether a flag is safe to insert, since an unknown flag aborts Ray. Of the inserted flags,
    /// only the runtime env agent's is recent enough for an unknown Ray version to lack, and the
    /// EnvoyFilter carries that port without the flag.
    fn may_insert(&self, flag: Flag, version: RayVersion) -> bool {
        match version.best_guess() {
            Some(ray) => flag.is_in(ray),
            None => flag != Flag::RuntimeEnvAgentPort || !self.mode.transport.has_envoy_filter(),
        }
    }

    /// The size of a node's worker range. `None` means as many ports as fit, which costs nothing
    /// when no Service lists them.
    fn worker_count(&self, cpus: Cpus) -> Option<usize> {
        if !self.mode.lists_worker_ports {
            return self.asked_workers;
        }
        Some(
            self.asked_workers
                .unwrap_or(cpus.listed_worker_ports())
                .min(self.most_workers),
        )
    }

    /// Chooses a node's worker range, keeping either end that the user gave.
    fn worker_range(
        &self,
        given: &Flags,
        count: Option<usize>,
        taken: &Taken,
    ) -> Option<RangeInclusive<u16>> {
        if given.has(Flag::WorkerPortList) {
            return None;
        }
        let range = match (
            given.has(Flag::MinWorkerPort),
            given.has(Flag::MaxWorkerPort),
        ) {
            (true, true) => return None,
            (true, false) => {
                let min = given.port(Flag::MinWorkerPort)?;
                let gap = taken.gaps(min.checked_add(1)?..=u16::MAX).next()?;
                start_of(&(min..=*gap.end()), count.or(Some(AMPLE_WORKERS)))
            }
            (false, true) => {
                let max = given.port(Flag::MaxWorkerPort)?;
                let default_min = *WorkerPorts::DEFAULT.start();
                let lowest = if default_min < max { default_min } else { 1024 };
                let gap = taken.gaps(lowest..=max - 1).next_back()?;
                // Given only a maximum, Ray uses every port from its default minimum up. Keep that
                // range if it fits the budget.
                let fits = (default_min < max) && (default_min..=max).len() <= self.most_workers;
                let count = if fits { self.asked_workers } else { count };
                max.saturating_sub(span(count)).max(*gap.start())..=max
            }
            (false, false) => {
                // If no range fits for the cluster as a whole, none fits on a single node either.
                let shared = start_of(&self.shared_workers.runs().next()?, count);
                let is_free = taken.gaps(shared.clone()).next().as_ref() == Some(&shared);
                if is_free {
                    shared
                } else {
                    self.place_workers(taken, count)?
                }
            }
        };
        Some(range)
    }

    fn place_workers(&self, taken: &Taken, count: Option<usize>) -> Option<RangeInclusive<u16>> {
        let first = if self.mode.has_unlisted_worker_ports() {
            FIRST_UNLISTED_WORKER
        } else {
            *WorkerPorts::DEFAULT.start()
        };
        taken.place_workers(first, count)
    }

    /// The range for the largest group, clear of the `colliding` ports if that leaves it wide
    /// enough.
    fn place_shared_workers(
        &self,
        count: Option<usize>,
        colliding: &PortSet,
    ) -> Option<RangeInclusive<u16>> {
        let clear = Taken {
            in_cluster: &self.fixed,
            on_node: colliding.clone(),
        };
        match self.place_workers(&clear, count) {
            Some(range) if range.len() >= count.unwrap_or(FEWEST_AFTER_STEPPING) => Some(range),
            _ => self.place_workers(&Taken::new(&self.fixed), count),
        }
    }
}

/// The ports from which raymesh chooses, and which the matcher alone would carry.
fn unlisted_choices(mode: Mode) -> PortSet {
    let workers = FIRST_UNLISTED_WORKER..=*WorkerPorts::DEFAULT.end();
    if mode.relies_on_matcher() {
        [USUAL_PINS, workers].into_iter().collect()
    } else if mode.transport == Transport::Matcher && !mode.lists_worker_ports {
        workers.into()
    } else {
        PortSet::default()
    }
}

/// Chooses a port for each role that is random in some group, and adds it to `fixed`.
fn choose_pins(
    cluster: &RayCluster,
    groups: &[GroupPorts],
    fixed: &mut PortSet,
    users_workers: &PortSet,
    colliding: &PortSet,
) -> Vec<(Role, u16)> {
    let mut pins = Vec::new();
    for (role, preferred) in PREFERRED {
        if !groups
            .iter()
            .any(|group| group.ray_ports.random.contains(&role))
        {
            continue;
        }
        let is_free =
            !fixed.contains(preferred) || is_only_used_as(role, preferred, cluster, groups);
        let port =
            if is_free && !users_workers.contains(preferred) && !colliding.contains(preferred) {
                preferred
            } else {
                first_free(&Taken::new(fixed), &[users_workers, colliding]).unwrap_or(preferred)
            };
        fixed.extend([port]);
        pins.push((role, port));
    }
    pins
}

/// Whether `port` is used only for `role`, such as by one group's flag or by KubeRay's `metrics`
/// port.
fn is_only_used_as(role: Role, port: u16, cluster: &RayCluster, groups: &[GroupPorts]) -> bool {
    let mut rays = groups
        .iter()
        .flat_map(|group| group.ray_ports.fixed.iter().chain(&group.serve));
    let mut declared = cluster.groups().zip(groups).flat_map(|(group, ports)| {
        group
            .node
            .declared_ports
            .iter()
            .filter(|declared| declared.number == port)
            .map(move |declared| (declared, ports))
    });
    let is_flagged = |ports: &GroupPorts| ports.ray_ports.port(role) == Some(port);
    rays.all(|&(of, number)| number != port || of == role)
        && declared.all(|(declared, ports)| {
            declared.is_rays && (role == Role::Metrics || is_flagged(ports))
        })
}

/// The lowest spare port that is neither `taken` nor in any of the `others`.
fn first_free(taken: &Taken, others: &[&PortSet]) -> Option<u16> {
    taken
        .gaps(SPARE)
        .flatten()
        .find(|&port| others.iter().all(|other| !other.contains(port)))
}
