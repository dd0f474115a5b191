//! Connect retries, for software that connects to a peer before that peer listens.
//!
//! Such software retries a `connect()` that fails. Behind a sidecar `connect()` always
//! succeeds, so the peer's sidecar has to retry instead. That makes every call to a closed port
//! slow to fail, so retries are off by default.

use super::snapshot::Snapshot;
use super::transport::Transport;
use crate::api::Overrides;
use crate::ray::{RayCluster, Software};

/// Whether a new Pod gets connect retries. They are part of the EnvoyFilter, so no other transport has them.
pub(super) fn are_wanted(
    cluster: &RayCluster,
    snapshot: &Snapshot,
    overrides: &Overrides,
    transport: Transport,
) -> bool {
    transport.has_peers() && overrides.retry_connect.unwrap_or_else(|| names_lightgbm(cluster, snapshot))
}

fn names_lightgbm(cluster: &RayCluster, snapshot: &Snapshot) -> bool {
    let mut elsewhere = cluster.software_in_name().chain(snapshot.pod_summary.evidence.software);
    snapshot.mentions().any(|mentions| mentions.lightgbm.is_some())
        || elsewhere.any(|software| software == Software::LightGbm)
}
