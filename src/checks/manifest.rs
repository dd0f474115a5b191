//! What is wrong with a Ray resource or a Pod, as it is written.

use super::location::NodeLocation;
use super::report::Report;
use super::{annotations, cluster, node, policies, ports, protocols, services, unpinned};
use crate::api::Finding;
use crate::k8s::Meta;
use crate::plan::{Involvement, MeshPlan, Plan, ServiceOwner};
use crate::ray::{Node, Workload, WorkloadKind};

/// `mesh_plan` is for the cluster that the resource describes.
pub fn workload(workload: &Workload, mesh_plan: &MeshPlan) -> Vec<Finding> {
    let plan = &mesh_plan.plan;
    let mut report = Report::new(workload.kind.name(), &workload.meta, plan);
    annotations::check(&mut report, workload, plan);
    if plan.involvement != Involvement::Unrelated && workload.cluster.is_some() {
        let root = workload.kind.cluster_path();
        let locations: Vec<NodeLocation> = NodeLocation::of_groups(plan, root).collect();
        for location in &locations {
            ports::check(&mut report, plan, location);
            node::check(&mut report, plan, location, &mesh_plan.addresses);
        }
        cluster::check(&mut report, workload, plan, &locations);
        unpinned::check(&mut report, mesh_plan, &locations, root);
        protocols::check_cluster(&mut report, plan, root);
        policies::check(&mut report, mesh_plan, root);
    }
    report.finish()
}

/// What is wrong with the hand-written Services around a cluster.
pub fn services_around(plan: &Plan) -> Vec<Finding> {
    plan.services_by(ServiceOwner::User).flat_map(|theirs| services::service(plan, theirs)).collect()
}

/// What is wrong with a Ray Pod after every webhook. `ray_index` is that of Ray's container.
pub fn pod(plan: &Plan, meta: &Meta, node: &Node, ray_index: usize) -> Vec<Finding> {
    let mut report = Report::new("Pod", meta, plan);
    if plan.involvement != Involvement::Unrelated {
        let location = NodeLocation::of_pod(node, ray_index);
        ports::check(&mut report, plan, &location);
        node::check(&mut report, plan, &location, &[]);
        node::check_advertised_name(&mut report, plan, &location);
    }
    report.finish()
}

/// The codes of the findings that a cluster's Pods inherit from its templates.
pub fn codes_of_templates(plan: &Plan) -> Vec<String> {
    let kind = WorkloadKind::RayCluster;
    let mut report = Report::new(kind.name(), &plan.cluster.meta, plan);
    for location in NodeLocation::of_groups(plan, kind.cluster_path()) {
        ports::check(&mut report, plan, &location);
        node::check(&mut report, plan, &location, &[]);
    }
    report.finish().into_iter().map(|finding| finding.code).collect()
}
