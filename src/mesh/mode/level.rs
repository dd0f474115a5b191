//! The level that a cluster would get if it had no Pods, and why.

use std::fmt;

use super::no_envoy_filter::NoEnvoyFilter;
use super::obstacle::Obstacle;
use crate::api::{Level, Overrides, labels};
use crate::mesh::snapshot::{Names, ServiceOwner, Settings, Snapshot};
use crate::model::istio::DataPlane;
use crate::model::k8s::PortSet;
use crate::model::kuberay::RayCluster;
use crate::model::ray::{Address, Flag, RayPorts};

/// The most Envoy listeners that one cluster should cost a sidecar, which has one for each TCP port
/// of each Pod. With 5,000 listeners a sidecar takes 180 MiB, and seven seconds of CPU to start.
pub const LISTENER_BUDGET: usize = 10_000;

/// The ports of a stock cluster besides its worker range.
const FIXED_PORTS: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct Wish {
    pub level: Level,
    pub reason: Reason,
    /// Why the level that the resource itself asks for cannot work.
    pub refusal: Option<Obstacle>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Asked,
    RunningPods,
    AdoptedPods,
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
    /// The listener budget rules out `mtls`, so the cluster gets `l7`.
    TooLargeForMtls,
    /// The listener budget rules out `mtls`, and this obstacle, or else `--default-level`, rules
    /// out `l7`.
    TooManyListeners(Option<Obstacle>),
    ServiceRefused,
    DefaultLevel,
    PreferL7,
    Sidecars,
}

impl Wish {
    pub fn of(
        snapshot: &Snapshot,
        overrides: &Overrides,
        names: &Names,
        settings: &Settings,
    ) -> Self {
        let wish = |level, reason| Self {
            level,
            reason,
            refusal: None,
        };
        if let Some(reason) = out_of_scope(snapshot, settings) {
            return wish(Level::Off, reason);
        }
        let obstacle = Obstacle::find(&snapshot.cluster, names, snapshot.pod_summary.pod_overrides);
        let mut refusal = None;
        if let Some(asked) = overrides.level {
            match obstacle {
                Some(obstacle) if asked > obstacle.highest_level() => {
                    // A Namespace's level is a preference, since it is for clusters that its author
                    // has not seen.
                    if !overrides.has_own_level {
                        return wish(obstacle.highest_level(), Reason::Obstacle(obstacle));
                    }
                    if !obstacle.is_refused() {
                        return wish(asked, Reason::Asked);
                    }
                    refusal = Some(obstacle);
                }
                _ => return wish(asked, Reason::Asked),
            }
        }
        let (level, reason) = match without_pinned_ports(snapshot, obstacle) {
            Some(choice) => choice,
            None => with_sidecars(snapshot, overrides, settings, obstacle),
        };
        if level > settings.default_level {
            return Self {
                level: settings.default_level,
                reason: Reason::DefaultLevel,
                refusal,
            };
        }
        Self {
            level,
            reason,
            refusal,
        }
    }
}

/// Why raymesh leaves the cluster alone, whatever it asks for.
fn out_of_scope(snapshot: &Snapshot, settings: &Settings) -> Option<Reason> {
    if settings
        .excluded_namespaces
        .contains(&snapshot.cluster.meta.namespace)
    {
        Some(Reason::ExcludedNamespace)
    } else if !snapshot.is_selected(settings) {
        Some(Reason::UnselectedNamespace)
    } else if snapshot.cluster.is_managed_elsewhere {
        Some(Reason::ManagedElsewhere)
    } else {
        None
    }
}

/// The level of a cluster that has no sidecars for raymesh to configure.
fn without_pinned_ports(
    snapshot: &Snapshot,
    obstacle: Option<Obstacle>,
) -> Option<(Level, Reason)> {
    let head = &snapshot.cluster.head.node;
    let data_plane = snapshot.placement(head).data_plane();
    if obstacle == Some(Obstacle::HostNetwork) {
        Some((Level::Off, Reason::Obstacle(Obstacle::HostNetwork)))
    } else if data_plane == DataPlane::Outside {
        Some((Level::Off, Reason::OutsideMesh))
    } else if labels::is_skipped(&head.labels) {
        Some((Level::Off, Reason::HeadSkipped))
    } else if let Some(reason) = done_by_hand(snapshot) {
        Some((Level::Off, reason))
    } else if data_plane == DataPlane::Ambient {
        Some((Level::Plain, Reason::Ambient))
    } else {
        None
    }
}

/// The level of a cluster with sidecars. It is `mtls`, unless the fleet prefers `l7` or `mtls`
/// would not fit.
fn with_sidecars(
    snapshot: &Snapshot,
    overrides: &Overrides,
    settings: &Settings,
    obstacle: Option<Obstacle>,
) -> (Level, Reason) {
    // A missing CRD does not count, since it may be installed later.
    let lists_every_port = NoEnvoyFilter::find(snapshot, settings)
        .is_some_and(|cause| cause != NoEnvoyFilter::NotServed);
    if lists_every_port
        && settings.default_level.pins_ports()
        && is_too_large_to_list(&snapshot.cluster, overrides)
    {
        if obstacle.is_none() && settings.default_level == Level::L7 {
            return (Level::L7, Reason::TooLargeForMtls);
        }
        return (Level::Off, Reason::TooManyListeners(obstacle));
    }
    match obstacle {
        _ if !settings.prefer_l7 => (Level::Mtls, Reason::Sidecars),
        Some(obstacle) => (Level::Mtls, Reason::Obstacle(obstacle)),
        None => (Level::L7, Reason::PreferL7),
    }
}

/// Whether listing every port of every Pod as TCP would exceed [`LISTENER_BUDGET`].
pub fn is_too_large_to_list(cluster: &RayCluster, overrides: &Overrides) -> bool {
    let (mut users_ranges, mut shared_range) = (Vec::new(), 0);
    for group in cluster.groups() {
        let size = match overrides.worker_ports {
            Some(asked) => asked.get().into(),
            None => group.node.cpus.listed_worker_ports(),
        };
        let flags = &group.node.flags;
        match RayPorts::of(&group.node, flags).workers.given() {
            Some(range) if flags.has(Flag::MinWorkerPort) == flags.has(Flag::MaxWorkerPort) => {
                users_ranges.push(range.clone());
            }
            _ => shared_range = size.max(shared_range),
        }
    }
    let workers = users_ranges
        .iter()
        .sum::<PortSet>()
        .len()
        .saturating_add(shared_range);
    cluster
        .max_pods()
        .saturating_mul(workers.saturating_add(FIXED_PORTS))
        > LISTENER_BUDGET
}

fn done_by_hand(snapshot: &Snapshot) -> Option<Reason> {
    let cluster = &snapshot.cluster;
    if cluster
        .groups()
        .any(|group| group.node.address == Address::Name)
    {
        return Some(Reason::OwnAddress);
    }
    for group in cluster.groups() {
        let node = &group.node;
        let Some(node_manager) = node.flags.port(Flag::NodeManagerPort) else {
            continue;
        };
        for service in snapshot.services_by(ServiceOwner::User) {
            let declares_it = service
                .tcp_ports()
                .any(|port| node.target_of(port) == Some(node_manager));
            if service.is_headless() && service.selects(&node.labels) && declares_it {
                return Some(Reason::OwnService(service.metadata.name.clone()));
            }
        }
    }
    None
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
            Self::RunningPods => f.write_str("running Pods were admitted at this level"),
            Self::AdoptedPods => f.write_str("running Pods were adopted at this level"),
            Self::HeadPredates => f.write_str("the head was started without raymesh"),
            Self::ExcludedNamespace => f.write_str("raymesh's webhooks leave its namespace out"),
            Self::UnselectedNamespace => {
                f.write_str("its Namespace does not match raymesh's namespace selector")
            }
            Self::ManagedElsewhere => {
                f.write_str("its managedBy has it run in another Kubernetes cluster")
            }
            Self::OutsideMesh => f.write_str("the head is not in the mesh"),
            Self::HeadSkipped => write!(f, "the head has the label {}", labels::SKIP),
            Self::Ambient => f.write_str("ambient mode encrypts every port without help"),
            Self::OwnAddress => f.write_str("it is set up by hand: node-ip-address is a name"),
            Self::OwnService(name) => {
                write!(f, "it is set up by hand: Service {name} declares its ports")
            }
            Self::Obstacle(obstacle) => obstacle.fmt(f),
            Self::TooLargeForMtls => {
                write!(
                    f,
                    "without an EnvoyFilter mtls would give each sidecar over {LISTENER_BUDGET} listeners"
                )
            }
            Self::TooManyListeners(Some(obstacle)) => {
                write!(f, "{obstacle}, and {}", Self::TooLargeForMtls)
            }
            Self::TooManyListeners(None) => {
                write!(
                    f,
                    "--default-level rules out l7, and {}",
                    Self::TooLargeForMtls
                )
            }
            Self::ServiceRefused => f.write_str("l7 needs the mesh Service, which is refused"),
            Self::DefaultLevel => f.write_str("it is the fleet's --default-level"),
            Self::PreferL7 => f.write_str("raymesh runs with --prefer-l7"),
            Self::Sidecars => f.write_str("the Pods get Istio sidecars"),
        }
    }
}
