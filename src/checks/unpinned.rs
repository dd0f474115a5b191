//! Findings on calls that hang, and on listeners that cost too much, where peer chains are missing or another
//! listener takes the call.

use super::location::NodeLocation;
use super::report::Report;
use super::{peers, rules};
use crate::api::Level;
use crate::api::annotations::{self, PROTOCOLS};
use crate::istio::DataPlane;
use crate::plan::{LISTENER_BUDGET, MeshPlan, NoEnvoyFilter, Plan, Reason, Transport, WorkerRoute};

/// `root` is the path of the cluster's spec.
pub fn check(report: &mut Report, mesh_plan: &MeshPlan, locations: &[NodeLocation], root: &str) {
    let plan = &mesh_plan.plan;
    if plan.data_plane() != DataPlane::Sidecar {
        return;
    }
    let groups = format!("{root}.workerGroupSpecs");
    listeners(report, plan, &groups);
    if let Some(form) = plan.transport.peer_form() {
        shadowed(report, mesh_plan, root);
        return peers::check(report, mesh_plan, form, root);
    }

    let remedy = plan.no_envoy_filter().map_or("Let raymesh use level mtls or l7.", NoEnvoyFilter::remedy);
    let mut serve = |path: &str, variable: &str, whose: String| {
        let message = format!(
            "With {variable}, Serve's replicas in {whose} listen on ports that no Service declares. Under STRICT, calls to them will hang."
        );
        report.add_with_fix(
            &rules::RANDOM_PORTS,
            path,
            message,
            format!("{remedy} Or turn the setting off."),
        );
    };
    if let Some(variable) = plan.snapshot.serve.switches.random_ports {
        serve("spec.serveConfigV2", variable, "an application".to_owned());
    }
    for location in locations {
        if let Some(variable) = location.node.serve_switches.random_ports {
            serve(&format!("{}.env", location.container_path()), variable, location.to_string());
        }
    }
    // At lower levels the user sets up Ray's own ports, and other findings cover those.
    let Transport::ListedPorts(cause) = plan.transport else { return };
    for location in locations.iter().filter(|location| location.node.has_accelerator) {
        let message = format!(
            "Under STRICT, Ray Train, torch.distributed, NCCL and vLLM will hang between nodes of {location}. They listen on random ports, and {cause}."
        );
        let path = format!("{}.resources", location.container_path());
        report.add_with_fix(&rules::TRAINING_HANGS, &path, message, remedy);
    }
}

fn listeners(report: &mut Report, plan: &Plan, path: &str) {
    let is_over = plan.level() == Level::Mtls
        && plan.ports.worker_route == WorkerRoute::Listed
        && plan.ports.listeners_for(plan.cluster.max_pods()) > LISTENER_BUDGET;
    let message = match plan.decision.reason {
        Reason::TooManyListeners(_) => format!(
            "raymesh leaves this cluster alone, so it will hang under STRICT: {}.",
            plan.decision.reason
        ),
        _ if is_over => format!(
            "Every sidecar in the namespace gets a listener for each port of each Pod. At over {LISTENER_BUDGET}, it may run out of memory."
        ),
        _ => return,
    };
    let remedy = plan.no_envoy_filter().map(NoEnvoyFilter::remedy).unwrap_or_default();
    let fix = format!("{remedy} Or use l7, or lower maxReplicas or {}.", annotations::WORKER_PORTS);
    report.add_with_fix(&rules::TOO_MANY_LISTENERS, path, message, fix);
}

fn shadowed(report: &mut Report, mesh_plan: &MeshPlan, path: &str) {
    let MeshPlan { plan, listing, .. } = mesh_plan;
    let why_not_listed = if plan.transport.is_matcher_only() {
        "The mesh Service of a large cluster takes up no such port"
    } else if plan.snapshot.pods.is_empty() || plan.is_strict() {
        "The mesh Service has no room for them, within its budgets for ports and listeners"
    } else {
        "The mesh Service takes up such ports under running Pods only if they are STRICT, and within its budgets"
    };
    for (rule, ports, victim) in [
        (&rules::WORKER_PORTS_SHADOWED, &listing.shadowed_workers, "a task or actor"),
        (&rules::EPHEMERAL_PORTS_SHADOWED, &listing.shadowed_ephemeral, "a server"),
    ] {
        if !ports.is_empty() {
            let message = format!(
                "Other Services route HTTP on ports that nodes may bind, so calls to {victim} on one are plaintext. {why_not_listed}: {ports}."
            );
            let fix = format!(
                "{} Or name a port as tcp in {PROTOCOLS}, which costs each sidecar a listener for every Pod.",
                rule.fix
            );
            report.add_with_fix(rule, path, message, fix);
        }
    }
}
