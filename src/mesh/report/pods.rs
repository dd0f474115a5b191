//! Some of a cluster's Pods, as a finding names them.

use std::fmt;

use crate::mesh::snapshot::{RayPod, Snapshot};
use crate::model::kuberay::{RayCluster, labels};
use crate::model::ray::NodeKind;

/// The path of a finding that is about the running cluster rather than one of its fields.
pub const WHOLE_CLUSTER: &str = "spec";

/// A non-empty set of Pods that share one finding, however many there are.
pub struct Pods<'a> {
    pub first: &'a RayPod,
    all: Vec<&'a RayPod>,
}

impl<'a> Pods<'a> {
    const NAMED: usize = 5;

    /// The living Pods that pass the test. `None` if none does.
    pub fn living(snapshot: &'a Snapshot, mut test: impl FnMut(&RayPod) -> bool) -> Option<Self> {
        let all: Vec<&RayPod> = snapshot.living().filter(|pod| test(pod)).collect();
        Some(Self {
            first: all.first()?,
            all,
        })
    }

    fn names(&self) -> Vec<&str> {
        self.all
            .iter()
            .take(Self::NAMED)
            .map(|pod| &*pod.name)
            .collect()
    }

    /// The `kubectl` command that makes KubeRay replace these Pods. Workers cannot outlive their
    /// head, so if the head is among them, it deletes all of the cluster's Pods.
    pub fn delete_command(&self, cluster: &RayCluster) -> String {
        if self.all.len() > Self::NAMED
            || self.all.iter().any(|pod| pod.setup.kind == NodeKind::Head)
        {
            return restart_command(cluster);
        }
        format!(
            "kubectl -n {} delete pods {}",
            cluster.meta.namespace,
            self.names().join(" ")
        )
    }
}

impl fmt::Display for Pods<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pods {}", self.names().join(", "))?;
        match self.all.len().saturating_sub(Self::NAMED) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

pub fn restart_command(cluster: &RayCluster) -> String {
    let meta = &cluster.meta;
    format!(
        "kubectl -n {} delete pods -l {}={}",
        meta.namespace,
        labels::CLUSTER,
        meta.name
    )
}
