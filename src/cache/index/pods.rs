//! The Ray Pods of one cluster, indexed for admission.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use crate::mesh::snapshot::RayPod;
use crate::model::ray::NodeKind;

/// The Pods that have one cluster name.
#[derive(Clone, Debug, Default)]
pub struct PodIndex {
    heads: BTreeMap<Arc<str>, Arc<RayPod>>,
    workers: BTreeMap<Arc<str>, Arc<RayPod>>,
    /// How many Pods have each host name.
    hostnames: BTreeMap<Arc<str>, usize>,
}

impl PodIndex {
    /// Saves memory by making a Pod share the setup of an indexed Pod, if the two are equal. KubeRay starts a
    /// Pod's name with its group's, so only the adjacent names are compared.
    pub fn share_setup(&self, pod: &mut RayPod) {
        let name = &*pod.name;
        let before = self
            .workers
            .range::<str, _>((Unbounded, Excluded(name)))
            .next_back();
        let after = self
            .workers
            .range::<str, _>((Included(name), Unbounded))
            .next();
        if let Some((_, other)) = before
            .into_iter()
            .chain(after)
            .find(|(_, other)| other.setup == pod.setup)
        {
            pod.setup = Arc::clone(&other.setup);
        }
    }

    pub fn insert(&mut self, pod: Arc<RayPod>) {
        self.remove(&pod.name);
        if let Some(hostname) = &pod.hostname {
            *self.hostnames.entry(hostname.clone()).or_default() += 1;
        }
        let by_name = if pod.setup.kind == NodeKind::Head {
            &mut self.heads
        } else {
            &mut self.workers
        };
        by_name.insert(pod.name.clone(), pod);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(pod) = self
            .heads
            .remove(name)
            .or_else(|| self.workers.remove(name))
        else {
            return;
        };
        if let Some(hostname) = &pod.hostname {
            decrement(&mut self.hostnames, hostname);
        }
    }

    /// All the Pods, with the heads first.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<RayPod>> {
        self.heads.values().chain(self.workers.values())
    }

    pub fn len(&self) -> usize {
        self.heads.len() + self.workers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether any Pod has this name, a terminating or finished one included.
    pub fn holds(&self, hostname: &str) -> bool {
        self.hostnames.contains_key(hostname)
    }
}

fn decrement<K: Ord>(counts: &mut BTreeMap<K, usize>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => {
            counts.remove(key);
        }
    }
}
