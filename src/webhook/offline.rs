//! Runs the webhook's logic on a manifest instead of a request, so that the CLI and the webhook always agree.

use std::collections::BTreeMap;

use super::mutate::mutate;
use super::state::Webhook;
use super::validate::{
    Examination, ExamineError, examine, examine_workload, read_workload, snapshot_of,
};
use super::wire::{Manifest, ObjectVersion, Request, Subject, Verdict};
use crate::cache::Key;
use crate::mesh::cluster::IncomingPod;
use crate::mesh::snapshot::Snapshot;
use crate::model::k8s::{JsonPatch, Pod};
use crate::model::kuberay::{NodeOf, Workload};

/// The Ray Pods among some manifests.
pub struct PodsByCluster(BTreeMap<Key, Vec<Pod>>);

impl FromIterator<Pod> for PodsByCluster {
    fn from_iter<I: IntoIterator<Item = Pod>>(pods: I) -> Self {
        let mut by_cluster: BTreeMap<Key, Vec<Pod>> = BTreeMap::new();
        for pod in pods {
            if let Some(place) = NodeOf::pod(&pod) {
                by_cluster
                    .entry(Key::new(&pod.metadata.namespace, place.cluster))
                    .or_default()
                    .push(pod);
            }
        }
        Self(by_cluster)
    }
}

impl Webhook {
    /// Checks a manifest. The `pods` that belong to its cluster count as evidence, as they would at
    /// admission.
    pub async fn examine(
        &self,
        manifest: &Manifest<'_>,
        pods: &PodsByCluster,
    ) -> Result<Examination, ExamineError> {
        match self.workload(manifest, pods).await? {
            Some((workload, snapshot)) => Ok(examine_workload(self, &workload, snapshot)),
            None => examine(self, &Request::creating(manifest), ObjectVersion::New).await,
        }
    }

    /// The snapshot of the manifest's cluster, or `None` unless it is a Ray resource that describes a cluster.
    pub async fn snapshot(
        &self,
        manifest: &Manifest<'_>,
        pods: &PodsByCluster,
    ) -> Result<Option<Snapshot>, ExamineError> {
        Ok(self
            .workload(manifest, pods)
            .await?
            .map(|(_, snapshot)| snapshot))
    }

    async fn workload(
        &self,
        manifest: &Manifest<'_>,
        pods: &PodsByCluster,
    ) -> Result<Option<(Workload, Snapshot)>, ExamineError> {
        let request = Request::creating(manifest);
        let Subject::Workload(kind) = request.subject() else {
            return Ok(None);
        };
        let workload = read_workload(&request, kind, ObjectVersion::New)?;
        if workload.cluster.is_none() {
            return Ok(None);
        }
        let mut snapshot = snapshot_of(self, &workload).await?;
        let meta = &snapshot.cluster.meta;
        for pod in pods
            .0
            .get(&Key::new(&meta.namespace, &meta.name))
            .into_iter()
            .flatten()
        {
            if let Some(incoming) = NodeOf::pod(pod).and_then(|place| IncomingPod::read(pod, place))
            {
                snapshot.add_new_pod(incoming.as_new_pod());
            }
        }
        Ok(Some((workload, snapshot)))
    }

    /// The patch that admission would apply, or `None` for a kind that raymesh never patches.
    pub async fn patch(&self, manifest: &Manifest<'_>) -> Option<JsonPatch> {
        let request = Request::creating(manifest);
        match mutate(self, &request).await {
            Verdict::Patched(ops) => Some(ops),
            _ => matches!(
                request.subject(),
                Subject::Pod | Subject::Service | Subject::Job
            )
            .then(JsonPatch::default),
        }
    }
}
