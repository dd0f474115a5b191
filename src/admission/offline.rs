//! Runs the webhook's logic on a manifest instead of a request, so that the CLI and the webhook always agree.

use std::collections::BTreeMap;

use super::Webhook;
use super::mutate::mutate;
use super::review::{Manifest, ObjectVersion, Request, Subject};
use super::validate::{Examination, ExamineError, examine, examine_workload, read_workload, state_of};
use super::verdict::Verdict;
use crate::index::Key;
use crate::k8s::{JsonPatch, Pod};
use crate::patch::IncomingPod;
use crate::plan::ClusterState;
use crate::ray::{NodeOf, Workload};

/// The Ray Pods among some manifests.
pub struct PodsByCluster(BTreeMap<Key, Vec<Pod>>);

impl FromIterator<Pod> for PodsByCluster {
    fn from_iter<I: IntoIterator<Item = Pod>>(pods: I) -> Self {
        let mut by_cluster: BTreeMap<Key, Vec<Pod>> = BTreeMap::new();
        for pod in pods {
            if let Some(place) = NodeOf::pod(&pod) {
                by_cluster.entry(Key::new(&pod.metadata.namespace, place.cluster)).or_default().push(pod);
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
            Some((workload, state)) => Ok(examine_workload(self, &workload, state)),
            None => examine(self, &Request::creating(manifest), ObjectVersion::New).await,
        }
    }

    /// The state of the manifest's cluster, or `None` unless it is a Ray resource that describes a cluster.
    pub async fn state(
        &self,
        manifest: &Manifest<'_>,
        pods: &PodsByCluster,
    ) -> Result<Option<ClusterState>, ExamineError> {
        Ok(self.workload(manifest, pods).await?.map(|(_, state)| state))
    }

    async fn workload(
        &self,
        manifest: &Manifest<'_>,
        pods: &PodsByCluster,
    ) -> Result<Option<(Workload, ClusterState)>, ExamineError> {
        let request = Request::creating(manifest);
        let Subject::Workload(kind) = request.subject() else { return Ok(None) };
        let workload = read_workload(&request, kind, ObjectVersion::New)?;
        if workload.cluster.is_none() {
            return Ok(None);
        }
        let mut state = state_of(self, &workload).await?;
        let meta = &state.cluster.meta;
        for pod in pods.0.get(&Key::new(&meta.namespace, &meta.name)).into_iter().flatten() {
            if let Some(incoming) = NodeOf::pod(pod).and_then(|place| IncomingPod::read(pod, place)) {
                state.facts.believe(&state.cluster, incoming.as_new_pod());
            }
        }
        Ok(Some((workload, state)))
    }

    /// The patch that admission would apply, or `None` for a kind that raymesh never patches.
    pub async fn patch(&self, manifest: &Manifest<'_>) -> Option<JsonPatch> {
        let request = Request::creating(manifest);
        match mutate(self, &request).await {
            Verdict::Patched(ops) => Some(ops),
            _ => matches!(request.subject(), Subject::Pod | Subject::Service | Subject::Job)
                .then(JsonPatch::default),
        }
    }
}
