//! Tracks the host names that Pods released recently, which may still be in a DNS cache.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::index::Key;

/// Allows for the time that a Pod's deletion takes to reach the DNS server.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct ReleasedHostnames {
    lately: Duration,
    /// Whether the watch on Pods works now.
    is_following: bool,
    /// Since when no release has been missed. A watch that resumes from its revision is sent all that
    /// happened meanwhile, so only a new list resets this.
    complete_since: Option<Instant>,
    /// The time, cluster and host name of each release, oldest first.
    recent: VecDeque<(Instant, Key, String)>,
}

impl ReleasedHostnames {
    pub fn new(dns_cache: Duration) -> Self {
        Self {
            lately: dns_cache + MARGIN,
            is_following: false,
            complete_since: None,
            recent: VecDeque::new(),
        }
    }

    pub fn is_following(&self) -> bool {
        self.is_following
    }

    pub fn set_following(&mut self, is_following: bool, now: Instant) {
        self.is_following = is_following;
        if is_following {
            self.complete_since.get_or_insert(now);
        }
    }

    /// Records that the Pods are listed anew, which shows nothing of one that came and went meanwhile.
    pub fn record_gap(&mut self) {
        self.complete_since = None;
    }

    pub fn record(&mut self, cluster: Key, hostname: String, now: Instant) {
        while self
            .recent
            .pop_front_if(|(when, ..)| now - *when > self.lately)
            .is_some()
        {}
        self.recent.push_back((now, cluster, hostname));
    }

    /// Whether the name may have been released recently. This is also true while the watch is broken, and soon
    /// after a gap, since a release may have been missed.
    pub fn may_include(&self, cluster: &Key, hostname: &str, now: Instant) -> bool {
        let mut recent = self
            .recent
            .iter()
            .rev()
            .take_while(|(when, ..)| now - *when <= self.lately);
        let has_recent_gap = self
            .complete_since
            .is_none_or(|since| now - since <= self.lately);
        !self.is_following
            || has_recent_gap
            || recent.any(|(_, of, name)| name == hostname && of == cluster)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_clear_only_after_a_quiet_spell_without_a_gap() {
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
        assert!(released_hostnames.may_include(&ours, "cpu-1", at(100)));
        released_hostnames.set_following(true, at(101));
        assert!(!released_hostnames.may_include(&ours, "cpu-1", at(101)));

        released_hostnames.record_gap();
        released_hostnames.set_following(true, at(110));
        assert!(released_hostnames.may_include(&ours, "cpu-1", at(140)));
        assert!(!released_hostnames.may_include(&ours, "cpu-1", at(150)));
    }
}
