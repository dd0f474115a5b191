//! Rate-limits the reconciles of one cluster.
//!
//! A scale-up changes the snapshot with every Pod. The first change is reconciled at once, and later ones are
//! batched.

use std::time::{Duration, Instant};

use crate::cache::Backoff;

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

/// What the schedule needs to know of a reconcile.
#[derive(Default)]
pub struct Outcome {
    pub writes: usize,
    pub pods: usize,
    /// The first write that failed.
    pub failure: Option<String>,
    /// Whether KubeRay has yet to notice that the webhook is back.
    pub is_waiting: bool,
    /// Whether writes were left out, because the Lease may be another replica's.
    pub is_interrupted: bool,
    /// When to look again at an object that somebody else changes, if there is one.
    pub next_dispute: Option<Instant>,
}

#[derive(Default)]
pub struct Next {
    /// How long the cluster is not reconciled, whatever changes.
    pub pause: Duration,
    /// When it is reconciled even if nothing changes.
    pub retry: Option<Instant>,
}

pub struct Throttle {
    backoff: Backoff,
    next_wake: Option<Instant>,
    wakes: Backoff,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
            next_wake: None,
            wakes: Backoff::new(FIRST_WAKE_PAUSE, LONGEST_WAKE_PAUSE),
        }
    }
}

impl Throttle {
    pub fn is_failing(&self) -> bool {
        self.backoff.is_failing()
    }

    /// Whether KubeRay may be woken now. If so, the caller must wake it, and the next wake is scheduled.
    pub fn may_wake(&mut self, now: Instant) -> bool {
        let is_due = self.next_wake.is_none_or(|next| now >= next);
        if is_due {
            self.next_wake = Some(now + self.wakes.record_failure().delay);
        }
        is_due
    }

    pub fn record(&mut self, outcome: &Outcome, now: Instant) -> Next {
        let pause = pause_after(outcome);
        if outcome.is_interrupted {
            let retry = Some(now + BETWEEN_LEASE_READS);
            return Next { pause, retry };
        }
        if !outcome.is_waiting {
            self.next_wake = None;
            self.wakes.record_success();
        }
        let mut after_failure = None;
        if let Some(failure) = &outcome.failure {
            let retry = self.backoff.record_failure();
            if retry.should_log {
                tracing::warn!(failure, "a write keeps failing; retrying");
            }
            after_failure = Some(now + retry.delay);
        } else {
            self.backoff.record_success();
        }
        let retries = [after_failure, self.next_wake, outcome.next_dispute];
        let retry = retries.into_iter().flatten().min();
        Next { pause, retry }
    }
}

fn pause_after(outcome: &Outcome) -> Duration {
    if outcome.writes == 0 {
        return SHORTEST_PAUSE;
    }
    let pods = u32::try_from(outcome.pods).unwrap_or(u32::MAX);
    PAUSE_AFTER_WRITES.max(
        PAUSE_PER_POD
            .saturating_mul(pods)
            .min(LONGEST_PAUSE_FOR_PODS),
    )
}
