//! How the calls between a cluster's nodes are carried.
//!
//! Labels decide only what the next Pod gets, because Istio never removes a sidecar from a running Pod. The
//! transport, like the level, therefore stays fixed while Pods that started with it are alive.

use std::fmt;

use super::peer_form::PeerForm;
use super::pods::Hold;
use super::settings::Settings;
use super::snapshot::Snapshot;
use crate::api::{Level, TransportName};
use crate::istio::DataPlane;
use crate::ray::RayCluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// No proxy sees the calls.
    OutsideMesh,
    /// ztunnel encrypts every port.
    Ambient,
    /// Sidecars at level `off` or `plain`, which encrypt only what somebody else's Service declares.
    UnmanagedSidecars,
    /// Sidecars, which encrypt the ports that the mesh Service lists.
    ListedPorts(NoEnvoyFilter),
    /// Sidecars, which encrypt every port, because an EnvoyFilter gives each the other nodes' addresses.
    Peers(PeerForm),
}

impl Transport {
    pub(super) fn choose(
        cluster: &RayCluster,
        snapshot: &Snapshot,
        settings: &Settings,
        level: Level,
    ) -> Self {
        // A cluster whose head is outside the mesh gains nothing from it, so the head decides.
        let head = snapshot.placement(&cluster.head.node);
        let data_plane = match (snapshot.hold(), head.data_plane()) {
            (Some(Hold::Sidecars | Hold::Matcher | Hold::MatcherOnly | Hold::ListedPorts), _) => {
                DataPlane::Sidecar
            }
            // The Pod keeps its sidecar, and ztunnel does not capture a Pod that has a sidecar.
            (Some(Hold::UnrecordedSidecars), DataPlane::Ambient) => DataPlane::Sidecar,
            (Some(Hold::NoSidecars), _) => head.data_plane_without_sidecar(),
            (Some(Hold::UnrecordedSidecars) | None, by_labels) => by_labels,
        };
        match data_plane {
            DataPlane::Outside => Self::OutsideMesh,
            DataPlane::Ambient => Self::Ambient,
            DataPlane::Sidecar if !level.pins_ports() => Self::UnmanagedSidecars,
            DataPlane::Sidecar => match NoEnvoyFilter::find(cluster, snapshot, settings) {
                Some(cause) => Self::ListedPorts(cause),
                None => Self::Peers(PeerForm::choose(cluster, snapshot, settings)),
            },
        }
    }

    pub fn data_plane(self) -> DataPlane {
        match self {
            Self::OutsideMesh => DataPlane::Outside,
            Self::Ambient => DataPlane::Ambient,
            Self::UnmanagedSidecars | Self::ListedPorts(_) | Self::Peers(_) => DataPlane::Sidecar,
        }
    }

    /// Whether raymesh configures the sidecars, with DestinationRules and VirtualServices.
    pub fn needs_istio_rules(self) -> bool {
        matches!(self, Self::ListedPorts(_) | Self::Peers(_))
    }

    pub fn peer_form(self) -> Option<PeerForm> {
        if let Self::Peers(form) = self { Some(form) } else { None }
    }

    /// Whether the cluster has an EnvoyFilter, which carries calls to any port.
    pub fn has_peers(self) -> bool {
        self.peer_form().is_some()
    }

    /// Whether the mesh Service leaves every TCP port to the matcher.
    pub fn is_matcher_only(self) -> bool {
        self == Self::Peers(PeerForm::MatcherOnly)
    }

    /// What a new Pod's stamp records.
    pub fn name(self) -> TransportName {
        match self {
            Self::OutsideMesh => TransportName::OutsideMesh,
            Self::Ambient => TransportName::Ambient,
            // The EnvoyFilter CRD may be installed later, so the stamp must not rule out peer chains.
            Self::UnmanagedSidecars | Self::ListedPorts(NoEnvoyFilter::NotServed) => TransportName::Sidecars,
            Self::ListedPorts(_) => TransportName::ListedPorts,
            Self::Peers(form) => form.name(),
        }
    }
}

/// Why a cluster can have no EnvoyFilter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoEnvoyFilter {
    TurnedOff,
    /// The cluster is in Istio's root namespace, where a filter would reach the Pods of every namespace.
    RootNamespace,
    /// Living Pods were admitted while one of the causes above applied.
    Held,
    NotServed,
}

impl NoEnvoyFilter {
    pub(super) fn find(cluster: &RayCluster, snapshot: &Snapshot, settings: &Settings) -> Option<Self> {
        if !settings.envoy_filters {
            Some(Self::TurnedOff)
        } else if cluster.meta.namespace == settings.istio_namespace {
            Some(Self::RootNamespace)
        } else if snapshot.hold() == Some(Hold::ListedPorts) {
            Some(Self::Held)
        } else if snapshot.lacks_envoy_filters {
            Some(Self::NotServed)
        } else {
            None
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::TurnedOff => "Run raymesh with --envoy-filters=true.",
            Self::RootNamespace => "Move the cluster to another namespace.",
            Self::Held => "Suspend the cluster, and resume it once its Pods are gone.",
            Self::NotServed => "Install Istio's CRDs, and give raymesh permission to write EnvoyFilters.",
        }
    }
}

impl fmt::Display for NoEnvoyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TurnedOff => "raymesh runs with --envoy-filters=false",
            Self::RootNamespace => "raymesh makes no EnvoyFilter in Istio's root namespace",
            Self::Held => "running Pods were admitted without an EnvoyFilter",
            Self::NotServed => "raymesh cannot read EnvoyFilters",
        })
    }
}
