//! Turns a plan into findings. The webhook, `check`, `doctor` and the status all use these.

mod annotations;
mod cluster;
mod install;
mod live;
mod node;
mod policies;
mod ports;
mod protocols;
mod report;
mod rules;
mod services;
mod traffic;
mod unpinned;

pub use install::{istio_version, webhook_silent};
pub use live::{Running, live};
pub use report::without_ignored;
pub use rules::{ALL as RULES, Example, Rule};
pub use services::service;

use self::node::NodeLocation;
use self::report::Report;
use crate::api::Finding;
use crate::k8s::Meta;
use crate::plan::{MeshContext, Plan, ServiceOwner};
use crate::ray::{Node, Workload};

/// What is wrong with a Ray resource as it is written. `plan` is for the cluster that it describes.
pub fn workload(workload: &Workload, plan: &Plan, mesh: &MeshContext) -> Vec<Finding> {
    let mut report = Report::new(workload.kind.name(), &workload.meta, plan);
    annotations::check(&mut report, workload, plan);
    if plan.is_wanted() && workload.cluster.is_some() {
        let root = workload.kind.cluster_path();
        let locations: Vec<NodeLocation> = NodeLocation::of_groups(plan, root).collect();
        for location in &locations {
            ports::check(&mut report, plan, location);
            node::check(&mut report, plan, location);
        }
        cluster::check(&mut report, workload, plan, &locations);
        unpinned::check(&mut report, plan, &locations, root);
        protocols::check_cluster(&mut report, plan, root);
        policies::check(&mut report, plan, mesh, root);
    }
    report.finish()
}

/// What is wrong with the hand-written Services around a cluster.
pub fn services_around(plan: &Plan) -> Vec<Finding> {
    plan.facts.services_by(ServiceOwner::User).flat_map(|theirs| service(plan, theirs)).collect()
}

/// What is wrong with a Ray Pod after every webhook. `ray_index` is that of Ray's container.
pub fn pod(plan: &Plan, meta: &Meta, node: &Node, ray_index: usize) -> Vec<Finding> {
    let mut report = Report::new("Pod", meta, plan);
    if plan.is_wanted() {
        let location = NodeLocation::of_pod(node, ray_index);
        ports::check(&mut report, plan, &location);
        node::check(&mut report, plan, &location);
        node::check_advertised_name(&mut report, plan, &location);
    }
    report.finish()
}
