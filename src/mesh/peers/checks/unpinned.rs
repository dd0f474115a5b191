//! Findings on calls that hang, and on listeners that cost too much, in a cluster without an
//! EnvoyFilter.

use crate::api::{Level, Transport, annotations, rules};
use crate::mesh::mode::{LISTENER_BUDGET, NoEnvoyFilter, Plan, Reason, is_too_large_to_list};
use crate::mesh::report::{NodeLocation, Report};
use crate::model::istio::DataPlane;

/// `root` is the path of the cluster's spec.
pub fn check(report: &mut Report, plan: &Plan, locations: &[NodeLocation], root: &str) {
    if plan.data_plane() != DataPlane::Sidecar || plan.transport().has_envoy_filter() {
        return;
    }
    let groups = format!("{root}.workerGroupSpecs");
    listeners(report, plan, &groups);

    let remedy = match plan.no_envoy_filter() {
        Some(cause) => cause.remedy(),
        None => "Let raymesh use level mtls or l7.",
    };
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
            serve(
                &format!("{}.env", location.container_path()),
                variable,
                location.to_string(),
            );
        }
    }
    // At lower levels the user sets up Ray's own ports, and other findings cover those.
    let (Transport::ListedPorts, Some(cause)) = (plan.transport(), plan.no_envoy_filter()) else {
        return;
    };
    for location in locations
        .iter()
        .filter(|location| location.node.has_accelerator)
    {
        let message = format!(
            "Under STRICT, Ray Train, torch.distributed, NCCL and vLLM will hang between nodes of {location}. They listen on random ports, and {cause}."
        );
        let path = format!("{}.resources", location.container_path());
        report.add_with_fix(&rules::TRAINING_HANGS, &path, message, remedy);
    }
}

fn listeners(report: &mut Report, plan: &Plan, path: &str) {
    let is_over = plan.level() == Level::Mtls
        && plan.mode.lists_worker_ports
        && is_too_large_to_list(&plan.cluster, &plan.overrides);
    let message = match plan.reason {
        Reason::TooManyListeners(_) => {
            format!(
                "raymesh leaves this cluster alone, so it will hang under STRICT: {}.",
                plan.reason
            )
        }
        _ if is_over => format!(
            "Every sidecar in the namespace gets a listener for each port of each Pod. At over {LISTENER_BUDGET}, it may run out of memory."
        ),
        _ => return,
    };
    let remedy = plan
        .no_envoy_filter()
        .map(NoEnvoyFilter::remedy)
        .unwrap_or_default();
    let fix = format!(
        "{remedy} Or use l7, or lower maxReplicas or {}.",
        annotations::WORKER_PORTS
    );
    report.add_if_certain_or_warn(!is_over, &rules::TOO_MANY_LISTENERS, path, &message, &fix);
}
