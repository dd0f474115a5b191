//! The ports that a node listens on, given its flags.

use std::ops::RangeInclusive;

use get_size2::GetSize;

use super::flags::{Flag, Flags};
use super::node::{NodeKind, RayNode};
use super::role::Role;
use crate::model::k8s::{PortSet, Version};

const ON_EVERY_NODE: [Role; 6] = [
    Role::NodeManager,
    Role::ObjectManager,
    Role::RuntimeEnvAgent,
    Role::AgentGrpc,
    Role::AgentHttp,
    Role::Metrics,
];
const ON_THE_HEAD: [Role; 5] = [
    Role::Gcs,
    Role::Dashboard,
    Role::Client,
    Role::AutoscalerMetrics,
    Role::DashboardMetrics,
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub struct RayPorts {
    pub fixed: Vec<(Role, u16)>,
    /// The roles whose port is not known before Ray runs.
    pub random: Vec<Role>,
    pub workers: WorkerPorts,
}

/// The port range from which each of a node's drivers, tasks and actors binds one port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub enum WorkerPorts {
    /// No flag is given, so Ray takes [`Self::DEFAULT`].
    Default,
    Given(PortSet),
    /// The flags ask for random ports, or cannot be read.
    Unknown,
}

impl WorkerPorts {
    pub const DEFAULT: RangeInclusive<u16> = 10002..=19999;

    fn of(flags: &Flags) -> Self {
        if let Some(list) = flags.get(Flag::WorkerPortList) {
            let ports: Result<PortSet, _> = list
                .split(',')
                .map(|port| port.trim().parse::<u16>())
                .collect();
            return ports.map_or(Self::Unknown, Self::Given);
        }
        if !flags.has(Flag::MinWorkerPort) && !flags.has(Flag::MaxWorkerPort) {
            return Self::Default;
        }
        let bound = |flag, default: &u16| {
            if flags.has(flag) {
                flags.port(flag)
            } else {
                Some(*default)
            }
        };
        match (
            bound(Flag::MinWorkerPort, Self::DEFAULT.start()),
            bound(Flag::MaxWorkerPort, Self::DEFAULT.end()),
        ) {
            (Some(min), Some(max)) if min < max => Self::Given((min..=max).into()),
            _ => Self::Unknown,
        }
    }

    /// The ports that are known to be in the range, Ray's default included.
    pub fn possible(&self) -> PortSet {
        match self {
            Self::Default => Self::DEFAULT.into(),
            Self::Given(ports) => ports.clone(),
            Self::Unknown => PortSet::default(),
        }
    }

    pub fn given(&self) -> Option<&PortSet> {
        match self {
            Self::Given(ports) => Some(ports),
            Self::Default | Self::Unknown => None,
        }
    }
}

impl RayPorts {
    /// The ports of `node` under `flags`, which are either its own flags or those merged with
    /// raymesh's.
    pub fn of(node: &RayNode, flags: &Flags) -> Self {
        let is_head = node.kind == NodeKind::Head;
        let mut heads = Vec::new();
        if is_head {
            heads.extend(ON_THE_HEAD);
            if node.version.has_dashboard_grpc() || flags.has(Flag::DashboardGrpcPort) {
                heads.push(Role::DashboardGrpc);
            }
        }
        let mut ray_ports = Self {
            fixed: Vec::new(),
            random: Vec::new(),
            workers: WorkerPorts::of(flags),
        };
        // Before Ray 2.7 the runtime env agent was a part of the dashboard agent.
        let is_old = node
            .version
            .best_guess()
            .is_some_and(|ray| ray < Version::new(2, 7));
        let on_every_node = ON_EVERY_NODE
            .into_iter()
            .filter(|&role| !(is_old && role == Role::RuntimeEnvAgent));
        for role in on_every_node.chain(heads) {
            let from_env = || {
                node.env_ports
                    .iter()
                    .find(|(of, _)| *of == role)
                    .map(|&(_, port)| port)
            };
            let port = match role.flag().filter(|&flag| flags.has(flag)) {
                Some(flag) => flags.port(flag),
                None => from_env().or(role.default_port()),
            };
            match port {
                Some(port) => ray_ports.fixed.push((role, port)),
                None => ray_ports.random.push(role),
            }
        }
        ray_ports
    }

    pub fn port(&self, role: Role) -> Option<u16> {
        self.fixed
            .iter()
            .find(|(of, _)| *of == role)
            .map(|&(_, port)| port)
    }

    /// The roles that use a port. More than one role means a port conflict.
    pub fn roles_of(&self, port: u16) -> impl Iterator<Item = Role> {
        let fixed = self
            .fixed
            .iter()
            .filter(move |&&(_, number)| number == port)
            .map(|&(role, _)| role);
        fixed.chain(
            self.workers
                .given()
                .is_some_and(|ports| ports.contains(port))
                .then_some(Role::Worker),
        )
    }

    pub fn fixed_ports(&self) -> PortSet {
        self.fixed.iter().map(|&(_, port)| port).collect()
    }

    /// The single ports that the other nodes call.
    pub fn fixed_between_nodes(&self) -> PortSet {
        self.fixed
            .iter()
            .filter(|(role, _)| role.is_called_by_nodes())
            .map(|&(_, port)| port)
            .collect()
    }

    /// Every port that is known to be taken.
    pub fn ports(&self) -> PortSet {
        let mut ports = self.workers.given().cloned().unwrap_or_default();
        ports.extend(self.fixed.iter().map(|&(_, port)| port));
        ports
    }
}

/// What a group's Pods will listen on once they are admitted.
#[derive(Debug)]
pub struct GroupPorts {
    pub flags: Flags,
    pub ray_ports: RayPorts,
    pub serve: Vec<(Role, u16)>,
}

impl GroupPorts {
    pub fn roles_of(&self, port: u16) -> impl Iterator<Item = Role> {
        let serve = self
            .serve
            .iter()
            .filter(move |&&(_, number)| number == port)
            .map(|&(role, _)| role);
        self.ray_ports.roles_of(port).chain(serve)
    }

    pub fn has(&self, port: u16) -> bool {
        self.roles_of(port).next().is_some()
    }
}
