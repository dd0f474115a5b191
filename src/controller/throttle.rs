//! Rate-limits the controller's writes for each cluster.
//!
//! A scale-up changes the snapshot with every Pod. The first change is reconciled at once, and later ones are
//! batched. kube-runtime's debounce would delay the first one too, perhaps indefinitely.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::reconcile::ReconcileResult;
use crate::cache::{Backoff, Key};

/// The pause after a reconcile that wrote. It lets the cache see the writes before the next comparison. It does
/// not grow with their number, because a new cluster's first nodes wait for the reconcile after the one that made
/// its objects.
const PAUSE_AFTER_WRITES: Duration = Duration::from_secs(1);

/// The pause after a reconcile that wrote, per Pod. Each edit of the EnvoyFilter makes istiod push to every node.
const PAUSE_PER_POD: Duration = Duration::from_millis(2);

/// The most that a cluster's size adds to a pause. It is well inside the 17 s that Ray gives a new node.
const LONGEST_PAUSE_FOR_PODS: Duration = Duration::from_secs(4);

/// The pause after a reconcile that wrote nothing. Even such a reconcile reads every Pod of the cluster.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// The first delay between two wakes, which make KubeRay retry a Pod that failed while the webhook was down.
/// Wakes are repeated, since the API server may not yet have the address of a restarted replica.
const FIRST_WAKE_PAUSE: Duration = Duration::from_secs(5);

/// The longest delay between two wakes. If the API server cannot reach any replica, a wake is useless and
/// defeats KubeRay's own backoff.
const LONGEST_WAKE_PAUSE: Duration = Duration::from_mins(5);

const FIRST_RETRY: Duration = PAUSE_AFTER_WRITES;
const LONGEST_RETRY: Duration = Duration::from_mins(1);

/// The pause after a reconcile that could not confirm the Lease.
const BETWEEN_LEASE_READS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Throttle {
    records: Mutex<HashMap<Key, Record>>,
}

struct Record {
    paused_until: Option<Instant>,
    backoff: Backoff,
    next_wake: Option<Instant>,
    wakes: Backoff,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            paused_until: None,
            backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
            next_wake: None,
            wakes: Backoff::new(FIRST_WAKE_PAUSE, LONGEST_WAKE_PAUSE),
        }
    }
}

impl Throttle {
    /// How long the next reconcile still has to wait.
    pub fn wait(&self, key: &Key) -> Option<Duration> {
        self.records
            .lock()
            .get(key)?
            .paused_until?
            .checked_duration_since(Instant::now())
    }

    pub fn is_failing(&self, key: &Key) -> bool {
        self.records
            .lock()
            .get(key)
            .is_some_and(|record| record.backoff.is_failing())
    }

    /// Whether KubeRay may be woken now. If so, the caller must wake it, and the next wake is scheduled.
    pub fn may_wake(&self, key: &Key) -> bool {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        let now = Instant::now();
        let is_due = record.next_wake.is_none_or(|next| now >= next);
        if is_due {
            record.next_wake = Some(now + record.wakes.record_failure().delay);
        }
        is_due
    }

    /// Records a reconcile, and returns when to try again if it left anything undone.
    pub fn record(&self, key: &Key, result: &ReconcileResult) -> Option<Duration> {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        record.paused_until = Some(Instant::now() + pause_after(result));
        if result.is_interrupted {
            return Some(BETWEEN_LEASE_READS);
        }
        if !result.is_waiting {
            record.next_wake = None;
            record.wakes.record_success();
        }
        let wake = record
            .next_wake
            .map(|next| next.saturating_duration_since(Instant::now()));
        let Some(failure) = &result.failure else {
            record.backoff.record_success();
            return wake;
        };
        let retry = record.backoff.record_failure();
        if retry.should_log {
            tracing::warn!(key.namespace, cluster = key.name, %failure, "a write keeps failing; retrying");
        }
        match wake {
            Some(wake) => Some(wake.min(retry.delay)),
            None => Some(retry.delay),
        }
    }

    pub fn forget(&self, key: &Key) {
        self.records.lock().remove(key);
    }
}

fn pause_after(result: &ReconcileResult) -> Duration {
    if result.writes == 0 {
        return SHORTEST_PAUSE;
    }
    let pods = u32::try_from(result.pods).unwrap_or(u32::MAX);
    PAUSE_AFTER_WRITES.max(
        PAUSE_PER_POD
            .saturating_mul(pods)
            .min(LONGEST_PAUSE_FOR_PODS),
    )
}
