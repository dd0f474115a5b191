//! How far the cache may be behind the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use super::index::Kind;

/// How long a watch may fail before its kind counts as stale. A watch that is only waiting to retry recovers
/// sooner than this.
pub const GRACE: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct Freshness {
    /// Since when each kind's watch has been failing or listing.
    broken_since: BTreeMap<Kind, Instant>,
    /// Since when the API server has not answered. In such an outage the watches hang without an error.
    silent_since: Option<Instant>,
    /// When the API server's last outage ended.
    back_since: Option<Instant>,
    /// The stale kinds that the clusters' statuses report.
    pub announced: StaleKinds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StaleKinds(BTreeSet<Kind>);

impl Freshness {
    pub fn set_broken(&mut self, kind: Kind, is_broken: bool, now: Instant) {
        if is_broken {
            self.broken_since.entry(kind).or_insert(now);
        } else {
            self.broken_since.remove(&kind);
        }
    }

    pub fn record_answer(&mut self, now: Instant) {
        if self.silent_since.take().is_some() {
            self.back_since = Some(now);
        }
    }

    pub fn record_silence(&mut self, asked: Instant) {
        self.silent_since.get_or_insert(asked);
    }

    /// For how long the cache may have been missing changes to this kind.
    pub fn lag(&self, kind: Kind, now: Instant) -> Duration {
        let since = self
            .broken_since
            .get(&kind)
            .copied()
            .into_iter()
            .chain(self.silent_since)
            .min();
        since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since))
    }

    pub fn stale(&self, now: Instant) -> StaleKinds {
        StaleKinds(
            Kind::ALL
                .into_iter()
                .filter(|&kind| self.lag(kind, now) > GRACE)
                .collect(),
        )
    }

    /// The kinds that have been stale while the API server was reachable. After an outage the watches need a
    /// few seconds to reconnect, and counting those would briefly make every cluster unready.
    pub fn stale_while_reachable(&self, now: Instant) -> StaleKinds {
        let is_reachable =
            self.silent_since.is_none() && self.back_since.is_none_or(|since| now - since > GRACE);
        let StaleKinds(mut kinds) = self.stale(now);
        kinds.retain(|&kind| is_reachable || self.announced.contains(kind));
        StaleKinds(kinds)
    }
}

impl StaleKinds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, kind: Kind) -> bool {
        self.0.contains(&kind)
    }
}

/// Formats the kinds by their resource names in RBAC, as in `pods, services`.
impl fmt::Display for StaleKinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plurals: BTreeSet<String> = self.0.iter().map(|kind| kind.resource().plural).collect();
        f.write_str(&Vec::from_iter(plurals).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_is_stale_once_it_has_failed_for_longer_than_the_grace() {
        let (start, mut freshness) = (Instant::now(), Freshness::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        for seconds in [0, 8, 16] {
            freshness.set_broken(Kind::Pod, true, at(seconds));
        }
        assert!(freshness.stale(at(20)).is_empty());
        assert_eq!(freshness.stale_while_reachable(at(21)).to_string(), "pods");
        freshness.set_broken(Kind::Pod, false, at(22));
        assert_eq!(freshness.lag(Kind::Pod, at(23)), Duration::ZERO);
    }

    #[test]
    fn an_outage_of_the_api_server_is_stale_and_changes_no_status() {
        let (start, mut freshness) = (Instant::now(), Freshness::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        freshness.record_silence(at(0));
        freshness.set_broken(Kind::Pod, true, at(1));
        assert!(freshness.stale(at(60)).contains(Kind::Service));
        assert!(freshness.stale_while_reachable(at(60)).is_empty());

        freshness.record_answer(at(60));
        assert_eq!(freshness.stale(at(65)).to_string(), "pods");
        assert!(freshness.stale_while_reachable(at(65)).is_empty());
        assert_eq!(freshness.stale_while_reachable(at(81)).to_string(), "pods");
    }
}
