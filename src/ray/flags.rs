//! The flags of `ray start` that matter in a mesh.

use std::collections::BTreeMap;

use crate::k8s::Container;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    /// Whether this sets one port, and may be given to a worker. The head's flags abort a worker.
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

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|flag| flag.name() == name)
    }
}

/// The flags of one node, each with the value that counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags(BTreeMap<Flag, String>);

impl Flags {
    /// Reads `--flag=value` and `--flag value`. As in Ray, the last of a kind wins.
    pub fn parse<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let mut flags = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let Some(option) = word.strip_prefix("--") else { continue };
            let (name, value) =
                option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
            if let Some(flag) = Flag::named(name) {
                flags.set(flag, value.or_else(|| words.next()).unwrap_or_default());
            }
        }
        flags
    }

    pub fn get(&self, flag: Flag) -> Option<&str> {
        self.0.get(&flag).map(String::as_str)
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.0.contains_key(&flag)
    }

    /// `None` also for 0, which asks Ray for a random port.
    pub fn port(&self, flag: Flag) -> Option<u16> {
        self.get(flag)?.trim().parse().ok().filter(|&port| port != 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Flag, &str)> {
        self.0.iter().map(|(&flag, value)| (flag, value.as_str()))
    }

    pub fn set(&mut self, flag: Flag, value: impl Into<String>) {
        self.0.insert(flag, value.into());
    }

    /// These flags, followed on the command line by `later`.
    pub fn then(mut self, later: &Self) -> Self {
        self.0.extend(later.0.iter().map(|(&flag, value)| (flag, value.clone())));
        self
    }

    /// Replaces each value that is just a variable with what the container's env gives it.
    pub fn resolved_in(mut self, container: &Container) -> Self {
        for value in self.0.values_mut() {
            if let Some(literal) = variable_name(value).and_then(|name| container.env_literal(name)) {
                *value = literal.to_owned();
            }
        }
        self
    }
}

/// The `NAME` of `$NAME`, `${NAME}` or Kubernetes' `$(NAME)`.
pub(super) fn variable_name(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('$')?;
    let bracketed = |open, close| rest.strip_prefix(open)?.strip_suffix(close);
    let name = bracketed('{', '}').or(bracketed('(', ')')).unwrap_or(rest);
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_').then_some(name)
}
