//! The flags of `ray start` that matter in a mesh.

use compact_str::{CompactString, ToCompactString};
use get_size2::GetSize;
use litemap::LiteMap;

use crate::model::k8s::{Container, Version, size};

/// Valid flags that are not a [`Flag`] and must not be reported as misspelt: those that KubeRay
/// gives nearly every node, and those that resemble a port flag.
const OTHER_REAL_FLAGS: [&str; 6] = [
    "address",
    "block",
    "head",
    "memory",
    "dashboard-host",
    "redis-shard-ports",
];

/// Limits on the number and the length of the misspelt flags that are recorded. A single misspelt
/// flag is enough to abort `ray start`.
const MAX_MISSPELT: usize = 4;
const LONGEST_NAME: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub enum Flag {
    NodeIpAddress,
    NumCpus,
    NumGpus,
    Port,
    GcsServerPort,
    NodeManagerPort,
    ObjectManagerPort,
    RuntimeEnvAgentPort,
    DashboardAgentGrpcPort,
    DashboardAgentListenPort,
    MetricsExportPort,
    DashboardPort,
    DashboardGrpcPort,
    RayClientServerPort,
    MinWorkerPort,
    MaxWorkerPort,
    WorkerPortList,
}

impl Flag {
    const ALL: [Self; 17] = [
        Self::NodeIpAddress,
        Self::NumCpus,
        Self::NumGpus,
        Self::Port,
        Self::GcsServerPort,
        Self::NodeManagerPort,
        Self::ObjectManagerPort,
        Self::RuntimeEnvAgentPort,
        Self::DashboardAgentGrpcPort,
        Self::DashboardAgentListenPort,
        Self::MetricsExportPort,
        Self::DashboardPort,
        Self::DashboardGrpcPort,
        Self::RayClientServerPort,
        Self::MinWorkerPort,
        Self::MaxWorkerPort,
        Self::WorkerPortList,
    ];

    /// The flag without its dashes, which is also its key in `rayStartParams`.
    pub fn name(self) -> &'static str {
        match self {
            Self::NodeIpAddress => "node-ip-address",
            Self::NumCpus => "num-cpus",
            Self::NumGpus => "num-gpus",
            Self::Port => "port",
            Self::GcsServerPort => "gcs-server-port",
            Self::NodeManagerPort => "node-manager-port",
            Self::ObjectManagerPort => "object-manager-port",
            Self::RuntimeEnvAgentPort => "runtime-env-agent-port",
            Self::DashboardAgentGrpcPort => "dashboard-agent-grpc-port",
            Self::DashboardAgentListenPort => "dashboard-agent-listen-port",
            Self::MetricsExportPort => "metrics-export-port",
            Self::DashboardPort => "dashboard-port",
            Self::DashboardGrpcPort => "dashboard-grpc-port",
            Self::RayClientServerPort => "ray-client-server-port",
            Self::MinWorkerPort => "min-worker-port",
            Self::MaxWorkerPort => "max-worker-port",
            Self::WorkerPortList => "worker-port-list",
        }
    }

    pub fn is_about_ports(self) -> bool {
        !matches!(self, Self::NodeIpAddress | Self::NumCpus | Self::NumGpus)
    }

    /// Whether this flag sets a single port and is valid on a worker. A head-only flag aborts a
    /// worker.
    pub fn is_a_port_of_every_node(self) -> bool {
        matches!(
            self,
            Self::NodeManagerPort
                | Self::ObjectManagerPort
                | Self::RuntimeEnvAgentPort
                | Self::DashboardAgentGrpcPort
                | Self::DashboardAgentListenPort
                | Self::MetricsExportPort
                | Self::MinWorkerPort
                | Self::MaxWorkerPort
        )
    }

    /// The Ray release that added the flag, if that is later than 1.0.0.
    pub fn added_in(self) -> Option<Version> {
        match self {
            Self::WorkerPortList => Some(Version::new(1, 0).with_patch(1)),
            Self::RayClientServerPort => Some(Version::new(1, 2)),
            Self::DashboardAgentListenPort => Some(Version::new(1, 6)),
            Self::DashboardAgentGrpcPort => Some(Version::new(1, 10)),
            Self::DashboardGrpcPort => Some(Version::new(2, 5)),
            Self::RuntimeEnvAgentPort => Some(Version::new(2, 7).with_patch(1)),
            _ => None,
        }
    }

    /// The first Ray release that is known to reject the flag.
    pub fn removed_in(self) -> Option<Version> {
        match self {
            Self::DashboardGrpcPort | Self::GcsServerPort => Some(Version::new(2, 48)),
            _ => None,
        }
    }

    pub fn is_in(self, ray: Version) -> bool {
        self.added_in().is_none_or(|added| added <= ray)
            && self.removed_in().is_none_or(|removed| ray < removed)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|flag| flag.name() == name)
    }

    pub fn about_ports() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|flag| flag.is_about_ports())
    }

    /// Whether a name that Ray does not know was meant as a port flag.
    pub fn is_misspelt(name: &str) -> bool {
        if name.len() > LONGEST_NAME
            || OTHER_REAL_FLAGS.contains(&name)
            || Self::named(name).is_some()
        {
            return false;
        }
        let is_port = |part: &str| {
            ["port", "ports", "prot"]
                .iter()
                .any(|port| part.eq_ignore_ascii_case(port))
        };
        // The cheap checks come before the edit distance, and rule out all of Ray's other flags.
        let is_near = |real: &str| {
            real.len().abs_diff(name.len()) <= 2
                && real.get(..3) == name.get(..3)
                && strsim::osa_distance(real, name) <= 2
        };
        name.split(['-', '_']).any(is_port)
            || name.ends_with("Port")
            || Self::about_ports().any(|flag| is_near(flag.name()))
    }
}

/// The flags of one node, each with its effective value.
#[derive(Clone, Debug, Default, PartialEq, GetSize)]
pub struct Flags {
    #[get_size(size_fn = size::of_map)]
    values: LiteMap<Flag, CompactString>,
    /// The names that were meant as port flags, and that Ray does not know.
    pub misspelt: Vec<String>,
}

impl Flags {
    /// Parses `--flag=value` and `--flag value`. As in Ray, the last occurrence of a flag wins.
    pub fn parse<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let mut flags = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let Some(option) = word.strip_prefix("--") else {
                continue;
            };
            let (name, value) = match option.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (option, None),
            };
            if let Some(flag) = Flag::named(name) {
                flags.set(flag, value.or_else(|| words.next()).unwrap_or_default());
            } else if Flag::is_misspelt(name) {
                flags.add_misspelt(name);
            }
        }
        flags
    }

    fn add_misspelt(&mut self, name: &str) {
        if self.misspelt.len() < MAX_MISSPELT && self.misspelt.iter().all(|known| known != name) {
            self.misspelt.push(name.to_owned());
        }
    }

    pub fn get(&self, flag: Flag) -> Option<&str> {
        self.values.get(&flag).map(CompactString::as_str)
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.values.contains_key(&flag)
    }

    /// A flag's port. `None` if the flag is absent, not a port, or 0, which asks Ray for a random
    /// port.
    pub fn port(&self, flag: Flag) -> Option<u16> {
        self.get(flag)?
            .trim()
            .parse()
            .ok()
            .filter(|&port| port != 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Flag, &str)> {
        self.values
            .iter()
            .map(|(&flag, value)| (flag, value.as_str()))
    }

    pub fn set(&mut self, flag: Flag, value: &str) {
        self.values.insert(flag, value.into());
    }

    pub fn set_port(&mut self, flag: Flag, port: u16) {
        self.values.insert(flag, port.to_compact_string());
    }

    /// These flags, followed on the command line by `later`.
    pub fn followed_by(mut self, later: &Self) -> Self {
        for (flag, value) in later.iter() {
            self.set(flag, value);
        }
        for name in &later.misspelt {
            self.add_misspelt(name);
        }
        self
    }

    /// Replaces each value that is a single variable reference with that variable's literal value
    /// in the container's env.
    pub fn resolved_in(mut self, container: &Container) -> Self {
        for (_, value) in self.values.iter_mut() {
            if let Some(literal) = variable_name(value).and_then(|name| container.env_literal(name))
            {
                *value = literal.into();
            }
        }
        size::shrink(&mut self.values);
        self
    }
}

/// The `NAME` of `$NAME`, `${NAME}` or Kubernetes' `$(NAME)`.
pub(super) fn variable_name(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('$')?;
    let bracketed = |open, close| rest.strip_prefix(open)?.strip_suffix(close);
    let name = bracketed('{', '}').or(bracketed('(', ')')).unwrap_or(rest);
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        .then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_meant_as_a_port_flag_is_misspelt() {
        let misspelt = "metrics-agent-port node_manager_port node-manger-port nodeManagerPort min-worker-prot \
            object-manager-por worker-ports --port Port redis-port";
        for name in misspelt.split_whitespace() {
            assert!(Flag::is_misspelt(name), "{name}");
        }
        let real = "port dashboard-host redis-shard-ports object-store-memory include-dashboard node-name head \
            plasma-directory proxy-server-url export-events";
        for name in real.split_whitespace() {
            assert!(!Flag::is_misspelt(name), "{name}");
        }
    }
}
