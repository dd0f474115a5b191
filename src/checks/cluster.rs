//! A cluster as a whole.

use super::location::NodeLocation;
use super::report::{Report, key};
use super::rules;
use crate::api::{Level, annotations};
use crate::istio::DataPlane;
use crate::k8s::PortSet;
use crate::plan::{Plan, WorkerRoute};
use crate::ray::{Address, Autoscaler, Flag, Role, WorkerPorts, Workload, WorkloadKind};

pub fn check(report: &mut Report, workload: &Workload, plan: &Plan, locations: &[NodeLocation]) {
    let root = workload.kind.cluster_path();
    level(report, plan);
    // A generated cluster's name is not known yet.
    if workload.kind == WorkloadKind::RayCluster {
        service_name(report, plan);
    }
    budget(report, plan, locations);
    for location in locations {
        group(report, plan, location);
        assumed_ports(report, plan, location);
    }
    if plan.data_plane() != DataPlane::Sidecar {
        return;
    }
    if let Some(head) = locations.first() {
        head_ports(report, plan, head);
    }
    if workload
        .submitter
        .as_ref()
        .is_some_and(|pod| plan.facts.template_data_plane(&plan.cluster, pod) == DataPlane::Outside)
    {
        let message =
            "The submitter is outside the mesh and the head is in it, so STRICT will refuse the job.";
        report.add(
            &rules::MIXED_MEMBERSHIP,
            &format!("{}.submitterPodTemplate", workload.kind.job_path()),
            message,
        );
    }
    if plan.cluster.denies_egress {
        let message = "KubeRay's NetworkPolicy denies egress, and makes no exception for DNS or istiod. Sidecars need both.";
        report.add(&rules::EGRESS_DENIED, &format!("{root}.networkPolicy"), message);
    }
}

fn level(report: &mut Report, plan: &Plan) {
    if let Some((obstacle, asked)) = plan.decision.refusal.zip(plan.overrides.level) {
        let fix = format!("Ask for {}, or remove {}.", obstacle.highest_level(), annotations::LEVEL);
        report.add_with_fix(
            &rules::LEVEL_CANNOT_WORK,
            &key("metadata.annotations", annotations::LEVEL),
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

fn budget(report: &mut Report, plan: &Plan, locations: &[NodeLocation]) {
    if plan.ports.worker_route != WorkerRoute::Listed {
        return;
    }
    let (budget, listed) = (plan.ports.budget, plan.ports.listed());
    let widest = locations
        .iter()
        .filter(|location| location.has_own_range())
        .max_by_key(|location| location.ray_ports.workers.given().map(PortSet::len));
    if let Some(asked) =
        plan.overrides.worker_ports.filter(|asked| usize::from(asked.get()) > plan.ports.most_workers)
    {
        let message = format!(
            "{asked} worker ports are more than fit in the mesh Service, which may list {budget} ports in all."
        );
        report.add_with_fix(
            &rules::OVER_BUDGET,
            &key("metadata.annotations", annotations::WORKER_PORTS),
            message,
            format!("Ask for {} or fewer.", plan.ports.most_workers),
        );
    } else if let Some(location) = widest.filter(|_| listed.len() > budget) {
        let message = format!(
            "With the worker ports of {location}, the mesh Service would need more than its {budget} ports. Calls to the rest will hang."
        );
        report.add(&rules::OVER_BUDGET, &location.range_path(), message);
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
    if plan.decision.reason.is_by_hand() && data_plane == DataPlane::Sidecar && !unpinned.is_empty() {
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
    // Where running Pods hold a data plane that the labels no longer give, other findings say so.
    if head.host_network || plan.next_data_plane(head) != plan.data_plane() {
        return;
    }
    let (heads, groups) = match (plan.data_plane(), plan.next_data_plane(location.node)) {
        (DataPlane::Outside, DataPlane::Ambient | DataPlane::Sidecar) => ("outside", "in"),
        (DataPlane::Ambient | DataPlane::Sidecar, DataPlane::Outside) => ("in", "outside"),
        _ => return,
    };
    let message = format!(
        "The head is {heads} the mesh and {location} is {groups} it, so STRICT will keep them apart."
    );
    report.add(&rules::MIXED_MEMBERSHIP, &location.pod_path("metadata"), message);
}

fn assumed_ports(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let probed = (!location.node.has_own_probes).then_some("KubeRay's probes before 1.6");
    let assumed = [
        (Role::AgentHttp, probed),
        (Role::Dashboard, probed),
        (Role::Gcs, plan.cluster.autoscaler.map(|_| "the autoscaler")),
    ];
    for (role, by) in assumed {
        if let (Some(port), Some(usual), Some(by)) = (location.ray_ports.port(role), role.default_port(), by)
            && port != usual
        {
            report.add(
                &rules::ASSUMED_PORT_MOVED,
                &location.role_path(role),
                format!("In {location} the {role} is on {port}, but {by} will look for it on {usual}."),
            );
        }
    }
}

fn head_ports(report: &mut Report, plan: &Plan, head: &NodeLocation) {
    let declared = head.node.declared_ports.iter().filter(|port| port.is_rays).map(|port| port.number);
    let in_head_service =
        plan.cluster.head_service.iter().flat_map(|service| &service.spec.ports).map(|port| port.port);
    let has_any = declared.clone().next().is_some();
    let declared: PortSet = declared.chain(in_head_service).collect();
    let wanted: PortSet = [Role::Gcs, Role::Dashboard, Role::Client]
        .into_iter()
        .filter_map(|role| head.ray_ports.port(role))
        .collect();
    let dropped = wanted.without(&declared);
    if has_any && !dropped.is_empty() {
        let message = format!(
            "The head declares ports, so KubeRay leaves {dropped} out of the head Service. Under STRICT they cannot be reached through it."
        );
        report.add_with_fix(
            &rules::HEAD_PORT_DROPPED,
            &format!("{}.ports", head.container_path()),
            message,
            format!("Declare {dropped} too."),
        );
    }
}
