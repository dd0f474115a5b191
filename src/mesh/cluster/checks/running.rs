//! Every finding for a stored cluster, in the order in which its status gives them.

use super::manifest;
use crate::api::{Finding, rules};
use crate::mesh::cluster::plan::ClusterPlan;
use crate::mesh::lifecycle::checks::probes;
use crate::mesh::mode::Reason;
use crate::mesh::mode::checks::membership;
use crate::mesh::names::checks as names;
use crate::mesh::peers::checks::{bypass, envoy_filter, source_address, undeclared};
use crate::mesh::report::Report;
use crate::mesh::tuning::checks as tuning;
use crate::model::istio::DataPlane;
use crate::model::k8s::{Meta, Unread};
use crate::model::kuberay::{RayCluster, Workload, WorkloadKind};

/// Lists causes before their effects, since a condition takes its reason from the first finding
/// that affects it.
pub fn live(cluster_plan: &ClusterPlan) -> Vec<Finding> {
    let plan = &cluster_plan.plan;
    if let Some(field) = &plan.cluster.unreadable_field {
        return vec![unreadable(
            WorkloadKind::RayCluster.name(),
            &plan.cluster.meta,
            field,
        )];
    }
    let mut seen = Report::new(
        WorkloadKind::RayCluster.name(),
        &plan.cluster.meta,
        plan.is_involved(),
    );
    // A cluster that is not adopted gets only that finding. Its manifest would be checked at level
    // off, which does not predict the findings after adoption. In ambient mode Ray works unpatched,
    // so a Pod that missed the webhook is not a fault.
    let needs_patches = plan.data_plane() != DataPlane::Ambient;
    if needs_patches && plan.reason == Reason::HeadPredates {
        membership::not_adopted(&mut seen, plan);
        return seen.finish();
    }
    let mut written = manifest::workload(
        &Workload::of_cluster(RayCluster::clone(&plan.cluster)),
        cluster_plan,
    );
    written.extend(manifest::services_around(plan, &cluster_plan.ports));

    membership::no_sidecar(&mut seen, plan);
    if needs_patches {
        membership::namespace_not_selected(&mut seen, plan);
        membership::not_admitted(&mut seen, plan);
    }
    membership::next_pod_lacks_sidecar(&mut seen, plan);
    bypass::bypassing_pods(&mut seen, plan, &cluster_plan.ports, &written);
    names::check_running(&mut seen, plan);
    probes::check_running(&mut seen, plan, &written);
    envoy_filter::peers_left_out(&mut seen, plan, &cluster_plan.peers);
    undeclared::undeclared_ports(
        &mut seen,
        plan,
        &cluster_plan.service_ports,
        &cluster_plan.peers,
    );
    source_address::check_running(&mut seen, plan);
    tuning::check_running(&mut seen, plan);
    membership::level_kept(&mut seen, plan);

    let (denied, others): (Vec<_>, Vec<_>) = written.into_iter().partition(rules::is_denied);
    [denied, seen.finish(), others].concat()
}

/// The finding for a RayCluster or a Pod in which `field` cannot be decoded.
pub fn unreadable(kind: &str, object: &Meta, field: &str) -> Finding {
    let fault = if object.unread == Some(Unread::TooLarge) {
        format!("This {kind} is too large for raymesh to read")
    } else {
        format!("raymesh cannot decode {field} of this {kind}")
    };
    let message = format!(
        "{fault}. It refuses the cluster's new Pods, since it cannot patch them, and leaves what the running ones use as it is."
    );
    rules::UNREADABLE.at(kind, object, field, &message, rules::UNREADABLE.fix)
}
