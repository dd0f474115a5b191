//! One node's port flags. The errors are those at which `ray start` aborts, or that Istio cannot carry.

use super::location::NodeLocation;
use super::report::Report;
use super::rules;
use crate::api::{Level, annotations};
use crate::istio::{self, DataPlane};
use crate::k8s::{PortSet, Version};
use crate::plan::{Plan, Ports, Transport};
use crate::ray::{Flag, NodeKind, RayVersion, Role, WorkerPorts};

/// Ray refuses a worker port below this.
const LOWEST_WORKER_PORT: u16 = 1024;

pub fn check(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let data_plane = plan.next_data_plane(location.node);
    values(report, location, data_plane == DataPlane::Sidecar && plan.transport != Transport::PeerChains);
    missing_from_ray(report, location);
    backwards(report, location);
    overlaps(report, location);
    reserved(report, location, data_plane);
    tight(report, plan, location);
    neighbours(report, location);
}

fn values(report: &mut Report, location: &NodeLocation, must_be_declared: bool) {
    for (flag, value) in location.node.flags.iter().filter(|(flag, _)| flag.is_about_ports()) {
        let (name, path) = (flag.name(), location.flag_path(flag));
        let is_list = flag == Flag::WorkerPortList;
        if value.contains(['$', '`']) || (value.trim() == "0" && !is_list) {
            if must_be_declared {
                let message = format!(
                    "The {name} of {location} is not known before Ray runs, so no Service can declare it, and STRICT will refuse calls to it."
                );
                report.add(&rules::PORT_UNPINNED, &path, message);
            }
            continue;
        }
        let lowest = if is_list || matches!(flag, Flag::MinWorkerPort | Flag::MaxWorkerPort) {
            LOWEST_WORKER_PORT
        } else {
            1
        };
        let entries: Vec<&str> = if is_list { value.split(',').collect() } else { vec![value] };
        if let Some(bad) =
            entries.iter().find(|entry| !entry.trim().parse::<u16>().is_ok_and(|port| port >= lowest))
        {
            let form = if is_list { "numbers with commas between, each" } else { "a number" };
            let message =
                format!("The {name} of {location} has `{bad}`, which is not a port, so Ray will not start.");
            report.add_with_fix(
                &rules::NOT_A_PORT,
                &path,
                message,
                format!("Give {form} from {lowest} to 65535."),
            );
        } else if is_list
            && location.ray_ports.workers.given().is_some_and(|ports| ports.len() < entries.len())
        {
            report.add_with_fix(
                &rules::PORT_USED_TWICE,
                &path,
                format!("The {name} of {location} names a port twice, so `ray start` will abort."),
                "Remove the repeat.",
            );
        }
    }
}

fn missing_from_ray(report: &mut Report, location: &NodeLocation) {
    for (flag, _) in location.node.flags.iter() {
        let (name, version) = (flag.name(), location.node.version);
        let message = match (flag, version) {
            (Flag::Port, _) if location.node.kind == NodeKind::Worker => {
                format!("Only a head takes --{name}")
            }
            (Flag::DashboardGrpcPort, RayVersion::Certain(ray)) if ray >= Version::new(2, 48) => {
                format!("Ray {ray} has no --{name}")
            }
            (Flag::GcsServerPort, RayVersion::Certain(ray)) if ray >= Version::new(2, 61) => {
                format!("Ray {ray} has no --{name}")
            }
            (Flag::RuntimeEnvAgentPort, RayVersion::Certain(ray)) if ray < Version::new(2, 7) => {
                format!("Ray {ray} has no --{name}")
            }
            _ => continue,
        };
        report.add(
            &rules::FLAG_NOT_IN_RAY,
            &location.flag_path(flag),
            format!("{message}, so `ray start` will abort in {location}."),
        );
    }
}

fn backwards(report: &mut Report, location: &NodeLocation) {
    let bound = |flag, default: &u16| {
        if location.flags.has(flag) { location.flags.port(flag) } else { Some(*default) }
    };
    let (min, max) = (
        bound(Flag::MinWorkerPort, WorkerPorts::DEFAULT.start()),
        bound(Flag::MaxWorkerPort, WorkerPorts::DEFAULT.end()),
    );
    if let Some((min, max)) = min.zip(max).filter(|(min, max)| max <= min) {
        let message =
            format!("The worker ports of {location} run from {min} to {max}, so `ray start` will abort.");
        report.add(&rules::RANGE_BACKWARDS, &location.range_path(), message);
    }
}

/// As Ray's own check does it, which sets the head's two ports aside on workers too.
fn overlaps(report: &mut Report, location: &NodeLocation) {
    let mut ports: Vec<(Role, u16)> =
        location.ray_ports.fixed.iter().copied().filter(|(role, _)| role.flag().is_some()).collect();
    if location.node.kind == NodeKind::Worker {
        let set_aside = |role: Role| Some((role, location.flags.port(role.flag()?).or(role.default_port())?));
        ports.extend([Role::Dashboard, Role::Client].into_iter().filter_map(set_aside));
    }
    // So that of two roles with one port, the finding points at the one that the user wrote.
    ports.sort_by_key(|(role, _)| {
        role.flag().is_some_and(|flag| location.node.flags.has(flag) && *role != Role::Metrics)
    });
    let workers = location.ray_ports.workers.possible();
    for (index, &(role, port)) in ports.iter().enumerate() {
        if let Some((other, _)) = ports.iter().take(index).find(|(_, earlier)| *earlier == port) {
            let message = format!(
                "In {location}, port {port} is for both the {other} and the {role}, so `ray start` will abort."
            );
            report.add_with_fix(
                &rules::PORT_USED_TWICE,
                &location.role_path(role),
                message,
                format!("Give the {role} another port."),
            );
        } else if workers.contains(port) {
            let message = format!(
                "In {location}, the {role}'s port {port} lies among the worker ports, so `ray start` will abort."
            );
            report.add(&rules::PORT_INSIDE_RANGE, &location.role_path(role), message);
        }
    }
}

fn reserved(report: &mut Report, location: &NodeLocation, data_plane: DataPlane) {
    let reserved: PortSet = istio::reserved_ports(data_plane).iter().copied().collect();
    for &(role, port) in
        location.ray_ports.fixed.iter().chain(location.serve).filter(|(_, port)| reserved.contains(*port))
    {
        let message = format!(
            "In {location}, the {role}'s port {port} is one of Istio's own, so it cannot be reached."
        );
        report.add(&rules::RESERVED_PORT, &location.role_path(role), message);
    }
    let covered =
        location.ray_ports.workers.given().map(|workers| reserved.intersection(workers)).unwrap_or_default();
    if !covered.is_empty() {
        let message = format!(
            "The worker ports of {location} cover Istio's own {covered}. A task or actor that binds one will hang."
        );
        report.add(&rules::RANGE_COVERS_RESERVED, &location.range_path(), message);
    }
}

fn tight(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let (cpus, needed) = (location.node.cpus, Ports::needed_workers(location.node.cpus));
    if let Some(count) = location.ray_ports.workers.given().map(PortSet::len).filter(|&count| count < needed)
    {
        let message = format!(
            "With {cpus} CPUs, {location} has only {count} worker ports. Each task and actor takes one, and hangs if none is left."
        );
        let fix = if plan.level() == Level::Off || location.has_own_range() {
            format!("Widen the range to {needed} ports or more.")
        } else {
            format!("Raise {} towards {needed}.", annotations::WORKER_PORTS)
        };
        report.add_with_fix(&rules::RANGE_TIGHT, &location.range_path(), message, fix);
    }
}

fn neighbours(report: &mut Report, location: &NodeLocation) {
    for &(role, port) in &location.ray_ports.fixed {
        let is_declared_beside =
            location.node.declared_ports.iter().any(|declared| declared.number == port && !declared.is_rays);
        if is_declared_beside || location.serve.iter().any(|&(_, serves)| serves == port) {
            let rival = if is_declared_beside { "another container" } else { "Serve" };
            let message = format!(
                "In {location}, {rival} wants port {port}, which is the {role}'s. Whichever starts second will fail."
            );
            report.add(&rules::PORT_CLASH, &location.role_path(role), message);
        }
    }
}
