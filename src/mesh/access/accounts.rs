//! The ServiceAccount that submits a cluster's job.

use crate::mesh::mode::Plan;
use crate::model::k8s::ServiceAccount;
use crate::model::kuberay::JobSettings;

/// The ServiceAccount of a RayJob's submitter, or `None` if no separate Pod submits the job.
pub(super) fn submitter_account(plan: &Plan, job: &JobSettings) -> Option<ServiceAccount> {
    Some(ServiceAccount::new(
        &plan.cluster.meta.namespace,
        &job.submitter.as_ref()?.service_account,
    ))
}
