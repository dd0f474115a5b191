//! Peer chains: how a call between two nodes is mTLS on a port that no Service declares.
//!
//! Each node's sidecar gets one filter chain for each peer, which matches its address on any port.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use super::{Facts, Plan, RayPod, Settings};
use crate::ray::{NodeKind, RayCluster};

/// So many dual-stack nodes, under the longest names, keep the EnvoyFilter within etcd's 1.5 MiB.
pub const MAX_PEERS: usize = 2048;

/// Why a cluster can have no EnvoyFilter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoEnvoyFilter {
    TurnedOff,
    /// There it would reach Pods of every namespace.
    RootNamespace,
    NotServed,
}

impl NoEnvoyFilter {
    pub(super) fn find(cluster: &RayCluster, facts: &Facts, settings: &Settings) -> Option<Self> {
        [
            (Self::TurnedOff, !settings.envoy_filters),
            (Self::RootNamespace, cluster.meta.namespace == settings.istio_namespace),
            (Self::NotServed, facts.lacks_envoy_filters),
        ]
        .into_iter()
        .find_map(|(cause, applies)| applies.then_some(cause))
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::TurnedOff => "Run raymesh with --envoy-filters=true.",
            Self::RootNamespace => "Move the cluster to another namespace.",
            Self::NotServed => "Install Istio's CRDs, and give raymesh the right to EnvoyFilters.",
        }
    }
}

impl fmt::Display for NoEnvoyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TurnedOff => "raymesh runs with --envoy-filters=false",
            Self::RootNamespace => "raymesh makes no EnvoyFilter in Istio's root namespace",
            Self::NotServed => "raymesh cannot read EnvoyFilters",
        })
    }
}

#[derive(Debug, Default)]
pub struct Peers {
    /// The addresses that each chain matches, in order. None is in two: Envoy would reject the listener.
    pub chains: BTreeSet<Vec<IpAddr>>,
    /// The names of the Pods beyond [`MAX_PEERS`].
    pub left_out: BTreeSet<String>,
}

impl Plan {
    pub fn has_peer_chains(&self) -> bool {
        self.has_istio_objects() && self.no_envoy_filter.is_none()
    }

    /// A terminating Pod keeps its chain while it drains. A finished one's address is free for any Pod.
    pub fn peers(&self, pods: &[Arc<RayPod>]) -> Peers {
        if !self.has_peer_chains() {
            return Peers::default();
        }
        let is_peer = |pod: &&Arc<RayPod>| {
            pod.level.is_some() && pod.has_sidecar && !pod.is_finished && !pod.addresses.is_empty()
        };
        let mut peers: Vec<&RayPod> = pods.iter().filter(is_peer).map(AsRef::as_ref).collect();
        // Oldest first, since losing a chain would end the connections that use it.
        peers.sort_unstable_by_key(|pod| (pod.kind != NodeKind::Head, &pod.created, &pod.name));
        let left_out = peers.split_off(peers.len().min(MAX_PEERS));

        // The cache can show an address on its last holder and its next one. The newer one has it.
        let mut claimed = BTreeSet::new();
        let chains = peers.iter().rev().map(|pod| {
            Vec::from_iter(pod.addresses.iter().copied().filter(|&address| claimed.insert(address)))
        });
        Peers {
            chains: chains.filter(|addresses| !addresses.is_empty()).collect(),
            left_out: left_out.into_iter().map(|pod| pod.name.clone()).collect(),
        }
    }
}
