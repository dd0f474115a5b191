//! The Ray Pods of one cluster, indexed for admission.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plan::{PodSummary, RayPod};
use crate::ray::NodeKind;

/// The members under one cluster name, indexed so that admission need not scan them.
#[derive(Debug, Default)]
pub struct PodIndex {
    heads: BTreeMap<String, Arc<RayPod>>,
    workers: BTreeMap<String, Arc<RayPod>>,
    /// How many members hold each host name.
    hostnames: BTreeMap<String, usize>,
    holding_a_level: usize,
}

impl PodIndex {
    pub fn insert(&mut self, pod: Arc<RayPod>) {
        self.remove(&pod.name);
        if let Some(hostname) = &pod.hostname {
            *self.hostnames.entry(hostname.clone()).or_default() += 1;
        }
        self.holding_a_level += usize::from(pod.holds_a_level());
        let by_name = if pod.kind == NodeKind::Head { &mut self.heads } else { &mut self.workers };
        by_name.insert(pod.name.clone(), pod);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(pod) = self.heads.remove(name).or_else(|| self.workers.remove(name)) else { return };
        self.holding_a_level -= usize::from(pod.holds_a_level());
        let Some(hostname) = &pod.hostname else { return };
        match self.hostnames.get_mut(hostname) {
            Some(holders) if *holders > 1 => *holders -= 1,
            _ => _ = self.hostnames.remove(hostname),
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

    /// Terminating Pods don't count, or a cluster whose Pods are all replaced could never change level.
    pub fn pod_summary(&self, cluster_uid: &str) -> PodSummary {
        let counts = |pod: &&Arc<RayPod>| pod.is_living() && pod.belongs_to(cluster_uid);
        let held_level = || self.pods().filter(counts).find_map(|pod| pod.level);
        PodSummary {
            held_level: (self.holding_a_level > 0).then(held_level).flatten(),
            has_unadmitted_head: self.heads.values().filter(counts).any(|head| head.level.is_none()),
        }
    }
}
