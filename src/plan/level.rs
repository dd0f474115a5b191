//! Which level a cluster gets, and why.

use std::fmt;

use super::hint::Hint;
use super::names::Names;
use super::obstacle::Obstacle;
use super::ownership::ServiceOwner;
use super::ports::LISTENER_BUDGET;
use super::settings::Settings;
use super::snapshot::Snapshot;
use super::transport::NoEnvoyFilter;
use crate::api::{Level, Overrides, labels};
use crate::istio::DataPlane;
use crate::ray::{Address, Flag, RayCluster};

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
    UnselectedNamespace,
    ManagedElsewhere,
    OutsideMesh,
    HeadSkipped,
    Ambient,
    OwnAddress,
    OwnService(String),
    Obstacle(Obstacle),
    /// The obstacle rules out `l7`, and the listener budget `mtls`.
    TooManyListeners(Obstacle),
    Hint(Hint),
    /// The listener budget outweighs the hint.
    HintOutweighed(Hint),
    DefaultLevel,
    Sidecars,
}

/// What the choice of a level depends on.
pub(super) struct LevelInputs<'a> {
    pub cluster: &'a RayCluster,
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub overrides: &'a Overrides,
    pub names: &'a Names,
}

impl LevelInputs<'_> {
    /// Chooses the level. `listeners_at_mtls` counts the Envoy listeners that each sidecar would have at `mtls`.
    pub fn decide(&self, listeners_at_mtls: impl FnOnce() -> usize) -> Decision {
        let (asked, pods) = (self.overrides.level, &self.snapshot.pod_summary);
        let obstacle = Obstacle::find(self.cluster, self.names, pods.evidence);
        // A shared hostname never causes a refusal, because scaling up can create one and scaling is always allowed.
        let binding = obstacle.filter(|&obstacle| obstacle != Obstacle::SharedHostname);
        let refusal = binding.filter(|obstacle| asked.is_some_and(|level| level > obstacle.highest_level()));
        let granted = asked.filter(|_| refusal.is_none());
        let is_excluded = self.settings.excluded_namespaces.contains(&self.cluster.meta.namespace);
        let (preferred, why_preferred) = match granted {
            _ if is_excluded => (Level::Off, Reason::ExcludedNamespace),
            _ if !self.snapshot.is_selected(self.settings) => (Level::Off, Reason::UnselectedNamespace),
            _ if self.cluster.is_managed_elsewhere => (Level::Off, Reason::ManagedElsewhere),
            Some(level) => (level, Reason::Asked),
            None => self.automatic(obstacle, listeners_at_mtls),
        };
        let waits_for_adoption = pods.has_unadmitted_head && granted.is_none() && preferred != Level::Off;
        let (level, reason) = match pods.level {
            Some(held) if held != preferred => (held, Reason::Held),
            None if waits_for_adoption => (Level::Off, Reason::HeadPredates),
            _ => (preferred, why_preferred),
        };
        Decision { level, reason, preferred, refusal }
    }

    /// The level that `auto` gives a new cluster: the highest that is safe, within the fleet's default and
    /// the listener budget.
    fn automatic(
        &self,
        obstacle: Option<Obstacle>,
        listeners_at_mtls: impl FnOnce() -> usize,
    ) -> (Level, Reason) {
        let default = self.settings.default_level;
        let is_mtls_too_costly =
            || default.pins_ports() && self.never_has_peer_chains() && listeners_at_mtls() > LISTENER_BUDGET;
        let (level, reason) = match self.highest_safe_level(obstacle) {
            (Level::Mtls, reason) if is_mtls_too_costly() => match reason {
                Reason::Obstacle(obstacle) => (Level::Off, Reason::TooManyListeners(obstacle)),
                // A hint yields to the budget: under STRICT the cluster surely hangs at `off`, and only may at `l7`.
                Reason::Hint(hint) => (Level::L7, Reason::HintOutweighed(hint)),
                other => (Level::Mtls, other),
            },
            choice => choice,
        };
        if level > default { (default, Reason::DefaultLevel) } else { (level, reason) }
    }

    /// Whether the cluster can never have an EnvoyFilter. A missing CRD does not count, since it may be installed later.
    fn never_has_peer_chains(&self) -> bool {
        let cause = NoEnvoyFilter::find(self.cluster, self.snapshot, self.settings);
        matches!(cause, Some(NoEnvoyFilter::TurnedOff | NoEnvoyFilter::RootNamespace))
    }

    fn highest_safe_level(&self, obstacle: Option<Obstacle>) -> (Level, Reason) {
        let head = &self.cluster.head.node;
        let data_plane = self.snapshot.placement(head).data_plane();
        if obstacle == Some(Obstacle::HostNetwork) {
            return (Level::Off, Reason::Obstacle(Obstacle::HostNetwork));
        }
        if data_plane == DataPlane::Outside {
            return (Level::Off, Reason::OutsideMesh);
        }
        if labels::is_skipped(&head.labels) {
            return (Level::Off, Reason::HeadSkipped);
        }
        if let Some(reason) = done_by_hand(self.cluster, self.snapshot) {
            return (Level::Off, reason);
        }
        match (data_plane, obstacle) {
            (DataPlane::Ambient, _) => (Level::Plain, Reason::Ambient),
            (_, Some(obstacle)) => (obstacle.highest_level(), Reason::Obstacle(obstacle)),
            (_, None) => {
                // Without peer chains `mtls` lists the worker ports too.
                let needs_cpus = self.overrides.worker_ports.is_none() && !self.never_has_peer_chains();
                let hint = Hint::find(self.cluster, self.snapshot, needs_cpus);
                hint.map_or((Level::L7, Reason::Sidecars), |hint| (Level::Mtls, Reason::Hint(hint)))
            }
        }
    }
}

fn done_by_hand(cluster: &RayCluster, snapshot: &Snapshot) -> Option<Reason> {
    if cluster.groups().any(|group| group.node.address == Address::Name) {
        return Some(Reason::OwnAddress);
    }
    let mut pinned = cluster
        .groups()
        .filter_map(|group| Some((&group.node, group.node.flags.port(Flag::NodeManagerPort)?)));
    pinned.find_map(|(node, node_manager)| {
        let service = snapshot.services_by(ServiceOwner::User).find(|service| {
            service.is_headless()
                && service.selects(&node.labels)
                && service.tcp_ports().any(|port| node.target_of(port) == Some(node_manager))
        })?;
        Some(Reason::OwnService(service.metadata.name.clone()))
    })
}

impl Reason {
    pub fn is_by_hand(&self) -> bool {
        matches!(self, Self::OwnAddress | Self::OwnService(_))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked => f.write_str("an annotation asks for it"),
            Self::Held => f.write_str("running Pods were admitted at this level"),
            Self::HeadPredates => f.write_str("the head was started without raymesh"),
            Self::ExcludedNamespace => f.write_str("raymesh's webhooks leave its namespace out"),
            Self::UnselectedNamespace => {
                f.write_str("its Namespace does not match raymesh's namespace selector")
            }
            Self::ManagedElsewhere => f.write_str("its managedBy has it run in another Kubernetes cluster"),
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
            Self::Hint(hint) => hint.fmt(f),
            Self::HintOutweighed(hint) => write!(
                f,
                "{hint}, but without an EnvoyFilter mtls would give each sidecar over {LISTENER_BUDGET} listeners"
            ),
            Self::DefaultLevel => f.write_str("it is the fleet's --default-level"),
            Self::Sidecars => f.write_str("the Pods get Istio sidecars"),
        }
    }
}
