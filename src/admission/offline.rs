//! The webhook's own work, on a manifest instead of a request. So the command line cannot disagree with it.

use super::Webhook;
use super::mutate::mutate;
use super::review::{Manifest, ObjectVersion, Request, Subject};
use super::validate::{Examination, ExamineError, examine, examine_workload, read_workload, state_of};
use super::verdict::Verdict;
use crate::k8s::Pod;
use crate::patch::IncomingPod;
use crate::plan::ClusterState;
use crate::ray::{NodeOf, Workload};

impl Webhook {
    /// Those of the `pods` that belong to the manifest's cluster are believed, as they would be on their way in.
    pub async fn examine(&self, manifest: &Manifest<'_>, pods: &[Pod]) -> Result<Examination, ExamineError> {
        match self.workload(manifest, pods).await? {
            Some((workload, state)) => Ok(examine_workload(self, &workload, state)),
            None => examine(self, &Request::creating(manifest), ObjectVersion::New).await,
        }
    }

    /// `None` for anything but a Ray resource that describes a cluster.
    pub async fn state(
        &self,
        manifest: &Manifest<'_>,
        pods: &[Pod],
    ) -> Result<Option<ClusterState>, ExamineError> {
        Ok(self.workload(manifest, pods).await?.map(|(_, state)| state))
    }

    async fn workload(
        &self,
        manifest: &Manifest<'_>,
        pods: &[Pod],
    ) -> Result<Option<(Workload, ClusterState)>, ExamineError> {
        let request = Request::creating(manifest);
        let Subject::Workload(kind) = request.subject() else { return Ok(None) };
        let workload = read_workload(&request, kind, ObjectVersion::New)?;
        if workload.cluster.is_none() {
            return Ok(None);
        }
        let mut state = state_of(self, &workload).await?;
        let meta = &state.cluster.meta;
        for pod in pods.iter().filter(|pod| pod.metadata.namespace == meta.namespace) {
            let place = NodeOf::pod(pod).filter(|place| place.cluster == meta.name);
            if let Some(incoming) = place.and_then(|place| IncomingPod::read(pod, place)) {
                state.facts.believe(&state.cluster, incoming.as_new_pod());
            }
        }
        Ok(Some((workload, state)))
    }

    /// `None` for a kind that raymesh never patches.
    pub async fn patch(&self, manifest: &Manifest<'_>) -> Option<json_patch::Patch> {
        let request = Request::creating(manifest);
        match mutate(self, &request).await {
            Verdict::Patched(ops) => Some(ops.into_patch()),
            _ => matches!(request.subject(), Subject::Pod | Subject::Service | Subject::Job)
                .then(json_patch::Patch::default),
        }
    }
}
