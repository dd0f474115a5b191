//! Tracks the host names that Pods released recently, which may still be in a DNS cache.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::index::Key;

/// Allows for the time that a Pod's deletion takes to reach the DNS server.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct ReleasedHostnames {
    lately: Duration,
    /// Since when the watch on Pods has run without a break.
    unbroken_since: Option<Instant>,
    /// The time, cluster and host name of each release, oldest first.
    recent: VecDeque<(Instant, Key, String)>,
}

impl ReleasedHostnames {
    pub fn new(dns_cache: Duration) -> Self {
        Self {
            lately: dns_cache + MARGIN,
            unbroken_since: None,
            recent: VecDeque::new(),
        }
    }

    pub fn is_following(&self) -> bool {
        self.unbroken_since.is_some()
    }

    pub fn set_following(&mut self, is_following: bool, now: Instant) {
        if is_following {
            self.unbroken_since.get_or_insert(now);
        } else {
            self.unbroken_since = None;
        }
    }

    pub fn record(&mut self, cluster: Key, hostname: String, now: Instant) {
        while self
            .recent
            .pop_front_if(|(when, ..)| now - *when > self.lately)
            .is_some()
        {}
        self.recent.push_back((now, cluster, hostname));
    }

    /// Whether the name may have been released recently. This is also true if the watch was interrupted
    /// recently, since it may have missed a release.
    pub fn may_include(&self, cluster: &Key, hostname: &str, now: Instant) -> bool {
        let mut recent = self
            .recent
            .iter()
            .rev()
            .take_while(|(when, ..)| now - *when <= self.lately);
        self.unbroken_since
            .is_none_or(|since| now - since <= self.lately)
            || recent.any(|(_, of, name)| name == hostname && of == cluster)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_clear_only_after_an_unbroken_quiet_spell() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let (ours, other) = (Key::new("ml", "a"), Key::new("ml", "b"));
        let mut released_hostnames = ReleasedHostnames::new(Duration::from_secs(30));
        released_hostnames.set_following(true, at(0));
        assert!(released_hostnames.may_include(&ours, "head", at(20)));

        released_hostnames.set_following(true, at(50));
        released_hostnames.record(ours.clone(), "cpu-0".to_owned(), at(50));
        assert!(released_hostnames.may_include(&ours, "cpu-0", at(60)));
        assert!(
            !released_hostnames.may_include(&ours, "cpu-1", at(60))
                && !released_hostnames.may_include(&other, "cpu-0", at(60))
        );
        assert!(!released_hostnames.may_include(&ours, "cpu-0", at(90)));

        released_hostnames.set_following(false, at(100));
        released_hostnames.set_following(true, at(101));
        assert!(released_hostnames.may_include(&ours, "cpu-1", at(110)));
    }
}
