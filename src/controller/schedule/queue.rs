//! The clusters that wait for a reconcile, in an order in which no tenant can hold up another.
//!
//! Each priority has its own places, so a new node never waits for other work. Within a priority, namespaces
//! take turns.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use crate::cache::{Key, Priority};

/// How many reconciles of one priority run at once. More would only queue at the API server, ahead of
/// admission's reads.
const PLACES: usize = 4;

/// How long all places may be held without a change. Their reconciles are then waiting for something such as a
/// policy webhook, and go on without a place. The age of each would not do: a busy API server makes all of
/// them slow, and more of them would make it slower still.
const STALL: Duration = Duration::from_millis(500);

/// How many reconciles of one priority a namespace may have, with or without a place. Each request that hangs
/// takes up a share of the API server.
const MOST_PER_NAMESPACE: usize = 8;

#[derive(Default)]
pub struct Queue {
    new_nodes: Lane,
    others: Lane,
    /// The clusters that need a reconcile, whether they are in a lane or busy.
    wanted: HashMap<Key, Priority>,
    /// The clusters that are being reconciled, or pausing afterwards.
    busy: HashSet<Key>,
}

#[derive(Default)]
struct Lane {
    /// The namespaces that have waiting clusters, in the order of their turns.
    turns: VecDeque<String>,
    waiting: HashMap<String, VecDeque<String>>,
    /// The reconciles in progress that have a place.
    placed: Vec<Key>,
    /// Those that have lost it.
    stalled: Vec<Key>,
    last_start: Option<Instant>,
}

impl Queue {
    pub fn push(&mut self, key: Key, priority: Priority) {
        if self.wanted.get(&key) >= Some(&priority) {
            return;
        }
        if !self.busy.contains(&key) {
            if self.wanted.contains_key(&key) {
                self.others.remove(&key);
            }
            self.lane(priority).push(key.clone());
        }
        self.wanted.insert(key, priority);
    }

    /// The next cluster to reconcile, if any may start now. It stays busy until [`Self::release`].
    pub fn pop(&mut self, now: Instant) -> Option<(Key, Priority)> {
        let key = self.new_nodes.pop(now).or_else(|| self.others.pop(now))?;
        self.busy.insert(key.clone());
        self.wanted.remove_entry(&key)
    }

    /// Records that a cluster's reconcile has ended.
    pub fn finish(&mut self, key: &Key) {
        for lane in [&mut self.new_nodes, &mut self.others] {
            lane.placed.retain(|other| other != key);
            lane.stalled.retain(|other| other != key);
        }
    }

    /// Records that a cluster's pause has ended.
    pub fn release(&mut self, key: Key) {
        self.busy.remove(&key);
        if let Some(&priority) = self.wanted.get(&key) {
            self.lane(priority).push(key);
        }
    }

    /// When the next place becomes free, if no reconcile ends before.
    pub fn next_free_place(&self, now: Instant) -> Option<Instant> {
        let ends = [&self.new_nodes, &self.others].map(Lane::full_until);
        ends.into_iter().flatten().filter(|&end| end > now).min()
    }

    fn lane(&mut self, priority: Priority) -> &mut Lane {
        match priority {
            Priority::NewNode => &mut self.new_nodes,
            Priority::Normal => &mut self.others,
        }
    }
}

impl Lane {
    fn push(&mut self, Key { namespace, name }: Key) {
        if !self.waiting.contains_key(&namespace) {
            self.turns.push_back(namespace.clone());
        }
        self.waiting.entry(namespace).or_default().push_back(name);
    }

    fn remove(&mut self, key: &Key) {
        let Some(names) = self.waiting.get_mut(&key.namespace) else {
            return;
        };
        names.retain(|name| *name != key.name);
        if names.is_empty() {
            self.waiting.remove(&key.namespace);
            self.turns.retain(|namespace| *namespace != key.namespace);
        }
    }

    /// When the places are freed, if all are taken.
    fn full_until(&self) -> Option<Instant> {
        let last_start = self.last_start.filter(|_| self.placed.len() >= PLACES)?;
        Some(last_start + STALL)
    }

    fn pop(&mut self, now: Instant) -> Option<Key> {
        if let Some(end) = self.full_until() {
            if now < end {
                return None;
            }
            self.stalled.append(&mut self.placed);
        }
        let has_room = |namespace: &String| {
            let running = self.placed.iter().chain(&self.stalled);
            running.filter(|key| key.namespace == *namespace).count() < MOST_PER_NAMESPACE
        };
        let turn = self.turns.iter().position(has_room)?;
        let namespace = self.turns.remove(turn)?;
        let names = self.waiting.get_mut(&namespace)?;
        let name = names.pop_front()?;
        if names.is_empty() {
            self.waiting.remove(&namespace);
        } else {
            self.turns.push_back(namespace.clone());
        }
        let key = Key { namespace, name };
        self.placed.push(key.clone());
        self.last_start = Some(now);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(queue: &mut Queue, namespace: &str, count: usize, priority: Priority) {
        for number in 0..count {
            queue.push(Key::new(namespace, &number.to_string()), priority);
        }
    }

    /// The clusters that start at this time, as in `a/0 b/0`.
    fn started(queue: &mut Queue, now: Instant) -> String {
        let keys = std::iter::from_fn(|| queue.pop(now));
        Vec::from_iter(keys.map(|(key, _)| format!("{}/{}", key.namespace, key.name))).join(" ")
    }

    #[test]
    fn namespaces_take_turns_and_a_new_node_waits_for_no_other_work() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        fill(&mut queue, "a", 150, Priority::Normal);
        fill(&mut queue, "b", 1, Priority::Normal);
        assert_eq!(started(&mut queue, now), "a/0 b/0 a/1 a/2");

        queue.push(Key::new("a", "149"), Priority::NewNode);
        queue.push(Key::new("a", "3"), Priority::NewNode);
        assert_eq!(started(&mut queue, now), "a/149 a/3");
        queue.finish(&Key::new("b", "0"));
        assert_eq!(started(&mut queue, now), "a/4");
    }

    #[test]
    fn slow_reconciles_lose_their_places_and_hold_up_only_their_own_namespace() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        fill(&mut queue, "slow", 20, Priority::NewNode);
        assert_eq!(started(&mut queue, now), "slow/0 slow/1 slow/2 slow/3");
        assert_eq!(queue.next_free_place(now), Some(now + STALL));
        assert_eq!(
            started(&mut queue, now + STALL),
            "slow/4 slow/5 slow/6 slow/7"
        );
        fill(&mut queue, "other", 1, Priority::NewNode);
        assert_eq!(started(&mut queue, now + 2 * STALL), "other/0");
    }

    #[test]
    fn reconciles_that_are_all_slow_but_keep_ending_get_no_more_places() {
        let (mut queue, start) = (Queue::default(), Instant::now());
        for namespace in 0..20 {
            fill(&mut queue, &namespace.to_string(), 1, Priority::Normal);
        }
        assert_eq!(started(&mut queue, start), "0/0 1/0 2/0 3/0");
        for step in 1..10 {
            queue.finish(&Key::new(&(step - 1).to_string(), "0"));
            let now = start + step * STALL / 2;
            assert_eq!(started(&mut queue, now), format!("{}/0", step + 3));
        }
    }

    #[test]
    fn the_changes_to_a_busy_cluster_become_one_reconcile_after_its_pause() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        let key = Key::new("a", "0");
        fill(&mut queue, "a", 1, Priority::Normal);
        assert_eq!(started(&mut queue, now), "a/0");
        for priority in [Priority::Normal, Priority::NewNode, Priority::Normal] {
            queue.push(key.clone(), priority);
        }
        queue.finish(&key);
        assert_eq!(queue.pop(now), None);
        queue.release(key.clone());
        assert_eq!(queue.pop(now), Some((key.clone(), Priority::NewNode)));
        queue.finish(&key);
        queue.release(key);
        assert_eq!(queue.pop(now), None);
    }
}
