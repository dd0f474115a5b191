//! The writes that bring a cluster's `RayMesh`, and its condition on the RayCluster, in line.

use std::collections::BTreeMap;

use super::diff::diff;
use crate::api::{Condition, Refused, Status};
use crate::cache::{StaleKinds, StoredCluster};
use crate::controller::writes::{Failure, Write};
use crate::mesh::cluster::{self, DesiredStatus, History};
use crate::mesh::objects::{OwnedObject, OwnedRef, StoredObject};

pub struct PendingStatus {
    pub(super) stored: StoredCluster,
    pub(super) raymesh: Option<StoredObject>,
    pub(super) previous: Option<Status>,
    pub(super) desired: Option<DesiredStatus>,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) stale: StaleKinds,
    /// The object that was already refused before this reconcile.
    pub(super) refused: Option<Refused>,
    pub(super) is_being_deleted: bool,
}

/// What went wrong with the writes to a cluster's objects.
#[derive(Default)]
pub struct Faults {
    /// Each failed write, with the object that it would have created, if Pods rely on that.
    pub failures: Vec<(Failure, Option<Refused>)>,
    /// What somebody else changes in an object.
    pub dispute: Option<String>,
    /// Whether the writes have been failing for a while: in the last reconcile too, or slowly in this one.
    pub are_lasting: bool,
}

impl PendingStatus {
    /// Returns the writes, with an Event on each object whose `Ready` gets a new reason. `now` is in RFC 3339.
    pub fn writes(mut self, faults: &Faults, now: &str) -> Vec<Write> {
        let refusal = self.refusal(faults);
        let failure = faults.failures.first().map(|(failure, _)| failure);
        // A first failure is most often a race with the cache, so only a lasting one reaches the status.
        if failure.is_some() && refusal.is_none() && !faults.are_lasting {
            return Vec::new();
        }
        if let Some(status) = &mut self.desired
            && !self.is_being_deleted
        {
            // A later record replaces an earlier one. A refusal comes last, because admission reads it.
            if let Some(dispute) = &faults.dispute {
                status.record_write_failure("ObjectChanged", dispute);
            }
            if let Some(failure) = failure {
                status.record_write_failure("WriteFailed", &failure.to_string());
            }
            if !self.stale.is_empty() {
                status.record_stale_cache(&self.stale.to_string());
            }
            if let Some((refused, failure)) = refusal {
                status.record_write_failure(refused.reason(), &failure.to_string());
            }
        }
        let history = History {
            previous: self.previous.as_ref(),
            ready_on_cluster: self.stored.condition.as_ref(),
            now,
        };
        let status = self
            .desired
            .take()
            .map(|desired| desired.into_status(&history));
        let ready = status
            .as_ref()
            .and_then(|status| status.condition(Condition::READY));
        [
            self.of_raymesh(status.as_ref(), ready),
            self.of_condition(ready),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The first object that is refused. One that was refused stays so until it exists, whatever the error.
    fn refusal<'a>(&self, faults: &'a Faults) -> Option<(Refused, &'a Failure)> {
        faults.failures.iter().find_map(|(failure, creates)| {
            let is_refused = failure.is_refusal || *creates == self.refused;
            is_refused.then_some(((*creates)?, failure))
        })
    }

    fn of_raymesh(&self, status: Option<&Status>, ready: Option<&Condition>) -> Option<Write> {
        let cluster = &self.stored.cluster;
        let mut wanted = status.map(|status| OwnedObject::raymesh(cluster, status, &self.labels));
        if self.is_being_deleted {
            self.raymesh.as_ref()?;
            wanted.as_mut()?.disown();
        }
        let owned_ref = OwnedRef::of_status(&cluster.meta.name);
        let write = diff(
            &cluster.meta,
            &owned_ref,
            wanted.as_ref(),
            self.raymesh.as_ref(),
        )?;
        let earlier = self
            .previous
            .as_ref()
            .and_then(|status| status.condition(Condition::READY));
        Some(with_event(write, ready, earlier))
    }

    fn of_condition(&self, ready: Option<&Condition>) -> Option<Write> {
        let earlier = self.stored.condition.as_ref();
        let wanted = ready.map(|ready| Condition {
            type_: Condition::READY_ON_RAYCLUSTER.to_owned(),
            observed_generation: self.stored.generation,
            ..ready.clone()
        });
        if wanted.as_ref() == earlier {
            return None;
        }
        Some(with_event(Write::Condition(wanted), ready, earlier))
    }
}

fn with_event(write: Write, ready: Option<&Condition>, earlier: Option<&Condition>) -> Write {
    match ready {
        Some(ready)
            if cluster::is_noteworthy(ready)
                && earlier.is_none_or(|earlier| earlier.reason != ready.reason) =>
        {
            Write::WithEvent(Box::new(write), ready.clone())
        }
        _ => write,
    }
}
