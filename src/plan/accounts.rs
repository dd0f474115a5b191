//! A cluster's access, and the ServiceAccounts that its Pods run as.

use std::collections::BTreeSet;

use super::cluster_plan::Plan;
use crate::api::Access;
use crate::k8s::ServiceAccount;
use crate::ray::JobSettings;

impl Plan {
    /// The loosest access that the fleet and the Namespace allow.
    pub fn access_floor(&self) -> Access {
        self.settings.default_access.max(self.overrides.namespace_access)
    }

    pub fn access(&self) -> Access {
        self.access_floor().max(self.overrides.access.unwrap_or_default())
    }

    /// The ServiceAccounts of the templates and of the Pods. A Pod's may differ because of a webhook or an
    /// earlier template.
    pub fn node_accounts(&self) -> BTreeSet<ServiceAccount> {
        let namespace = &self.cluster.meta.namespace;
        let running =
            self.snapshot.pods.iter().filter(|pod| !pod.is_finished).map(|pod| &pod.setup.service_account);
        let running =
            BTreeSet::from_iter(running).into_iter().map(|name| ServiceAccount::new(namespace, name));
        self.cluster.groups().map(|group| self.cluster.service_account(group)).chain(running).collect()
    }

    /// The ServiceAccount of a RayJob's submitter, or `None` if no separate Pod submits the job.
    pub fn submitter_account(&self, job: &JobSettings) -> Option<ServiceAccount> {
        Some(ServiceAccount::new(&self.cluster.meta.namespace, &job.submitter.as_ref()?.service_account))
    }
}
