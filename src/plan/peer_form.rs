//! The form in which a cluster's EnvoyFilter carries the calls between its nodes.
//!
//! Switching forms removes filter chains or listeners, which closes their connections. The form therefore
//! stays fixed while Pods that started with it are alive.

use super::pods::Hold;
use super::settings::Settings;
use super::snapshot::Snapshot;
use crate::api::TransportName;
use crate::ray::RayCluster;

/// The most Pods in a cluster whose mesh Service may list TCP ports. At `mtls`, a cluster of this size costs
/// each sidecar in the namespace 640 listeners.
pub const LARGEST_SMALL_CLUSTER: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerForm {
    /// One filter chain for each node. It costs the most, and it leaves room for a user's own chains.
    Chains,
    /// One filter chain, which a matcher picks by address. The mesh Service lists the fixed ports too.
    Matcher,
    /// One filter chain and a matcher, with no TCP port in the mesh Service, so no listener depends on a Pod.
    MatcherOnly,
}

impl PeerForm {
    pub(super) fn choose(cluster: &RayCluster, snapshot: &Snapshot, settings: &Settings) -> Self {
        match snapshot.hold() {
            Some(Hold::Matcher) => Self::Matcher,
            Some(Hold::MatcherOnly) => Self::MatcherOnly,
            Some(Hold::Sidecars | Hold::UnrecordedSidecars) => Self::Chains,
            Some(Hold::ListedPorts | Hold::NoSidecars) | None => {
                Self::without_pods(cluster, snapshot, settings)
            }
        }
    }

    /// The form that the cluster would get if it had no Pods.
    pub fn without_pods(cluster: &RayCluster, snapshot: &Snapshot, settings: &Settings) -> Self {
        // If a Service has a TCP port, Istio 1.31 does not push an endpoint's new identity to sidecars. The
        // next edit of the EnvoyFilter triggers that push, but with Pod networks the filter is never edited.
        let is_never_edited = !settings.pod_networks.is_empty();
        if snapshot.outbound_filter.is_some() {
            Self::Chains
        } else if is_never_edited || cluster.pods_at_most_replicas() > LARGEST_SMALL_CLUSTER {
            Self::MatcherOnly
        } else {
            Self::Matcher
        }
    }

    /// The most nodes that this form supports. At this limit the EnvoyFilter stays within etcd's 1.5 MiB,
    /// even with dual-stack nodes and the longest names and addresses.
    pub fn max_nodes(self) -> usize {
        match self {
            Self::Chains => 2048,
            Self::Matcher | Self::MatcherOnly => 10_240,
        }
    }

    pub fn has_matcher(self) -> bool {
        self != Self::Chains
    }

    pub(super) fn name(self) -> TransportName {
        match self {
            Self::Chains => TransportName::PeerChains,
            Self::Matcher => TransportName::PeerMatcher,
            Self::MatcherOnly => TransportName::PeerMatcherOnly,
        }
    }
}
