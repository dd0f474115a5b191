//! Checks on a cluster as a whole: its level, its Service's name and its groups.

use super::location::NodeLocation;
use super::report::{Report, key};
use super::{ports, rules};
use crate::api::{Level, annotations};
use crate::istio::DataPlane;
use crate::plan::Plan;
use crate::ray::{Address, Autoscaler, Flag, Paths, Role, WorkerPorts, Workload, WorkloadKind};

pub fn check(report: &mut Report, workload: &Workload, plan: &Plan, locations: &[NodeLocation]) {
    level(report, plan, workload.paths);
    // Other kinds generate their RayCluster, whose name is not known yet.
    if workload.kind == WorkloadKind::RayCluster {
        service_name(report, plan);
    }
    for location in locations {
        group(report, plan, location);
        if plan.cluster.autoscaler.is_some() {
            ports::assumed_port(report, location, Role::Gcs, "the autoscaler");
        }
    }
}

fn level(report: &mut Report, plan: &Plan, paths: Paths) {
    if let Some((obstacle, asked)) = plan.wish.refusal.zip(plan.overrides.level) {
        let fix = format!("Ask for {}, or remove {}.", obstacle.highest_level(), annotations::LEVEL);
        report.add_with_fix(
            &rules::LEVEL_CANNOT_WORK,
            &key(paths.annotations, annotations::LEVEL),
            format!("Level {asked} cannot work: {obstacle}."),
            fix,
        );
    }
}

fn service_name(report: &mut Report, plan: &Plan) {
    let name = &plan.names.service;
    if plan.level() != Level::Off && plan.is_mesh_name_taken() {
        report.add(
            &rules::SERVICE_NAME_TAKEN,
            "metadata.name",
            format!("Service {name} is not raymesh's, so the nodes' names will not resolve."),
        );
    }
}

fn group(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let Some((group, path)) = &location.group else { return };
    let data_plane = plan.next_data_plane(location.node);
    for name in &group.unquoted_params {
        report.add(
            &rules::PARAM_NOT_A_STRING,
            &key(&format!("{path}.rayStartParams"), name),
            format!("The {name} of {location} is not a string, so the API server will refuse it."),
        );
    }
    membership(report, plan, location);
    if group.shares_a_hostname() {
        report.add(
            &rules::SHARED_HOSTNAME,
            &location.pod_path("spec.hostname"),
            format!("Every Pod of {location} has the same hostname, so calls to it can reach the wrong one."),
        );
    }
    if location.node.address == Address::Name && plan.cluster.autoscaler == Some(Autoscaler::V1) {
        let message = format!(
            "Autoscaler v1 knows nodes by Pod IP, and {location} advertises a name, so idle nodes will never be removed."
        );
        report.add(&rules::NAMES_WITH_AUTOSCALER_V1, &location.flag_path(Flag::NodeIpAddress), message);
    }
    let is_unpinned = |role: &&Role| {
        role.is_called_by_nodes() && role.flag().is_some_and(|flag| !location.node.flags.has(flag))
    };
    let mut unpinned: Vec<&str> = location
        .ray_ports
        .random
        .iter()
        .filter(is_unpinned)
        .filter_map(|role| Some(role.flag()?.name()))
        .collect();
    unpinned
        .extend((location.ray_ports.workers == WorkerPorts::Default).then_some(Flag::MaxWorkerPort.name()));
    if plan.reason.is_by_hand() && data_plane == DataPlane::Sidecar && !unpinned.is_empty() {
        let message = format!(
            "This cluster is set up by hand, and {location} lacks {}. STRICT will refuse calls to the ports that Ray then picks.",
            unpinned.join(", ")
        );
        report.add_with_fix(
            &rules::PORT_UNPINNED,
            &format!("{path}.rayStartParams"),
            message,
            "Add them, or remove your set-up and let raymesh do it.",
        );
    }
}

fn membership(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    if location.node.host_network {
        let message = format!(
            "Istio leaves {location} out of the mesh, because it uses hostNetwork. raymesh leaves the whole cluster alone."
        );
        return report.add(&rules::HOST_NETWORK, &location.pod_path("spec.hostNetwork"), message);
    }
    let head = &plan.cluster.head.node;
    // If the running Pods have another data plane than the labels now give, other findings report that.
    if head.host_network || plan.next_data_plane(head) != plan.data_plane() {
        return;
    }
    let (heads, groups) = match (plan.data_plane(), plan.next_data_plane(location.node)) {
        (DataPlane::Outside, DataPlane::Ambient | DataPlane::Sidecar) => ("outside the mesh", "in it"),
        (DataPlane::Ambient | DataPlane::Sidecar, DataPlane::Outside) => ("in the mesh", "outside it"),
        // A sidecar calls the address of an ambient Pod in plaintext.
        (DataPlane::Sidecar, DataPlane::Ambient) => ("behind a sidecar", "in ambient mode"),
        (DataPlane::Ambient, DataPlane::Sidecar) => ("in ambient mode", "behind a sidecar"),
        _ => return,
    };
    let message = format!("The head is {heads} and {location} is {groups}, so STRICT will keep them apart.");
    report.add(&rules::MIXED_MEMBERSHIP, &location.pod_path("metadata"), message);
}
