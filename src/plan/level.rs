//! Which level a cluster gets, and why.

use std::fmt;

use super::facts::Facts;
use super::names::Names;
use super::ownership::ServiceOwner;
use super::ports::LISTENER_BUDGET;
use super::settings::Settings;
use crate::api::{Level, labels};
use crate::istio::DataPlane;
use crate::ray::{Address, Autoscaler, Flag, Group, RayCluster};

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub level: Level,
    pub reason: Reason,
    /// The level that the cluster would get if it had no Pods.
    pub preferred: Level,
    /// Why the level that the user asked for cannot work.
    pub refusal: Option<Obstacle>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Asked,
    Held,
    HeadPredates,
    ExcludedNamespace,
    OutsideMesh,
    HeadSkipped,
    Ambient,
    OwnAddress,
    OwnService(String),
    Obstacle(Obstacle),
    /// The obstacle rules out `l7`, and the listener budget `mtls`.
    TooManyListeners(Obstacle),
    Sidecars,
}

/// What keeps a cluster from a higher level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    HostNetwork,
    AutoscalerV1,
    RayTls,
    PodIpAddress,
    OwnSubdomain,
    SharedHostname,
    MultiHostTpu,
}

/// What the choice of a level depends on.
pub(super) struct LevelInputs<'a> {
    pub cluster: &'a RayCluster,
    pub facts: &'a Facts,
    pub settings: &'a Settings,
    pub names: &'a Names,
}

impl LevelInputs<'_> {
    pub fn decide(&self, asked: Option<Level>, is_mtls_too_costly: impl FnOnce() -> bool) -> Decision {
        let obstacle = Obstacle::find(self.cluster, self.names);
        // Scaling up can bring a shared hostname about, and scaling is never refused.
        let binding = obstacle.filter(|&obstacle| obstacle != Obstacle::SharedHostname);
        let refusal = binding.filter(|obstacle| asked.is_some_and(|level| level > obstacle.highest_level()));
        let granted = asked.filter(|_| refusal.is_none());
        let is_excluded = self.settings.excluded_namespaces.contains(&self.cluster.meta.namespace);
        let (preferred, why_preferred) = match granted {
            _ if is_excluded => (Level::Off, Reason::ExcludedNamespace),
            Some(level) => (level, Reason::Asked),
            None => match self.automatic(obstacle) {
                (Level::Mtls, Reason::Obstacle(obstacle)) if is_mtls_too_costly() => {
                    (Level::Off, Reason::TooManyListeners(obstacle))
                }
                choice => choice,
            },
        };
        let pods = &self.facts.pod_summary;
        let waits_for_adoption = pods.has_unadmitted_head && granted.is_none() && preferred != Level::Off;
        let (level, reason) = match pods.held_level {
            Some(held) if held != preferred => (held, Reason::Held),
            None if waits_for_adoption => (Level::Off, Reason::HeadPredates),
            _ => (preferred, why_preferred),
        };
        Decision { level, reason, preferred, refusal }
    }

    /// The level that `auto` gives a new cluster, by today's labels.
    fn automatic(&self, obstacle: Option<Obstacle>) -> (Level, Reason) {
        let head = &self.cluster.head.node;
        let data_plane = self.facts.data_plane(self.cluster, head);
        if obstacle == Some(Obstacle::HostNetwork) {
            return (Level::Off, Reason::Obstacle(Obstacle::HostNetwork));
        }
        if data_plane == DataPlane::Outside {
            return (Level::Off, Reason::OutsideMesh);
        }
        if labels::is_skipped(&head.labels) {
            return (Level::Off, Reason::HeadSkipped);
        }
        if let Some(reason) = done_by_hand(self.cluster, self.facts) {
            return (Level::Off, reason);
        }
        match (data_plane, obstacle) {
            (DataPlane::Ambient, _) => (Level::Plain, Reason::Ambient),
            (_, Some(obstacle)) => (obstacle.highest_level(), Reason::Obstacle(obstacle)),
            (_, None) => (Level::L7, Reason::Sidecars),
        }
    }
}

fn done_by_hand(cluster: &RayCluster, facts: &Facts) -> Option<Reason> {
    if cluster.groups().any(|group| group.node.address == Address::Name) {
        return Some(Reason::OwnAddress);
    }
    let mut pinned = cluster
        .groups()
        .filter_map(|group| Some((&group.node, group.node.flags.port(Flag::NodeManagerPort)?)));
    pinned.find_map(|(node, node_manager)| {
        let service = facts.services_by(ServiceOwner::User, cluster).find(|service| {
            service.is_headless()
                && service.selects(&node.labels)
                && service.tcp_ports().any(|port| node.target_of(port) == Some(node_manager))
        })?;
        Some(Reason::OwnService(service.metadata.name.clone()))
    })
}

impl Obstacle {
    /// The gravest one.
    fn find(cluster: &RayCluster, names: &Names) -> Option<Self> {
        let any = |test: &dyn Fn(&Group) -> bool| cluster.groups().any(test);
        [
            (Self::HostNetwork, any(&|group| group.node.host_network)),
            (Self::AutoscalerV1, cluster.autoscaler == Some(Autoscaler::V1)),
            (Self::RayTls, any(&|group| group.node.uses_ray_tls)),
            (Self::PodIpAddress, any(&|group| group.node.address == Address::Ip)),
            (Self::OwnSubdomain, any(&|group| names.is_foreign_subdomain(&group.node))),
            (Self::MultiHostTpu, any(&|group| group.node.has_tpu && group.hosts > 1)),
            (Self::SharedHostname, any(&Group::shares_a_hostname)),
        ]
        .into_iter()
        .find_map(|(obstacle, applies)| applies.then_some(obstacle))
    }

    pub fn highest_level(self) -> Level {
        if self == Self::HostNetwork { Level::Off } else { Level::Mtls }
    }
}

impl Reason {
    pub fn is_by_hand(&self) -> bool {
        matches!(self, Self::OwnAddress | Self::OwnService(_))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HostNetwork => "a group uses hostNetwork, and Istio leaves such Pods out of the mesh",
            Self::AutoscalerV1 => {
                "autoscaler v1 knows nodes by Pod IP, and would never scale down named ones"
            }
            Self::RayTls => "Ray's own TLS is on, and its certificates do not cover node names",
            Self::PodIpAddress => "node-ip-address is set to an IP address",
            Self::OwnSubdomain => "a group has a subdomain of its own",
            Self::SharedHostname => "several Pods of a group have one fixed hostname",
            Self::MultiHostTpu => "the TPU webhook names the Pods of a multi-host group",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked => f.write_str("an annotation asks for it"),
            Self::Held => f.write_str("running Pods were admitted at this level"),
            Self::HeadPredates => f.write_str("the head was started without raymesh"),
            Self::ExcludedNamespace => f.write_str("raymesh's webhooks leave its namespace out"),
            Self::OutsideMesh => f.write_str("the head is not in the mesh"),
            Self::HeadSkipped => write!(f, "the head has the label {}", labels::SKIP),
            Self::Ambient => f.write_str("ambient mode encrypts every port without help"),
            Self::OwnAddress => f.write_str("it is set up by hand: node-ip-address is a name"),
            Self::OwnService(name) => write!(f, "it is set up by hand: Service {name} declares its ports"),
            Self::Obstacle(obstacle) => obstacle.fmt(f),
            Self::TooManyListeners(obstacle) => write!(
                f,
                "{obstacle}, and without an EnvoyFilter mtls would give each sidecar over {LISTENER_BUDGET} listeners"
            ),
            Self::Sidecars => f.write_str("the Pods get Istio sidecars"),
        }
    }
}
