//! Mesh settings that differ from what raymesh assumes, as detected from a cluster's own Pods and
//! labels.

use crate::api::rules;
use crate::mesh::mode::plan::Plan;
use crate::mesh::report::Report;
use crate::model::istio::{self, DEFAULT_ROOT_NAMESPACE, DataPlane, waypoint};

/// `path` is that of the cluster's spec.
pub fn check(report: &mut Report, plan: &Plan, path: &str) {
    match plan.data_plane() {
        DataPlane::Sidecar => {
            root_namespace(report, plan, path);
            cluster_domain(report, plan, path);
        }
        DataPlane::Ambient => waypoints(report, plan, path),
        DataPlane::Outside => {}
    }
}

/// Reports an istiod outside the default root namespace. istiod need not run in the root namespace,
/// so any other value of `--istio-namespace` is trusted.
fn root_namespace(report: &mut Report, plan: &Plan, path: &str) {
    let placement = plan.snapshot.placement(&plan.cluster.head.node);
    let shown = plan
        .snapshot
        .control_plane()
        .and_then(|istiod| istiod.namespace.as_deref());
    let Some(actual) = shown.or_else(|| istio::root_namespace_of_revision(placement.revision()?))
    else {
        return;
    };
    if plan.settings.istio_namespace == DEFAULT_ROOT_NAMESPACE && actual != DEFAULT_ROOT_NAMESPACE {
        let message = format!(
            "The cluster's istiod is in {actual}, not in {DEFAULT_ROOT_NAMESPACE}. So raymesh may miss STRICT and every other mesh-wide policy."
        );
        let fix = format!(
            "Give raymesh --istio-namespace={actual}, if that is the mesh's rootNamespace."
        );
        report.add_with_fix(&rules::MESH_SETTING_DISAGREES, path, message, fix);
    }
}

fn cluster_domain(report: &mut Report, plan: &Plan, path: &str) {
    let ours = &plan.settings.cluster_domain;
    let istios = plan
        .snapshot
        .control_plane()
        .and_then(|istiod| istiod.cluster_domain.as_deref());
    if let Some(domain) = istios
        && !ours.is(domain)
        && plan.transport().has_istio_rules()
    {
        let message = format!(
            "The sidecars have the cluster domain {domain}, and raymesh has {ours}. So raymesh's Istio objects name a host that istiod does not know."
        );
        let fix = "Give raymesh's --cluster-domain and Istio's global.proxy.clusterDomain the cluster's real domain.";
        report.add_with_fix(&rules::DOMAIN_DISAGREES, path, message, fix);
    }
}

fn waypoints(report: &mut Report, plan: &Plan, path: &str) {
    let namespace = &plan.cluster.meta.namespace;
    let stored = plan.snapshot.waypoint.as_deref();
    let of_namespace = match &plan.snapshot.namespace {
        Some(meta) if stored.is_none_or(waypoint::takes_calls_to_pods) => {
            waypoint::asked_for(&meta.labels, namespace)
        }
        _ => None,
    };
    let used = plan.cluster.groups().find_map(|group| {
        let labels = &group.node.labels;
        if labels.contains_key(waypoint::USE_WAYPOINT) {
            waypoint::asked_for(labels, namespace)
        } else {
            of_namespace
        }
    });
    if let Some((namespace, name)) = used {
        let message = format!(
            "The nodes use waypoint {namespace}/{name}. One that is for `all` or `workload` takes every call between them and sniffs it for HTTP, so a server that speaks first stalls."
        );
        report.add(&rules::WAYPOINT_BETWEEN_NODES, path, message);
    }
}
