//! Every finding for a stored cluster, in the order in which its status gives them.

use super::{additions, membership, traffic};
use crate::api::Finding;
use crate::checks::report::Report;
use crate::checks::{manifest, rules};
use crate::istio::DataPlane;
use crate::k8s::Meta;
use crate::plan::{MeshPlan, Reason};
use crate::ray::{RayCluster, Workload, WorkloadKind};

/// Lists causes before their effects, since a condition takes its reason from the first finding that affects
/// it.
pub fn live(mesh_plan: &MeshPlan) -> Vec<Finding> {
    let plan = &mesh_plan.plan;
    if let Some(field) = &plan.cluster.unreadable_field {
        return vec![unreadable(WorkloadKind::RayCluster.name(), &plan.cluster.meta, field)];
    }
    let mut seen = Report::new(WorkloadKind::RayCluster.name(), &plan.cluster.meta, plan);
    // A cluster that is not adopted gets only that finding. Its manifest would be checked at level off, which
    // does not predict the findings after adoption. In ambient mode Ray works unpatched, so a Pod that missed
    // the webhook is not a fault.
    let needs_patches = plan.data_plane() != DataPlane::Ambient;
    if needs_patches && plan.reason == Reason::HeadPredates {
        membership::not_adopted(&mut seen, mesh_plan);
        return seen.finish();
    }
    let mut written = manifest::workload(&Workload::of_cluster(RayCluster::clone(&plan.cluster)), mesh_plan);
    written.extend(manifest::services_around(plan));

    membership::no_sidecar(&mut seen, mesh_plan);
    if needs_patches {
        membership::namespace_not_selected(&mut seen, plan);
        membership::not_admitted(&mut seen, mesh_plan);
    }
    membership::next_pod_lacks_sidecar(&mut seen, plan);
    traffic::bypassing_pods(&mut seen, mesh_plan, &written);
    additions::obstacles(&mut seen, mesh_plan);
    additions::refused_probes(&mut seen, mesh_plan, &written);
    traffic::peers_left_out(&mut seen, mesh_plan);
    traffic::undeclared_ports(&mut seen, mesh_plan);
    membership::level_held(&mut seen, plan);

    let (denied, others): (Vec<_>, Vec<_>) = written.into_iter().partition(rules::is_denied);
    [denied, seen.finish(), others].concat()
}

/// The finding for a RayCluster or a Pod in which `field` cannot be decoded.
pub fn unreadable(kind: &str, object: &Meta, field: &str) -> Finding {
    let message = format!(
        "raymesh cannot decode {field} of this {kind}. It refuses the cluster's new Pods, since it cannot patch them, and leaves what the running ones use as it is."
    );
    rules::UNREADABLE.at(kind, object, field, &message, rules::UNREADABLE.fix)
}
