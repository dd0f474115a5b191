//! Whether the access that a cluster asks for is the one that it gets.

use crate::api::annotations::{ACCESS, LEVEL};
use crate::api::{Access, Principal, rules};
use crate::mesh::access::isolation::{Isolation, IsolationGap};
use crate::mesh::mode::Plan;
use crate::mesh::report::{Report, key};
use crate::model::kuberay::Paths;

pub fn check(report: &mut Report, plan: &Plan, isolation: Option<&Isolation>, paths: Paths) {
    let Some(isolation) = isolation else {
        return;
    };
    // The minimum access of a Namespace or of the fleet applies only to clusters in the mesh.
    let is_concerned = plan.is_involved() || plan.overrides.access.is_some();
    if !is_concerned || plan.cluster.is_managed_elsewhere {
        return;
    }

    let path = key(paths.annotations, ACCESS);
    let minimum = plan.minimum_access();
    if let Some(asked) = plan.overrides.access
        && asked < minimum
    {
        let by = if plan.overrides.namespace_access == minimum {
            "its Namespace"
        } else {
            "raymesh's --default-access"
        };
        let message = format!(
            "The cluster asks for access {asked} and gets {minimum}, which {by} sets as the minimum."
        );
        report.add(&rules::ACCESS_BELOW_MINIMUM, &path, message);
    }
    if let Some(gap) = &isolation.gap {
        let message = format!("Access {} is not enforced, because {gap}.", plan.access());
        report.add_if_certain_or_warn(
            is_own_doing(plan, gap),
            &rules::ACCESS_NOT_ENFORCED,
            &path,
            &message,
            gap.remedy(),
        );
    }
    let is_default = |member: &Principal| matches!(member, Principal::ServiceAccount(account) if account.is_default());
    if plan.access() == Access::Cluster && isolation.members.iter().any(is_default) {
        let message = format!(
            "Access is cluster, but a node or the submitter runs as ServiceAccount default. So any Pod of {} that names no other is let in.",
            plan.cluster.meta.namespace
        );
        report.add(&rules::DEFAULT_SERVICE_ACCOUNT, &path, message);
    }
}

/// Whether an annotation on the resource itself causes the gap. Only then is the finding an error,
/// since whoever applies the resource may have no control over the other causes.
fn is_own_doing(plan: &Plan, gap: &IsolationGap) -> bool {
    match gap {
        IsolationGap::PoliciesOff => plan.overrides.access > Some(Access::Mesh),
        IsolationGap::NodesUsePlaintext => {
            plan.cluster.meta.annotation(LEVEL).is_some()
                && plan
                    .overrides
                    .level
                    .is_some_and(|level| !level.pins_ports())
        }
        IsolationGap::OutsideMesh
        | IsolationGap::PoliciesUnavailable
        | IsolationGap::AwaitsStrict
        | IsolationGap::AdoptedPods
        | IsolationGap::Unguarded(_) => false,
    }
}
