//! Sets of port numbers. Ray's ranges run to thousands of ports, so they are kept as runs.

use std::fmt;
use std::ops::RangeInclusive;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortSet {
    /// First and last port of each run: sorted, and neither overlapping nor touching.
    runs: Vec<(u16, u16)>,
}

impl PortSet {
    /// The range from which Linux gives a port to a server that binds port 0.
    pub fn ephemeral() -> Self {
        (32768..=60999).into()
    }

    pub fn all() -> Self {
        (1..=u16::MAX).into()
    }

    pub fn runs(&self) -> impl Iterator<Item = RangeInclusive<u16>> {
        self.runs.iter().map(|&(first, last)| first..=last)
    }

    pub fn iter(&self) -> impl Iterator<Item = u16> {
        self.runs().flatten()
    }

    pub fn len(&self) -> usize {
        self.runs().map(|run| run.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn contains(&self, port: u16) -> bool {
        let next = self.runs.partition_point(|&(_, last)| last < port);
        self.runs.get(next).is_some_and(|&(first, _)| first <= port)
    }

    pub fn union(&self, other: &Self) -> Self {
        self.runs().chain(other.runs()).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    pub fn without(&self, other: &Self) -> Self {
        self.runs().flat_map(|run| other.gaps(run)).collect()
    }

    /// The runs within `bounds` that hold none of these ports, lowest first.
    pub fn gaps(&self, bounds: RangeInclusive<u16>) -> impl Iterator<Item = RangeInclusive<u16>> {
        let after_each_run = self.runs.iter().map(|&(_, last)| last.checked_add(1));
        let before_each_run = self.runs.iter().map(|&(first, _)| first.checked_sub(1));
        let firsts = [Some(0)].into_iter().chain(after_each_run);
        let lasts = before_each_run.chain([Some(u16::MAX)]);
        firsts
            .zip(lasts)
            .filter_map(move |(first, last)| Some(first?.max(*bounds.start())..=last?.min(*bounds.end())))
            .filter(|gap| !gap.is_empty())
    }

    fn merge_runs(&mut self) {
        self.runs.sort_unstable();
        self.runs.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
    }
}

impl FromIterator<RangeInclusive<u16>> for PortSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u16>>>(ranges: I) -> Self {
        let ranges = ranges.into_iter().filter(|range| !range.is_empty());
        let mut set = Self { runs: ranges.map(RangeInclusive::into_inner).collect() };
        set.merge_runs();
        set
    }
}

impl Extend<u16> for PortSet {
    fn extend<I: IntoIterator<Item = u16>>(&mut self, ports: I) {
        self.runs.extend(ports.into_iter().map(|port| (port, port)));
        self.merge_runs();
    }
}

impl FromIterator<u16> for PortSet {
    fn from_iter<I: IntoIterator<Item = u16>>(ports: I) -> Self {
        ports.into_iter().map(|port| port..=port).collect()
    }
}

impl From<RangeInclusive<u16>> for PortSet {
    fn from(range: RangeInclusive<u16>) -> Self {
        [range].into_iter().collect()
    }
}

/// `6380, 10002-10011`
impl fmt::Display for PortSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, &(first, last)) in self.runs.iter().enumerate() {
            let comma = if index == 0 { "" } else { ", " };
            write!(f, "{comma}{first}")?;
            if last > first {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_merge_and_gaps_lie_between_them() {
        let set: PortSet = [7..=9, 0..=0, 3..=6, 8..=8, 65535..=65535].into_iter().collect();
        assert_eq!(set.to_string(), "0, 3-9, 65535");
        assert_eq!(set.len(), 9);
        assert!(set.contains(9) && !set.contains(10));
        assert_eq!(set.gaps(0..=65535).collect::<Vec<_>>(), [1..=2, 10..=65534]);
        assert_eq!(set.gaps(5..=12).collect::<Vec<_>>(), [10..=12]);
    }
}
