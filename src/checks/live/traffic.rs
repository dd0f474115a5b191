//! Whether the sidecars encrypt the ports that a cluster's Pods really have.

use std::collections::BTreeMap;

use super::pods::{Pods, WHOLE_CLUSTER};
use crate::api::{Finding, Level};
use crate::checks::node::bypassed_ports;
use crate::checks::report::Report;
use crate::checks::rule::Rule;
use crate::checks::{peers, rules};
use crate::istio::{DataPlane, PROXY_ID};
use crate::k8s::{PortSet, Service};
use crate::plan::{MeshPlan, Plan, RayPod, max_nodes};
use crate::ray::{Group, WorkerPorts};

/// Reports running Pods whose traffic bypasses their sidecar. A Pod keeps the settings that it started with,
/// and another webhook may have added some. The templates' findings in `written` are not repeated.
pub fn bypassing_pods(report: &mut Report, mesh_plan: &MeshPlan, written: &[Finding]) {
    let plan = &mesh_plan.plan;
    let is_news = |rule: &Rule| written.iter().all(|finding| finding.code != rule.code);
    let fix = |pods: &Pods| {
        format!("See that new Pods lack it, then have KubeRay replace these: {}", pods.delete_command(plan))
    };

    if is_news(&rules::PROXY_IDENTITY)
        && let Some(pods) = Pods::living(mesh_plan, |pod| pod.setup.has_sidecar && pod.setup.runs_as_proxy)
    {
        let message =
            format!("{pods} run Ray with the proxy's id {PROXY_ID}, so its calls skip the sidecar.");
        report.add_with_fix(&rules::PROXY_IDENTITY, WHOLE_CLUSTER, message, fix(&pods));
    }

    let setting_of = |pod: &RayPod| {
        pod.setup.bypasses.iter().find_map(|(name, bypass)| {
            let group = plan.cluster.groups().zip(&plan.ports.groups).find(|(group, _)| is_in(pod, group));
            let serve = group.map(|(_, ports)| ports.serve.as_slice()).unwrap_or_default();
            let ports = bypassed_ports(
                plan,
                bypass,
                &pod.setup.ray_ports,
                serve,
                &mesh_plan.plan.snapshot.addresses(),
            );
            (!ports.is_empty()).then(|| (name.clone(), ports))
        })
    };
    if is_news(&rules::PORT_BYPASSES_MESH)
        && let Some(pods) = Pods::living(mesh_plan, |pod| pod.setup.has_sidecar && setting_of(pod).is_some())
        && let Some((name, ports)) = setting_of(pods.first)
    {
        let message = format!("{pods} have {name}, which takes ports {ports} out of the mesh.");
        report.add_with_fix(&rules::PORT_BYPASSES_MESH, WHOLE_CLUSTER, message, fix(&pods));
    }
}

pub fn peers_left_out(report: &mut Report, mesh_plan: &MeshPlan) {
    if !mesh_plan.peers.left_out.is_empty() {
        let consequence = peers::beyond_the_limit(&mesh_plan.plan);
        let message =
            format!("It has more than {} nodes. {consequence}", max_nodes(mesh_plan.plan.transport()));
        report.add(&rules::TOO_MANY_NODES, WHOLE_CLUSTER, message);
    }
}

/// Without a peer chain, a sidecar encrypts a call to a Pod only on a port that a headless Service declares.
pub fn undeclared_ports(report: &mut Report, mesh_plan: &MeshPlan) {
    let MeshPlan { plan, peers, listing, .. } = mesh_plan;
    if plan.data_plane() != DataPlane::Sidecar {
        return;
    }
    let listed: PortSet = listing.ports.keys().copied().collect();
    let mut declared = BTreeMap::new();
    let mut undeclared_of = |pod: &RayPod| {
        let of_its_group = declared.entry((pod.setup.kind, pod.setup.group.clone())).or_insert_with(|| {
            plan.cluster
                .group(pod.setup.kind, &pod.setup.group)
                .map(|group| declared_by_others(plan, group).union(&listed))
        });
        undeclared(pod, of_its_group.as_ref()?)
    };
    // Skip a Pod that raymesh did not admit, since a separate finding reports it.
    let is_judged = |pod: &RayPod| pod.setup.level.is_some() || plan.level() == Level::Off;
    let is_chained =
        |pod: &RayPod| plan.transport().has_envoy_filter() && !peers.left_out.contains(&pod.name);
    let is_at_fault = |pod: &RayPod| is_judged(pod) && !is_chained(pod) && undeclared_of(pod).is_some();
    let Some(pods) = Pods::living(mesh_plan, is_at_fault) else { return };

    let message = format!(
        "{pods} listen on {}, which no headless Service declares. Calls to them are plaintext, which STRICT refuses.",
        undeclared_of(pods.first).unwrap_or_default()
    );
    let fix = match plan.level() {
        Level::Off if plan.reason.is_by_hand() => {
            "Pin them and add them to your Service, or remove your set-up and let raymesh do it."
        }
        Level::Off | Level::Plain => "Let raymesh use level mtls or l7.",
        _ if !peers.left_out.is_empty() => rules::TOO_MANY_NODES.fix,
        _ => {
            "Give each port flag a plain number, keep worker ranges within the budget, or leave those flags to raymesh."
        }
    };
    report.add_with_fix(&rules::PORT_UNDECLARED, WHOLE_CLUSTER, message, fix);
}

fn is_in(pod: &RayPod, group: &Group) -> bool {
    group.node.kind == pod.setup.kind && group.name == pod.setup.group
}

/// The ports of a group that headless Services other than the mesh Service declare.
fn declared_by_others(plan: &Plan, group: &Group) -> PortSet {
    plan.other_services()
        .filter(|service| service.is_headless() && service.selects(&group.node.labels))
        .flat_map(Service::tcp_ports)
        .filter_map(|port| group.node.target_of(port))
        .collect()
}

/// Describes the ports that other nodes call on this Pod and that are not in `declared`.
fn undeclared(pod: &RayPod, declared: &PortSet) -> Option<String> {
    let ray_ports = &pod.setup.ray_ports;
    let has_random_port = ray_ports.random.iter().any(|role| role.is_called_by_nodes());
    match &ray_ports.workers {
        WorkerPorts::Given(workers) if !has_random_port => {
            let missing = ray_ports.fixed_between_nodes().union(workers).without(declared);
            (!missing.is_empty()).then(|| format!("ports {missing}"))
        }
        _ => Some("ports that are not pinned".to_owned()),
    }
}
