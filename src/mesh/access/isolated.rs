//! `Isolated`: whether a cluster's access is in force.

use std::collections::BTreeSet;

use super::isolation::{Isolation, IsolationGap};
use crate::api::{Access, Principal, annotations};
use crate::mesh::mode::Plan;
use crate::mesh::objects::ConditionState;

/// The most principals in the message, so that it does not grow with the cluster.
const MOST_NAMED: usize = 8;

pub fn state(plan: &Plan, isolation: Option<&Isolation>) -> ConditionState {
    if plan.cluster.unreadable_field.is_some() {
        return ConditionState::no(
            "Unreadable",
            "raymesh cannot decode the cluster, so it promises nothing.",
        );
    }
    let Some(isolation) = isolation else {
        let message = format!(
            "raymesh does not limit who may call this cluster and run code on it. Set {} to do so.",
            annotations::ACCESS
        );
        return ConditionState::no("OpenToMesh", message);
    };
    if let Some(gap) = &isolation.gap {
        let message = format!(
            "Access {} is not enforced, because {gap}. {}",
            plan.access(),
            gap.remedy()
        );
        return ConditionState::no(reason_for(gap), message);
    }
    if let Some(pod) = plan
        .snapshot
        .living()
        .find(|pod| pod.setup.unread.is_some())
    {
        let message = format!(
            "raymesh has not read all of Pod {}, which may exclude a port from its sidecar.",
            pod.name
        );
        return ConditionState::no("Unjudged", message);
    }
    let clients = if isolation.clients.is_empty() {
        String::new()
    } else {
        format!(
            " The dashboard and Ray Client also let in {}.",
            list(&isolation.clients)
        )
    };
    ConditionState::yes(
        if plan.access() == Access::Cluster {
            "Cluster"
        } else {
            "Namespace"
        },
        format!(
            "Ray's own ports let in only {}.{clients}",
            list(&isolation.members)
        ),
    )
}

fn reason_for(gap: &IsolationGap) -> &'static str {
    match gap {
        IsolationGap::OutsideMesh => "OutsideMesh",
        IsolationGap::PoliciesOff => "AuthorizationPoliciesOff",
        IsolationGap::PoliciesUnavailable => "AuthorizationPoliciesUnavailable",
        IsolationGap::NodesUsePlaintext => "NodesUsePlaintext",
        IsolationGap::AwaitsStrict => "AwaitsStrict",
        IsolationGap::AdoptedPods => "AdoptedPods",
        IsolationGap::Unguarded(_) => "SidecarBypassed",
    }
}

fn list(principals: &BTreeSet<Principal>) -> String {
    let named =
        Vec::from_iter(principals.iter().take(MOST_NAMED).map(Principal::to_string)).join(", ");
    match principals.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
