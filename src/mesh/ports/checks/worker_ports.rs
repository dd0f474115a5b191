//! Whether a node has enough worker ports. A task or actor that finds no free port hangs without an
//! error.

use crate::api::annotations::WORKER_PORTS;
use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::ports::pinning::Ports;
use crate::mesh::report::{NodeLocation, Report, key};
use crate::model::k8s::PortSet;
use crate::model::kuberay::Paths;
use crate::model::ray::{Flag, WorkerPorts};

/// No node is known to need more than this many.
const PLENTY: usize = 1000;

pub fn check_node(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let Some(count) = location.ray_ports.workers.given().map(PortSet::len) else {
        return;
    };
    let (cpus, is_sized_by_user) = (location.node.cpus, plan.overrides.worker_ports.is_some());
    let needed = cpus.needed_worker_ports();
    let (shortage, remedy) = if count < needed {
        let shortage = format!(
            "With num-cpus at {}, {location} has only {count} worker ports",
            cpus.count()
        );
        if location.has_own_range() {
            (
                shortage,
                format!(
                    "Widen the range to {needed} ports or more, or remove it and set {WORKER_PORTS}"
                ),
            )
        } else {
            (shortage, format!("Raise {WORKER_PORTS} towards {needed}"))
        }
    } else if is_sized_by_user || count >= PLENTY || location.group.is_none() {
        return;
    } else if let Some(meant) = meant_by_lone_maximum(location)
        && count < meant / 2
    {
        let shortage = format!(
            "To Ray its max-worker-port means {meant} ports, but {location} can get only {count}"
        );
        (
            shortage,
            format!("Give min-worker-port too, or set {WORKER_PORTS}"),
        )
    } else if !cpus.are_known()
        && !location.node.flags.has(Flag::MaxWorkerPort)
        && !location.node.flags.has(Flag::WorkerPortList)
    {
        let shortage = format!(
            "Nothing says how many CPUs {location} has, so it gets only {count} worker ports"
        );
        (
            shortage,
            format!("Give it a CPU limit or num-cpus, or set {WORKER_PORTS}"),
        )
    } else {
        return;
    };
    let message = format!("{shortage}. Each task and actor takes one, and hangs if none is left.");
    report.add_with_fix(
        &rules::RANGE_TIGHT,
        &location.range_path(),
        message,
        format!("{remedy}. {}", without_sizing(plan)),
    );
}

/// How many ports Ray would use, if the user gave only the range's end.
fn meant_by_lone_maximum(location: &NodeLocation) -> Option<usize> {
    let flags = &location.node.flags;
    if flags.has(Flag::MinWorkerPort) || flags.has(Flag::WorkerPortList) {
        return None;
    }
    let max = flags.port(Flag::MaxWorkerPort)?;
    Some((*WorkerPorts::DEFAULT.start()..=max).len())
}

pub fn check_budget(
    report: &mut Report,
    plan: &Plan,
    ports: &Ports,
    locations: &[NodeLocation],
    paths: Paths,
) {
    if !plan.mode.lists_worker_ports {
        return;
    }
    let (budget, most) = (ports.budget, ports.most_workers);
    let widest = locations
        .iter()
        .filter(|location| location.has_own_range())
        .max_by_key(|location| location.ray_ports.workers.given().map(PortSet::len));
    if let Some(asked) = plan.overrides.worker_ports
        && usize::from(asked.get()) > most
    {
        let message = format!(
            "{asked} worker ports are more than fit in the mesh Service, which may list {budget} ports in all."
        );
        let fix = format!(
            "Set {WORKER_PORTS} to {most} or fewer. {}",
            without_sizing(plan)
        );
        report.add_with_fix(
            &rules::OVER_BUDGET,
            &key(paths.annotations, WORKER_PORTS),
            message,
            fix,
        );
    } else if let Some(location) = widest
        && ports.listed().len() > budget
    {
        let message = format!(
            "With the worker ports of {location}, the mesh Service would need more than its {budget} ports. Calls to the rest will hang."
        );
        let fix = format!(
            "Narrow the range, or remove it and set {WORKER_PORTS}. {}",
            without_sizing(plan)
        );
        report.add_with_fix(&rules::OVER_BUDGET, &location.range_path(), message, fix);
    }
}

/// Advice on where the worker range needs no sizing.
fn without_sizing(plan: &Plan) -> &'static str {
    if plan.mode.has_unlisted_worker_ports() {
        "Without either, a node has thousands."
    } else if plan.transport().has_envoy_filter() {
        "Once the cluster has been suspended and resumed, a node can have thousands."
    } else {
        "With sidecars and EnvoyFilters, a node has thousands."
    }
}
