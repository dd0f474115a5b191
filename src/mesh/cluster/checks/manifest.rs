//! What is wrong with a Ray resource or a Pod, as it is written.

use super::{software, unjudged};
use crate::api::{Finding, rules};
use crate::mesh::access::checks::{
    Polled, authorization, callers, enforcement, network_policy, operator_calls,
};
use crate::mesh::cluster::plan::ClusterPlan;
use crate::mesh::lifecycle::checks::{operator, probes, start};
use crate::mesh::mode::checks::{annotations, membership, mesh_settings};
use crate::mesh::mode::{Plan, Reason};
use crate::mesh::names::checks as names;
use crate::mesh::peers::checks::{bypass, envoy_filter, policies, source_address, unpinned};
use crate::mesh::ports::Ports;
use crate::mesh::ports::checks::{
    collisions, conflicts, params, protocols, services, worker_ports,
};
use crate::mesh::report::{NodeLocation, Report};
use crate::mesh::snapshot::{NewPod, ServiceOwner};
use crate::model::istio::DataPlane;
use crate::model::k8s::Meta;
use crate::model::kuberay::{self, OwnerSettings, Paths, Workload, WorkloadKind};

/// `cluster_plan` is for the cluster that the resource describes or selects.
pub fn workload(workload: &Workload, cluster_plan: &ClusterPlan) -> Vec<Finding> {
    let plan = &cluster_plan.plan;
    let mut report = Report::new(workload.kind.name(), &workload.meta, plan.is_involved());
    let mut locations = Vec::new();
    if workload.cluster.is_some() {
        locations.extend(NodeLocation::of_groups(
            &plan.cluster,
            &cluster_plan.ports.groups,
            workload.paths.cluster,
        ));
    }
    annotations::check(&mut report, workload, plan, &locations);
    if workload.cluster.is_some() {
        enforcement::check(
            &mut report,
            plan,
            cluster_plan.isolation.as_ref(),
            workload.paths,
        );
    }
    if plan.is_involved() && workload.cluster.is_some() {
        as_written(&mut report, workload, cluster_plan, &locations);
        if plan.data_plane() != DataPlane::Outside {
            in_the_mesh(&mut report, workload, cluster_plan, &locations);
        }
    } else if plan.data_plane() != DataPlane::Outside && workload.selected_cluster.is_some() {
        selected_cluster(&mut report, workload, cluster_plan);
    }
    report.finish()
}

/// Checks a cluster's own fields, and what raymesh would make of them.
fn as_written(
    report: &mut Report,
    workload: &Workload,
    cluster_plan: &ClusterPlan,
    locations: &[NodeLocation],
) {
    let ClusterPlan {
        plan,
        ports,
        service_ports,
        ..
    } = cluster_plan;
    let (paths, addresses) = (workload.paths, plan.snapshot.addresses());
    for location in locations {
        conflicts::check(report, plan, location);
        worker_ports::check_node(report, plan, location);
        start::check(report, plan, location);
        bypass::check_node(report, plan, ports, location, &addresses);
        probes::check_group(report, plan, location);
    }
    membership::refused_level(report, plan, paths);
    // Other kinds generate their RayCluster, whose name is not known yet.
    if workload.kind == WorkloadKind::RayCluster {
        names::check_service_name(report, plan);
    }
    for location in locations {
        membership::check_group(report, plan, location);
        names::check_group(report, plan, location);
        params::check(report, plan, location);
    }
    worker_ports::check_budget(report, plan, ports, locations, paths);
    software::check_cluster(report, plan, locations, paths);
    source_address::check(report, plan, locations, paths);
    unpinned::check(report, plan, locations, paths.cluster);
    collisions::check(
        report,
        plan,
        service_ports,
        &cluster_plan.collisions,
        paths.cluster,
    );
    envoy_filter::check(report, plan, service_ports, paths.cluster);
    protocols::check_cluster(report, plan, ports, paths);
}

/// Checks a cluster against the mesh's policies and settings, and against those who call it.
fn in_the_mesh(
    report: &mut Report,
    workload: &Workload,
    cluster_plan: &ClusterPlan,
    locations: &[NodeLocation],
) {
    let ClusterPlan {
        plan,
        ports,
        hosts,
        peers,
        ..
    } = cluster_plan;
    let (paths, calls) = (workload.paths, cluster_plan.calls());
    if let Some(head) = locations.first()
        && plan.data_plane() == DataPlane::Sidecar
    {
        callers::check_head_service(report, plan, ports, head);
    }
    network_policy::check(report, plan, locations, paths.cluster);
    policies::check(report, plan, ports, hosts, peers, paths.cluster);
    authorization::check_nodes(report, &calls, paths.cluster);
    mesh_settings::check(report, plan, paths.cluster);
    callers::check_submitter(report, &calls, &plan.snapshot.job, paths);
    if let Some(polled) = polled_resource(workload) {
        operator_calls::check(report, &calls, polled, paths.cluster);
    }
    operator::check_webhooks(report, plan, paths.cluster);
    callers::check_serve(report, &calls, paths);
    let is_polled = polled_resource(workload).is_some();
    unjudged::check(report, cluster_plan, is_polled, paths.cluster);
    let of_workers = plan
        .snapshot
        .living()
        .filter_map(|pod| pod.setup.kuberays_domain.as_deref());
    let mut domains = of_workers.chain(operator::other_domain(plan));
    if let Some(domain) = domains.find(|domain| !plan.settings.cluster_domain.is(domain)) {
        names::check_domain(report, plan, domain, paths.cluster);
    }
}

fn selected_cluster(report: &mut Report, workload: &Workload, cluster_plan: &ClusterPlan) {
    let (Some(OwnerSettings::Job(job)), Some(polled)) =
        (&workload.owner, polled_resource(workload))
    else {
        return;
    };
    let paths = workload.paths;
    software::check_job(report, &cluster_plan.plan, &job.mentions, paths);
    callers::check_submitter(report, &cluster_plan.calls(), job, paths);
    operator_calls::check(
        report,
        &cluster_plan.calls(),
        polled,
        &format!("{}.clusterSelector", paths.owner),
    );
}

fn polled_resource(workload: &Workload) -> Option<Polled<'_>> {
    match workload.kind {
        WorkloadKind::RayCluster => {
            let owner = kuberay::controller_of(&workload.meta)?;
            Some(Polled {
                kind: WorkloadKind::named(&owner.kind)?,
                name: &owner.name,
            })
        }
        kind => Some(Polled {
            kind,
            name: workload.meta.name_or_prefix(),
        }),
    }
}

/// Notes on what was not checked, so that the absence of findings is not mistaken for a clean
/// result.
pub fn notes(workload: &Workload, cluster_plan: &ClusterPlan) -> Vec<String> {
    let (plan, meta) = (&cluster_plan.plan, &workload.meta);
    if plan.is_involved() {
        if polled_resource(workload).is_none() {
            return Vec::new();
        }
        return Vec::from_iter(operator_calls::unread_config(&cluster_plan.calls()));
    }
    let stock = kuberay::RayCluster::stock(&meta.namespace, "");
    let is_namespace_outside = plan.next_data_plane(&stock.head.node) == DataPlane::Outside;
    let why = match plan.reason {
        Reason::OutsideMesh if is_namespace_outside => {
            format!(
                "its Namespace, {}, has no label here that puts it in the mesh",
                meta.namespace
            )
        }
        ref reason => reason.to_string(),
    };
    vec![format!(
        "{} {}/{} was skipped, because {why}.",
        workload.kind.name(),
        meta.namespace,
        meta.name_or_prefix()
    )]
}

/// What is wrong with the hand-written Services around a cluster.
pub fn services_around(plan: &Plan, ports: &Ports) -> Vec<Finding> {
    plan.services_by(ServiceOwner::User)
        .flat_map(|theirs| services::service(plan, ports, theirs))
        .collect()
}

/// What is wrong with a Ray Pod after every webhook. `ray_index` is that of Ray's container.
pub fn pod(plan: &Plan, meta: &Meta, pod: NewPod, ray_index: usize) -> Vec<Finding> {
    let mut report = Report::new("Pod", meta, plan.is_involved());
    if plan.is_involved() {
        let location = NodeLocation::of_pod(pod.node, ray_index);
        conflicts::check(&mut report, plan, &location);
        worker_ports::check_node(&mut report, plan, &location);
        start::check(&mut report, plan, &location);
        bypass::check_node(&mut report, plan, &Ports::plan(plan), &location, &[]);
        names::check_pod(&mut report, plan, &location, pod);
        probes::check_pod(&mut report, plan, &location, pod.has_sidecar);
    }
    report.finish()
}

/// The finding for a resource whose `field` exceeds one of raymesh's limits.
pub fn too_large(kind: &str, object: &Meta, field: &str, limit: &str) -> Finding {
    let message = format!("This {kind} is too large for raymesh, which reads {limit} here.");
    rules::TOO_LARGE.at(kind, object, field, &message, rules::TOO_LARGE.fix)
}

/// The codes of the findings that a cluster's Pods inherit from its templates.
pub fn codes_of_templates(plan: &Plan) -> Vec<String> {
    let kind = WorkloadKind::RayCluster;
    let mut report = Report::new(kind.name(), &plan.cluster.meta, plan.is_involved());
    let planned = Ports::plan(plan);
    for location in
        NodeLocation::of_groups(&plan.cluster, &planned.groups, Paths::RAY_CLUSTER.cluster)
    {
        conflicts::check(&mut report, plan, &location);
        bypass::check_node(&mut report, plan, &planned, &location, &[]);
    }
    report
        .finish()
        .into_iter()
        .map(|finding| finding.code)
        .collect()
}
