//! Why a cluster has no EnvoyFilter.

use std::fmt;

use crate::mesh::snapshot::{Settings, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoEnvoyFilter {
    TurnedOff,
    /// The cluster is in Istio's root namespace, where a filter would reach the Pods of every
    /// namespace.
    RootNamespace,
    /// Living Pods were admitted while one of the causes above applied.
    RunningPods,
    NotServed,
}

impl NoEnvoyFilter {
    /// What keeps raymesh from writing one now. It is never [`Self::RunningPods`].
    pub fn find(snapshot: &Snapshot, settings: &Settings) -> Option<Self> {
        if !settings.envoy_filters {
            Some(Self::TurnedOff)
        } else if snapshot.cluster.meta.namespace == settings.istio_namespace {
            Some(Self::RootNamespace)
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
            Self::RunningPods => "Suspend the cluster, and resume it once its Pods are gone.",
            Self::NotServed => {
                "Install Istio's CRDs, and give raymesh permission to write EnvoyFilters."
            }
        }
    }
}

impl fmt::Display for NoEnvoyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TurnedOff => "raymesh runs with --envoy-filters=false",
            Self::RootNamespace => "raymesh makes no EnvoyFilter in Istio's root namespace",
            Self::RunningPods => "running Pods were admitted without an EnvoyFilter",
            Self::NotServed => "raymesh cannot read EnvoyFilters",
        })
    }
}
