//! Conflicts among one node's ports. A conflict is an error if `ray start` aborts on it, or if
//! Istio cannot carry the port.

use super::flags;
use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::report::{NodeLocation, Report};
use crate::model::istio::{self, DataPlane};
use crate::model::k8s::PortSet;
use crate::model::ray::{Flag, NodeKind, Role, WorkerPorts};

pub fn check(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let data_plane = plan.next_data_plane(location.node);
    flags::check(
        report,
        location,
        data_plane == DataPlane::Sidecar && !plan.transport().has_envoy_filter(),
    );
    backwards(report, location);
    overlaps(report, location);
    reserved(report, location, data_plane);
    neighbours(report, location);
}

fn backwards(report: &mut Report, location: &NodeLocation) {
    let bound = |flag, default: &u16| {
        if location.flags.has(flag) {
            location.flags.port(flag)
        } else {
            Some(*default)
        }
    };
    let (min, max) = (
        bound(Flag::MinWorkerPort, WorkerPorts::DEFAULT.start()),
        bound(Flag::MaxWorkerPort, WorkerPorts::DEFAULT.end()),
    );
    if let (Some(min), Some(max)) = (min, max)
        && max <= min
    {
        let message = format!(
            "The worker ports of {location} run from {min} to {max}, so `ray start` will abort."
        );
        report.add(&rules::RANGE_BACKWARDS, &location.range_path(), message);
    }
}

/// Finds overlapping ports as Ray's own check does, which reserves the dashboard's and Ray Client's
/// ports on workers too.
fn overlaps(report: &mut Report, location: &NodeLocation) {
    let mut ports: Vec<(Role, u16)> = location
        .ray_ports
        .fixed
        .iter()
        .copied()
        .filter(|(role, _)| role.flag().is_some())
        .collect();
    if location.node.kind == NodeKind::Worker {
        let set_aside = |role: Role| {
            Some((
                role,
                location.flags.port(role.flag()?).or(role.default_port())?,
            ))
        };
        ports.extend(
            [Role::Dashboard, Role::Client]
                .into_iter()
                .filter_map(set_aside),
        );
    }
    // Sort the user's own flags last, so that the finding for a shared port points at the user's
    // flag.
    ports.sort_by_key(|(role, _)| {
        role.flag()
            .is_some_and(|flag| location.node.flags.has(flag) && *role != Role::Metrics)
    });
    let workers = location.ray_ports.workers.possible();
    for (index, &(role, port)) in ports.iter().enumerate() {
        if let Some((other, _)) = ports
            .iter()
            .take(index)
            .find(|(_, earlier)| *earlier == port)
        {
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
            report.add(
                &rules::PORT_INSIDE_RANGE,
                &location.role_path(role),
                message,
            );
        }
    }
}

fn reserved(report: &mut Report, location: &NodeLocation, data_plane: DataPlane) {
    let reserved: PortSet = istio::reserved_ports(data_plane).iter().copied().collect();
    for &(role, port) in location
        .ray_ports
        .fixed
        .iter()
        .chain(location.serve)
        .filter(|(_, port)| reserved.contains(*port))
    {
        let message = format!(
            "In {location}, the {role}'s port {port} is one of Istio's own, so it cannot be reached."
        );
        report.add(&rules::RESERVED_PORT, &location.role_path(role), message);
    }
    let covered = location
        .ray_ports
        .workers
        .given()
        .map(|workers| reserved.intersection(workers))
        .unwrap_or_default();
    // Ambient mode is safe: ztunnel binds its ports before Ray starts, and Ray skips a port that is
    // in use.
    if !covered.is_empty() && data_plane == DataPlane::Sidecar {
        let message = format!(
            "The worker ports of {location} cover Istio's own {covered}. A task or actor that binds one will hang."
        );
        report.add(
            &rules::RANGE_COVERS_RESERVED,
            &location.range_path(),
            message,
        );
    }
}

fn neighbours(report: &mut Report, location: &NodeLocation) {
    for &(role, port) in &location.ray_ports.fixed {
        let is_declared_beside = location
            .node
            .declared_ports
            .iter()
            .any(|declared| declared.number == port && !declared.is_rays);
        if is_declared_beside || location.serve.iter().any(|&(_, serves)| serves == port) {
            let rival = if is_declared_beside {
                "another container"
            } else {
                "Serve"
            };
            let message = format!(
                "In {location}, {rival} wants port {port}, which is the {role}'s. Whichever starts second will fail."
            );
            report.add(&rules::PORT_CLASH, &location.role_path(role), message);
        }
    }
}

/// Reports a role that is not on its default port, although the component `by` assumes that it is.
pub fn assumed_port(report: &mut Report, location: &NodeLocation, role: Role, by: &str) {
    if let Some(port) = location.ray_ports.port(role)
        && let Some(usual) = role.default_port()
        && port != usual
    {
        let message =
            format!("In {location} the {role} is on {port}, but {by} will look for it on {usual}.");
        report.add(
            &rules::ASSUMED_PORT_MOVED,
            &location.role_path(role),
            message,
        );
    }
}
