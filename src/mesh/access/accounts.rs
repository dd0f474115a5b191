//! The ServiceAccounts that a cluster's Pods run as.

use std::collections::BTreeSet;

use crate::mesh::mode::Plan;
use crate::model::k8s::ServiceAccount;
use crate::model::kuberay::JobSettings;

/// The ServiceAccounts of the templates and of the Pods. A Pod's may differ because of a webhook or
/// an earlier template.
pub(super) fn node_accounts(plan: &Plan) -> BTreeSet<ServiceAccount> {
    let namespace = &plan.cluster.meta.namespace;
    let running = plan
        .snapshot
        .pods
        .iter()
        .filter(|pod| !pod.is_finished)
        .map(|pod| &pod.setup.service_account);
    let running = BTreeSet::from_iter(running)
        .into_iter()
        .map(|name| ServiceAccount::new(namespace, name));
    plan.cluster
        .groups()
        .map(|group| plan.cluster.service_account(group))
        .chain(running)
        .collect()
}

/// The ServiceAccount of a RayJob's submitter, or `None` if no separate Pod submits the job.
pub(super) fn submitter_account(plan: &Plan, job: &JobSettings) -> Option<ServiceAccount> {
    Some(ServiceAccount::new(
        &plan.cluster.meta.namespace,
        &job.submitter.as_ref()?.service_account,
    ))
}
