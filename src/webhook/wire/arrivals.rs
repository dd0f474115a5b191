//! Holds the bodies that are still arriving, within a limit on the memory that they really take.
//!
//! At the limit, the oldest body is dropped to make room. If new bytes waited for room instead, stalled callers
//! would delay everybody, and partly read bodies could wait for each other.

use std::collections::BTreeMap;

use parking_lot::Mutex;

/// The limit for all bodies together. A body is dropped only if this much is held for it and for later ones.
const ARRIVING_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Arrivals(Mutex<Bodies>);

#[derive(Default)]
struct Bodies {
    /// The bytes of each body, by the order in which the requests came.
    by_number: BTreeMap<u64, Vec<u8>>,
    next_number: u64,
    /// The capacity of all bodies, which is less than twice their length.
    total_bytes: usize,
}

/// One request's body among the [`Arrivals`]. Dropping it frees the body.
pub struct Arrival<'a> {
    arrivals: &'a Arrivals,
    number: u64,
}

impl Arrivals {
    pub fn begin(&self) -> Arrival<'_> {
        let mut bodies = self.0.lock();
        let number = bodies.next_number;
        bodies.next_number += 1;
        bodies.by_number.insert(number, Vec::new());
        Arrival {
            arrivals: self,
            number,
        }
    }
}

impl Arrival<'_> {
    /// Adds a chunk, and returns the body's length so far. Returns `None` if the body has been dropped.
    pub fn append(&self, chunk: &[u8]) -> Option<usize> {
        let mut bodies = self.arrivals.0.lock();
        let bytes = bodies.by_number.get_mut(&self.number)?;
        let (length, capacity_before) = (bytes.len() + chunk.len(), bytes.capacity());
        // The allocator keeps freed memory for each size of block, so bodies use only a few sizes.
        bytes.reserve_exact(length.next_power_of_two() - bytes.len());
        bytes.extend_from_slice(chunk);
        let growth = bytes.capacity() - capacity_before;
        bodies.total_bytes += growth;
        while bodies.total_bytes > ARRIVING_BYTES
            && let Some((_, oldest)) = bodies.by_number.pop_first()
        {
            bodies.total_bytes -= oldest.capacity();
        }
        bodies.by_number.get(&self.number).map(Vec::len)
    }

    /// Takes the bytes out of the arrivals. Returns `None` if the body has been dropped.
    pub fn take(&self) -> Option<Vec<u8>> {
        let mut bodies = self.arrivals.0.lock();
        let bytes = bodies.by_number.remove(&self.number)?;
        bodies.total_bytes -= bytes.capacity();
        Some(bytes)
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUARTER: usize = ARRIVING_BYTES / 4;

    #[test]
    fn the_oldest_bodies_make_room_for_a_new_one() {
        let arrivals = Arrivals::default();
        let stalled = [(); 4].map(|()| arrivals.begin());
        for body in stalled.iter().rev() {
            assert_eq!(body.append(&vec![0; QUARTER]), Some(QUARTER));
        }
        let new = arrivals.begin();
        assert_eq!(new.append(b"ab"), Some(2));
        assert_eq!(new.append(&vec![0; QUARTER]), Some(QUARTER + 2));

        assert_eq!(stalled[0].append(b"a"), None);
        let lengths = stalled.map(|body| body.take().as_ref().map(Vec::len));
        assert_eq!(lengths, [None, None, Some(QUARTER), Some(QUARTER)]);
        assert!(new.take().unwrap().starts_with(b"ab"));
    }

    #[test]
    fn a_body_that_was_taken_or_given_up_leaves_its_room() {
        let arrivals = Arrivals::default();
        let oldest = arrivals.begin();
        oldest.append(b"a");
        for _ in 0..5 {
            let (taken, given_up) = (arrivals.begin(), arrivals.begin());
            taken.append(&vec![0; QUARTER]);
            given_up.append(&vec![0; QUARTER]);
            assert!(taken.take().is_some());
        }
        assert_eq!(oldest.take().unwrap(), b"a");
    }
}
