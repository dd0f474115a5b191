//! One node's port flags. The errors are those at which `ray start` aborts, or that Istio cannot carry.

use super::node::Site;
use super::report::Report;
use super::rules;
use crate::api::{Level, annotations};
use crate::istio::{self, Membership};
use crate::plan::{Plan, Ports};
use crate::ray::{Flag, NodeKind, PortSet, RayVersion, Role, Version, WorkerPorts};

/// Ray refuses a worker port below this.
const LOWEST_WORKER_PORT: u16 = 1024;

pub fn check(report: &mut Report, plan: &Plan, site: &Site) {
    let membership = plan.facts.membership(&plan.cluster, site.node);
    values(report, site, membership == Membership::Sidecar && !plan.has_peer_chains());
    missing_from_ray(report, site);
    backwards(report, site);
    overlaps(report, site);
    reserved(report, site, membership);
    tight(report, plan, site);
    neighbours(report, site);
}

fn values(report: &mut Report, site: &Site, must_be_declared: bool) {
    for (flag, value) in site.node.flags.iter().filter(|(flag, _)| flag.is_about_ports()) {
        let (name, path) = (flag.name(), site.flag_path(flag));
        let is_list = flag == Flag::WorkerPortList;
        if value.contains(['$', '`']) || (value.trim() == "0" && !is_list) {
            if must_be_declared {
                let message = format!(
                    "The {name} of {site} is not known before Ray runs, so no Service can declare it, and STRICT will refuse calls to it."
                );
                report.note(&rules::PORT_UNPINNED, &path, message);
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
                format!("The {name} of {site} has `{bad}`, which is not a port, so Ray will not start.");
            report.add(&rules::NOT_A_PORT, &path, message, format!("Give {form} from {lowest} to 65535."));
        } else if is_list && site.listeners.workers.given().is_some_and(|ports| ports.len() < entries.len()) {
            report.add(
                &rules::PORT_USED_TWICE,
                &path,
                format!("The {name} of {site} names a port twice, so `ray start` will abort."),
                "Remove the repeat.",
            );
        }
    }
}

fn missing_from_ray(report: &mut Report, site: &Site) {
    for (flag, _) in site.node.flags.iter() {
        let (name, version) = (flag.name(), site.node.version);
        let message = match (flag, version) {
            (Flag::Port, _) if site.node.kind == NodeKind::Worker => format!("Only a head takes --{name}"),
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
        report.note(
            &rules::FLAG_NOT_IN_RAY,
            &site.flag_path(flag),
            format!("{message}, so `ray start` will abort in {site}."),
        );
    }
}

fn backwards(report: &mut Report, site: &Site) {
    let bound =
        |flag, default: &u16| if site.flags.has(flag) { site.flags.port(flag) } else { Some(*default) };
    let (min, max) = (
        bound(Flag::MinWorkerPort, WorkerPorts::DEFAULT.start()),
        bound(Flag::MaxWorkerPort, WorkerPorts::DEFAULT.end()),
    );
    if let Some((min, max)) = min.zip(max).filter(|(min, max)| max <= min) {
        let message =
            format!("The worker ports of {site} run from {min} to {max}, so `ray start` will abort.");
        report.note(&rules::RANGE_BACKWARDS, &site.range_path(), message);
    }
}

/// As Ray's own check does it, which sets the head's two ports aside on workers too.
fn overlaps(report: &mut Report, site: &Site) {
    let mut ports: Vec<(Role, u16)> =
        site.listeners.fixed.iter().copied().filter(|(role, _)| role.flag().is_some()).collect();
    if site.node.kind == NodeKind::Worker {
        let set_aside = |role: Role| Some((role, site.flags.port(role.flag()?).or(role.default_port())?));
        ports.extend([Role::Dashboard, Role::Client].into_iter().filter_map(set_aside));
    }
    // So that of two roles with one port, the finding points at the one that the user wrote.
    ports.sort_by_key(|(role, _)| {
        role.flag().is_some_and(|flag| site.node.flags.has(flag) && *role != Role::Metrics)
    });
    let workers = site.listeners.workers.possible();
    for (index, &(role, port)) in ports.iter().enumerate() {
        if let Some((other, _)) = ports.iter().take(index).find(|(_, earlier)| *earlier == port) {
            let message = format!(
                "In {site}, port {port} is for both the {other} and the {role}, so `ray start` will abort."
            );
            report.add(
                &rules::PORT_USED_TWICE,
                &site.role_path(role),
                message,
                format!("Give the {role} another port."),
            );
        } else if workers.contains(port) {
            let message = format!(
                "In {site}, the {role}'s port {port} lies among the worker ports, so `ray start` will abort."
            );
            report.note(&rules::PORT_INSIDE_RANGE, &site.role_path(role), message);
        }
    }
}

fn reserved(report: &mut Report, site: &Site, membership: Membership) {
    let reserved: PortSet = istio::reserved_ports(membership).iter().copied().collect();
    for &(role, port) in
        site.listeners.fixed.iter().chain(site.serve).filter(|(_, port)| reserved.contains(*port))
    {
        let message =
            format!("In {site}, the {role}'s port {port} is one of Istio's own, so it cannot be reached.");
        report.note(&rules::RESERVED_PORT, &site.role_path(role), message);
    }
    let covered =
        site.listeners.workers.given().map(|workers| reserved.intersection(workers)).unwrap_or_default();
    if !covered.is_empty() {
        let message = format!(
            "The worker ports of {site} cover Istio's own {covered}. A task or actor that draws one will hang."
        );
        report.note(&rules::RANGE_COVERS_RESERVED, &site.range_path(), message);
    }
}

fn tight(report: &mut Report, plan: &Plan, site: &Site) {
    let (cpus, needed) = (site.node.cpus, Ports::needed_workers(site.node.cpus));
    if let Some(count) = site.listeners.workers.given().map(PortSet::len).filter(|&count| count < needed) {
        let message = format!(
            "With {cpus} CPUs, {site} has only {count} worker ports. Each task and actor takes one, and hangs if none is left."
        );
        let fix = if plan.level() == Level::Off || site.has_own_range() {
            format!("Widen the range to {needed} ports or more.")
        } else {
            format!("Raise {} towards {needed}.", annotations::WORKER_PORTS)
        };
        report.add(&rules::RANGE_TIGHT, &site.range_path(), message, fix);
    }
}

fn neighbours(report: &mut Report, site: &Site) {
    for &(role, port) in &site.listeners.fixed {
        let is_declared_beside =
            site.node.declared_ports.iter().any(|declared| declared.number == port && !declared.is_rays);
        if is_declared_beside || site.serve.iter().any(|&(_, serves)| serves == port) {
            let rival = if is_declared_beside { "another container" } else { "Serve" };
            let message = format!(
                "In {site}, {rival} wants port {port}, which is the {role}'s. Whichever starts second will fail."
            );
            report.note(&rules::PORT_CLASH, &site.role_path(role), message);
        }
    }
}
