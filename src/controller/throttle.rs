//! How often one cluster may be written to.
//!
//! A scale-up changes the facts with every Pod. The first change is acted on at once, and those
//! that follow are gathered. kube-runtime's debounce would put off the first one, perhaps for ever.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::reconcile::PassResult;
use crate::index::Key;
use crate::plan::MAX_PEERS;

/// Also gives the cache time to show a write before it is compared again.
const REST_PER_WRITE: Duration = Duration::from_millis(600);

/// Each edit of the EnvoyFilter has etcd store, and istiod push, a chain for every Pod. This comes to
/// 4 s for the largest cluster, well inside the 17 s that Ray gives a node.
const REST_PER_POD: Duration = Duration::from_millis(2);

/// A pass reads every Pod of the cluster, so even one that writes nothing is not free.
const SHORTEST_REST: Duration = Duration::from_millis(100);

/// One call may come too early, before the API server has the address of a replica that is back.
const BETWEEN_WAKES: Duration = Duration::from_secs(5);

const LONGEST_RETRY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Throttle {
    records: Mutex<HashMap<Key, Record>>,
    woken: Mutex<HashMap<Key, Instant>>,
}

struct Record {
    rests_until: Instant,
    failures_in_a_row: u32,
}

impl Throttle {
    pub fn wait(&self, key: &Key) -> Option<Duration> {
        self.records.lock().get(key)?.rests_until.checked_duration_since(Instant::now())
    }

    pub fn failed_last_time(&self, key: &Key) -> bool {
        self.records.lock().get(key).is_some_and(|record| record.failures_in_a_row > 0)
    }

    pub fn may_wake(&self, key: &Key) -> bool {
        let mut woken = self.woken.lock();
        woken.retain(|_, when| when.elapsed() < BETWEEN_WAKES);
        !woken.contains_key(key) && woken.insert(key.clone(), Instant::now()).is_none()
    }

    /// Returns when to try again, if the pass left anything undone.
    pub fn note(&self, key: &Key, outcome: &PassResult) -> Option<Duration> {
        let pods = u32::try_from(outcome.pods.min(MAX_PEERS)).ok().filter(|_| outcome.writes > 0);
        let rest = SHORTEST_REST.max(REST_PER_WRITE * outcome.writes).max(REST_PER_POD * pods.unwrap_or(0));
        let mut records = self.records.lock();
        let before = records.get(key).map_or(0, |record| record.failures_in_a_row);
        let failures_in_a_row = if outcome.failed { before.saturating_add(1) } else { 0 };
        records.insert(key.clone(), Record { rests_until: Instant::now() + rest, failures_in_a_row });
        let retry =
            outcome.failed.then(|| LONGEST_RETRY.min(rest.saturating_mul(2_u32.saturating_pow(before))));
        retry.into_iter().chain(outcome.is_waiting.then_some(BETWEEN_WAKES)).min()
    }

    pub fn forget(&self, key: &Key) {
        self.records.lock().remove(key);
    }
}
