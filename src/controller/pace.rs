//! How often one cluster may be written to.
//!
//! A scale-up changes the facts with every Pod. The first change is acted on at once, and those
//! that follow are gathered. kube-runtime's debounce would put off the first one, perhaps for ever.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::reconcile::Outcome;
use crate::cluster::Key;

/// Also gives the cache time to show a write before it is compared again.
const REST_PER_WRITE: Duration = Duration::from_millis(600);

/// A pass reads every Pod of the cluster, so even one that writes nothing is not free.
const SHORTEST_REST: Duration = Duration::from_millis(100);

const LONGEST_RETRY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Pace(Mutex<HashMap<Key, Record>>);

struct Record {
    rests_until: Instant,
    failures_in_a_row: u32,
}

impl Pace {
    pub fn wait(&self, key: &Key) -> Option<Duration> {
        self.0.lock().get(key)?.rests_until.checked_duration_since(Instant::now())
    }

    pub fn failed_last_time(&self, key: &Key) -> bool {
        self.0.lock().get(key).is_some_and(|record| record.failures_in_a_row > 0)
    }

    /// Returns when to try again, if the pass failed.
    pub fn note(&self, key: &Key, outcome: &Outcome) -> Option<Duration> {
        let rest = SHORTEST_REST.max(REST_PER_WRITE * outcome.writes);
        let mut records = self.0.lock();
        let before = records.get(key).map_or(0, |record| record.failures_in_a_row);
        let failures_in_a_row = if outcome.failed { before.saturating_add(1) } else { 0 };
        records.insert(key.clone(), Record { rests_until: Instant::now() + rest, failures_in_a_row });
        outcome.failed.then(|| LONGEST_RETRY.min(rest.saturating_mul(2_u32.saturating_pow(before))))
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }
}
