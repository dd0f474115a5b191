//! The Ray Pods of one cluster, indexed for admission.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plan::{PodSummary, PodTraits, RayPod};
use crate::ray::NodeKind;

/// The Pods under one cluster name, with counts that spare admission a scan of them.
#[derive(Debug, Default)]
pub struct PodIndex {
    heads: BTreeMap<String, Arc<RayPod>>,
    workers: BTreeMap<String, Arc<RayPod>>,
    /// How many Pods have each host name.
    hostnames: BTreeMap<String, usize>,
    /// How many living Pods have the same traits and the same RayCluster's uid.
    traits: BTreeMap<(PodTraits, String), usize>,
}

impl PodIndex {
    pub fn insert(&mut self, pod: Arc<RayPod>) {
        self.remove(&pod.name);
        if let Some(hostname) = &pod.hostname {
            *self.hostnames.entry(hostname.clone()).or_default() += 1;
        }
        if let Some(traits) = pod.traits() {
            *self.traits.entry((traits, pod.cluster_uid.clone())).or_default() += 1;
        }
        let by_name = if pod.kind == NodeKind::Head { &mut self.heads } else { &mut self.workers };
        by_name.insert(pod.name.clone(), pod);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(pod) = self.heads.remove(name).or_else(|| self.workers.remove(name)) else { return };
        if let Some(hostname) = &pod.hostname {
            decrement(&mut self.hostnames, hostname);
        }
        if let Some(traits) = pod.traits() {
            decrement(&mut self.traits, &(traits, pod.cluster_uid.clone()));
        }
    }

    /// Heads first.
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

    /// Leaves out the Pods of an earlier RayCluster of the same name. A manifest has no uid.
    pub fn summary(&self, cluster_uid: &str) -> PodSummary {
        let own = self.traits.keys().filter(|(_, uid)| cluster_uid.is_empty() || uid == cluster_uid);
        PodSummary::of(&own.map(|&(traits, _)| traits).collect::<Vec<_>>())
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
