//! Checks on a group's `rayStartParams`.

use super::conflicts;
use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::report::{NodeLocation, Report, key};
use crate::model::istio::DataPlane;
use crate::model::ray::{Flag, Role, WorkerPorts};

pub fn check(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let Some((group, path)) = &location.group else {
        return;
    };
    let data_plane = plan.next_data_plane(location.node);
    for name in &group.unquoted_params {
        report.add(
            &rules::PARAM_NOT_A_STRING,
            &key(&format!("{path}.rayStartParams"), name),
            format!("The {name} of {location} is not a string, so the API server will refuse it."),
        );
    }
    let is_unpinned = |role: &&Role| {
        role.is_called_by_nodes()
            && role
                .flag()
                .is_some_and(|flag| !location.node.flags.has(flag))
    };
    let mut unpinned: Vec<&str> = location
        .ray_ports
        .random
        .iter()
        .filter(is_unpinned)
        .filter_map(|role| Some(role.flag()?.name()))
        .collect();
    if location.ray_ports.workers == WorkerPorts::Default {
        unpinned.push(Flag::MaxWorkerPort.name());
    }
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
    if plan.cluster.autoscaler.is_some() {
        conflicts::assumed_port(report, location, Role::Gcs, "the autoscaler");
    }
}
