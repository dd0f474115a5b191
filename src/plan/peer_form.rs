//! The form in which a cluster's EnvoyFilter carries the calls between its nodes.
//!
//! Going from one form to another removes filter chains or listeners, and that ends their connections.
//! So living Pods hold the form.

use super::facts::Facts;
use super::pods::Hold;
use super::settings::Settings;
use crate::api::TransportName;
use crate::ray::RayCluster;

/// The most Pods in a cluster whose Service may list TCP ports. At `mtls` so many cost each sidecar in
/// the namespace 640 listeners.
pub const LARGEST_SMALL_CLUSTER: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerForm {
    /// One filter chain for each node. It costs the most, and it leaves room for a user's own chains.
    Chains,
    /// One filter chain, which a matcher picks by address. The mesh Service lists the fixed ports too.
    Matcher,
    /// The same, and the mesh Service lists no TCP port, so no listener depends on a Pod.
    MatcherOnly,
}

impl PeerForm {
    pub(super) fn choose(cluster: &RayCluster, facts: &Facts, settings: &Settings) -> Self {
        match facts.pod_summary.hold {
            Some(Hold::Matcher) => Self::Matcher,
            Some(Hold::MatcherOnly) => Self::MatcherOnly,
            Some(Hold::Sidecars | Hold::UnrecordedSidecars) => Self::Chains,
            Some(Hold::ListedPorts | Hold::NoSidecars) | None => Self::without_pods(cluster, facts, settings),
        }
    }

    /// The form that the cluster would get if it had no Pods.
    pub fn without_pods(cluster: &RayCluster, facts: &Facts, settings: &Settings) -> Self {
        // Where a Service has a TCP port, Istio 1.31 does not tell sidecars of an endpoint's new identity.
        // The next edit of the EnvoyFilter does, and with Pod networks there is none.
        let is_never_edited = !settings.pod_networks.is_empty();
        if facts.outbound_filter.is_some() {
            Self::Chains
        } else if is_never_edited || cluster.pods_at_most_replicas() > LARGEST_SMALL_CLUSTER {
            Self::MatcherOnly
        } else {
            Self::Matcher
        }
    }

    /// The most nodes that it carries. So many dual-stack nodes, under the longest names and addresses,
    /// keep the EnvoyFilter within etcd's 1.5 MiB.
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
