//! The writes that bring a cluster's `RayMesh`, and its condition on the RayCluster, in line.

use super::diff::diff;
use super::writes::{Subject, Write};
use crate::api::{Condition, Status};
use crate::mesh::cluster::{self, DesiredStatus, History};
use crate::mesh::objects::{OwnedObject, OwnedRef, StoredObject};
use crate::model::kuberay::RayCluster;

pub struct StoredStatus<'a> {
    pub raymesh: Option<&'a StoredObject>,
    pub status: Option<&'a Status>,
    /// Our condition on the RayCluster.
    pub condition: Option<&'a Condition>,
    /// The RayCluster's generation.
    pub generation: Option<i64>,
}

/// Returns the writes for a status, with an Event on each object whose `Ready` gets a new reason. `now` is in RFC 3339.
pub fn writes(
    cluster: &RayCluster,
    desired: Option<DesiredStatus>,
    stored: &StoredStatus,
    now: &str,
) -> Vec<Write> {
    let history = History {
        previous: stored.status,
        ready_on_cluster: stored.condition,
        now,
    };
    let status = desired.map(|desired| desired.into_status(&history));
    let raymesh = status
        .as_ref()
        .map(|status| OwnedObject::raymesh(cluster, status));
    let owned_ref = OwnedRef::of_status(&cluster.meta.name);
    let ready = status
        .as_ref()
        .and_then(|status| status.condition(Condition::READY));

    let mut writes = Vec::new();
    if let Some(write) = diff(&cluster.meta, &owned_ref, raymesh.as_ref(), stored.raymesh) {
        let earlier = stored
            .status
            .and_then(|status| status.condition(Condition::READY));
        match ready {
            Some(ready) if needs_event(ready, earlier) => {
                writes.push(Write::WithEvent(Box::new(write), ready.clone()));
            }
            _ => writes.push(write),
        }
    }
    let wanted = ready.map(|ready| Condition {
        type_: Condition::READY_ON_RAYCLUSTER.to_owned(),
        observed_generation: stored.generation,
        ..ready.clone()
    });
    if wanted.as_ref() != stored.condition {
        writes.push(Write::Condition(wanted));
    }
    if let (Some(status), Some(ready)) = (&status, ready)
        && needs_event(ready, stored.condition)
    {
        let meta = &cluster.meta;
        tracing::info!(
            meta.namespace,
            cluster = meta.name,
            level = %status.level,
            ready = ready.is_true(),
            ready.reason,
            "readiness changed"
        );
        writes.push(Write::Event(Subject::RayCluster, ready.clone()));
    }
    writes
}

fn needs_event(ready: &Condition, earlier: Option<&Condition>) -> bool {
    cluster::is_noteworthy(ready) && earlier.is_none_or(|earlier| earlier.reason != ready.reason)
}
