//! Places a node's worker port range among the free ports.

use std::ops::RangeInclusive;

use crate::model::k8s::PortSet;
use crate::model::ray::WorkerPorts;

/// The highest worker port, which lies just below the ports of Ray Client's servers.
const LAST_WORKER: u16 = 22999;

/// The first port of a worker range that the EnvoyFilter carries. It is above Istio's ports, and
/// therefore above the worker ports that any cluster in the namespace lists, whose listeners would
/// capture the calls.
pub(super) const FIRST_UNLISTED_WORKER: u16 = 15091;

/// The size of the smallest worker range. Ray requires a range's maximum to be above its minimum.
pub(super) const FEWEST_WORKERS: usize = 2;

/// The ports that one node may not use. The cluster's set is borrowed rather than copied, because
/// it can hold tens of thousands of ports.
pub struct Taken<'a> {
    pub in_cluster: &'a PortSet,
    pub on_node: PortSet,
}

impl<'a> Taken<'a> {
    pub fn new(in_cluster: &'a PortSet) -> Self {
        Self {
            in_cluster,
            on_node: PortSet::default(),
        }
    }

    pub fn contains(&self, port: u16) -> bool {
        self.in_cluster.contains(port) || self.on_node.contains(port)
    }

    pub fn gaps(
        &self,
        bounds: RangeInclusive<u16>,
    ) -> impl DoubleEndedIterator<Item = RangeInclusive<u16>> {
        self.in_cluster
            .gaps(bounds)
            .flat_map(|gap| self.on_node.gaps(gap))
    }

    /// The first free range of `count` ports at or above `first`, or else the widest free range
    /// there that is within Ray's default range.
    pub fn place_workers(&self, first: u16, count: Option<usize>) -> Option<RangeInclusive<u16>> {
        let fitting = count.and_then(|count| {
            self.gaps(first..=LAST_WORKER)
                .find(|gap| gap.len() >= count)
        });
        let widest = || {
            self.gaps(first..=*WorkerPorts::DEFAULT.end())
                .max_by_key(ExactSizeIterator::len)
        };
        let gap = fitting.or_else(widest)?;
        if gap.len() < FEWEST_WORKERS {
            return None;
        }
        Some(start_of(&gap, count))
    }
}

/// The first `count` ports of a range, or all of them.
pub(super) fn start_of(range: &RangeInclusive<u16>, count: Option<usize>) -> RangeInclusive<u16> {
    *range.start()..=range.start().saturating_add(span(count)).min(*range.end())
}

/// The distance from the first port of a range to its last.
pub fn span(count: Option<usize>) -> u16 {
    count
        .and_then(|count| u16::try_from(count.saturating_sub(1)).ok())
        .unwrap_or(u16::MAX)
}
