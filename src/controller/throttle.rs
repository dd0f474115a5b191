//! How often one cluster may be written to.
//!
//! A scale-up changes the facts with every Pod. The first change is acted on at once, and those
//! that follow are gathered. kube-runtime's debounce would put off the first one, perhaps for ever.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::pass::PassResult;
use crate::backoff::Backoff;
use crate::index::Key;
use crate::plan::MAX_PEERS;

/// The pause after a pass, for each write. It also lets the cache show a write before the next comparison.
const PAUSE_PER_WRITE: Duration = Duration::from_millis(600);

/// The pause after a pass that wrote, for each Pod. Each edit of the EnvoyFilter has etcd store, and
/// istiod push, a chain for every Pod. This comes to 4 s for the largest cluster, well inside the 17 s
/// that Ray gives a node.
const PAUSE_PER_POD: Duration = Duration::from_millis(2);

/// The pause after a pass that wrote nothing. It still read every Pod of the cluster.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// How often KubeRay is woken while it waits. Once is not enough, since the API server may not yet have
/// the address of a replica that is back.
const BETWEEN_WAKES: Duration = Duration::from_secs(5);

const FIRST_RETRY: Duration = PAUSE_PER_WRITE;
const LONGEST_RETRY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Throttle {
    records: Mutex<HashMap<Key, Record>>,
}

struct Record {
    paused_until: Option<Instant>,
    last_wake: Option<Instant>,
    backoff: Backoff,
}

impl Default for Record {
    fn default() -> Self {
        Self { paused_until: None, last_wake: None, backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY) }
    }
}

impl Throttle {
    /// How long the next pass still has to wait.
    pub fn wait(&self, key: &Key) -> Option<Duration> {
        self.records.lock().get(key)?.paused_until?.checked_duration_since(Instant::now())
    }

    pub fn is_failing(&self, key: &Key) -> bool {
        self.records.lock().get(key).is_some_and(|record| record.backoff.is_failing())
    }

    /// Whether KubeRay may be woken now. If so, the caller is taken to do it.
    pub fn may_wake(&self, key: &Key) -> bool {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        let is_due = record.last_wake.is_none_or(|last| last.elapsed() >= BETWEEN_WAKES);
        if is_due {
            record.last_wake = Some(Instant::now());
        }
        is_due
    }

    /// Records a pass, and returns when to try again if it left anything undone.
    pub fn record(&self, key: &Key, result: &PassResult) -> Option<Duration> {
        let mut records = self.records.lock();
        let record = records.entry(key.clone()).or_default();
        record.paused_until = Some(Instant::now() + pause_after(result));
        let wake = result.is_waiting.then_some(BETWEEN_WAKES);
        let Some(failure) = &result.failure else {
            record.backoff.record_success();
            return wake;
        };
        let retry = record.backoff.record_failure();
        if retry.should_log {
            tracing::warn!(key.namespace, cluster = key.name, %failure, "a write keeps failing; retrying");
        }
        Some(wake.map_or(retry.delay, |wake| wake.min(retry.delay)))
    }

    pub fn forget(&self, key: &Key) {
        self.records.lock().remove(key);
    }
}

fn pause_after(result: &PassResult) -> Duration {
    if result.writes == 0 {
        return SHORTEST_PAUSE;
    }
    let pods = u32::try_from(result.pods.min(MAX_PEERS)).unwrap_or(u32::MAX);
    (PAUSE_PER_WRITE * result.writes).max(PAUSE_PER_POD * pods)
}
