//! Sets of port numbers. Ray's ranges run to thousands of ports, so they are kept as runs.

use std::borrow::Borrow;
use std::fmt;
use std::iter::Sum;
use std::ops::RangeInclusive;

use get_size2::GetSize;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, GetSize)]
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

    /// The ports in both sets. It iterates over the smaller set, so comparing one node's few ports
    /// with a whole cluster's is cheap.
    pub fn intersection(&self, other: &Self) -> Self {
        let (few, many) = if self.runs.len() <= other.runs.len() {
            (self, other)
        } else {
            (other, self)
        };
        few.runs().flat_map(|run| many.runs_within(run)).collect()
    }

    pub fn intersects(&self, other: &Self) -> bool {
        !self.intersection(other).is_empty()
    }

    pub fn without(&self, other: &Self) -> Self {
        self.runs().flat_map(|run| other.gaps(run)).collect()
    }

    /// The runs within `bounds` that hold none of these ports, lowest first.
    pub fn gaps(
        &self,
        bounds: RangeInclusive<u16>,
    ) -> impl DoubleEndedIterator<Item = RangeInclusive<u16>> {
        let runs = self.touching(&bounds);
        let gap_before = move |index: usize| {
            let first = match index.checked_sub(1).and_then(|previous| runs.get(previous)) {
                Some(&(_, last)) => last.checked_add(1)?,
                None => *bounds.start(),
            };
            let last = match runs.get(index) {
                Some(&(first, _)) => first.checked_sub(1)?,
                None => *bounds.end(),
            };
            (first <= last).then_some(first..=last)
        };
        (0..=runs.len()).filter_map(gap_before)
    }

    fn runs_within(
        &self,
        bounds: RangeInclusive<u16>,
    ) -> impl Iterator<Item = RangeInclusive<u16>> {
        let runs = self.touching(&bounds).iter();
        runs.map(move |&(first, last)| first.max(*bounds.start())..=last.min(*bounds.end()))
    }

    /// The runs that have a port within `bounds`, found by binary search.
    fn touching(&self, bounds: &RangeInclusive<u16>) -> &[(u16, u16)] {
        let from = self.runs.partition_point(|(_, last)| last < bounds.start());
        let to = self
            .runs
            .partition_point(|(first, _)| first <= bounds.end());
        self.runs.get(from..to).unwrap_or_default()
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
        // A union of many sets may be far smaller than they are together, and may be kept for long.
        self.runs.shrink_to(2 * self.runs.len() + 16);
    }
}

impl FromIterator<RangeInclusive<u16>> for PortSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u16>>>(ranges: I) -> Self {
        let ranges = ranges.into_iter().filter(|range| !range.is_empty());
        let mut set = Self {
            runs: ranges.map(RangeInclusive::into_inner).collect(),
        };
        set.merge_runs();
        set
    }
}

/// The union of many sets, with one sort for them all.
impl<Set: Borrow<Self>> Sum<Set> for PortSet {
    fn sum<I: Iterator<Item = Set>>(sets: I) -> Self {
        let mut union = Self::default();
        for set in sets {
            union.runs.extend(&set.borrow().runs);
        }
        union.merge_runs();
        union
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

/// Formats the set as in `6380, 10002-10011`.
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
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn runs_merge_and_gaps_lie_between_them() {
        let set: PortSet = [7..=9, 0..=0, 3..=6, 8..=8, 65535..=65535]
            .into_iter()
            .collect();
        assert_eq!(set.to_string(), "0, 3-9, 65535");
        assert_eq!(set.len(), 9);
        assert!(set.contains(9) && !set.contains(10));
        assert_eq!(set.gaps(0..=65535).collect::<Vec<_>>(), [1..=2, 10..=65534]);
        assert_eq!(set.gaps(5..=12).collect::<Vec<_>>(), [10..=12]);
    }

    proptest::proptest! {
        #[test]
        fn every_operation_agrees_with_a_plain_set(one in ports(), other in ports(), first in 0..40u16, last in 0..40u16) {
            let set = |ports: &BTreeSet<u16>| ports.iter().copied().collect::<PortSet>();
            assert_eq!(set(&one).intersection(&set(&other)), set(&(&one & &other)));
            assert_eq!(set(&one).without(&set(&other)), set(&(&one - &other)));
            assert_eq!([set(&one), set(&other)].iter().sum::<PortSet>(), set(&(&one | &other)));
            let free: PortSet = (first..=last).filter(|port| !one.contains(port)).collect();
            assert!(set(&one).gaps(first..=last).eq(free.runs()));
        }
    }

    fn ports() -> impl proptest::strategy::Strategy<Value = BTreeSet<u16>> {
        proptest::collection::btree_set(0..40u16, 0..30)
    }
}
