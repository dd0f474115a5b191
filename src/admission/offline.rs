//! The webhook's own work, on a manifest instead of a request. So the command line cannot disagree with it.

use super::Webhook;
use super::mutate::mutate;
use super::review::{Manifest, ObjectVersion, Request, Subject};
use super::validate::{ExamineError, examine, read_workload, state_of};
use super::verdict::Verdict;
use crate::api::Finding;
use crate::plan::ClusterState;

impl Webhook {
    pub async fn findings(&self, manifest: &Manifest<'_>) -> Result<Vec<Finding>, ExamineError> {
        Ok(examine(self, &Request::creating(manifest), ObjectVersion::New).await?.own)
    }

    /// `None` for anything but a Ray resource that describes a cluster.
    pub async fn state(&self, manifest: &Manifest<'_>) -> Result<Option<ClusterState>, ExamineError> {
        let request = Request::creating(manifest);
        let Subject::Workload(kind) = request.subject() else { return Ok(None) };
        let workload = read_workload(&request, kind, ObjectVersion::New)?;
        if workload.cluster.is_none() {
            return Ok(None);
        }
        Ok(Some(state_of(self, &workload).await?))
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
