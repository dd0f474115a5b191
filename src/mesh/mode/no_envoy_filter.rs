//! Why a cluster has no EnvoyFilter.

use std::fmt;

use crate::api::Refused;
use crate::mesh::snapshot::{Settings, Snapshot};
use crate::model::istio::IstioKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoEnvoyFilter {
    TurnedOff,
    /// The cluster is in Istio's root namespace, where a filter would reach the Pods of every
    /// namespace.
    RootNamespace,
    /// Living Pods were admitted while one of the causes above applied.
    RunningPods,
    NotServed,
    /// A quota or a policy refuses it.
    Refused,
}

impl NoEnvoyFilter {
    /// What keeps raymesh from writing one now. It is never [`Self::RunningPods`].
    pub fn find(snapshot: &Snapshot, settings: &Settings) -> Option<Self> {
        if !settings.envoy_filters {
            Some(Self::TurnedOff)
        } else if snapshot.cluster.meta.namespace == settings.istio_namespace {
            Some(Self::RootNamespace)
        } else if snapshot.lacks(IstioKind::EnvoyFilter) {
            Some(Self::NotServed)
        } else if snapshot.refused == Some(Refused::EnvoyFilter) && snapshot.pod_summary.has_new_pod
        {
            // Only a new Pod must do without. Until then the controller keeps trying, since it has
            // no other way to learn that the refusal has ended.
            Some(Self::Refused)
        } else {
            None
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::TurnedOff => "Run raymesh with --envoy-filters=true.",
            Self::RootNamespace => "Move the cluster to another namespace.",
            Self::RunningPods => "Suspend the cluster, and resume it once its Pods are gone.",
            Self::Refused => "Allow raymesh to create EnvoyFilters in this namespace.",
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
            Self::Refused => "the API server refuses its EnvoyFilter",
        })
    }
}
