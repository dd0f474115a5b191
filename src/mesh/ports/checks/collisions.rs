//! Findings on the ports that a cluster shares with other Services.

use crate::api::annotations::PROTOCOLS;
use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::ports::collisions::Collisions;
use crate::mesh::ports::reserved_ports::colliding_ephemeral_ports;
use crate::mesh::ports::service_ports::ServicePorts;
use crate::mesh::report::Report;

/// Reports the colliding ports that a node may bind without anybody having chosen them.
pub fn check(
    report: &mut Report,
    plan: &Plan,
    service_ports: &ServicePorts,
    collisions: &Collisions,
    path: &str,
) {
    let of_workers = collisions
        .remaining
        .intersection(&service_ports.unlisted_workers);
    let ephemeral = colliding_ephemeral_ports(plan, collisions).without(&of_workers);
    for (rule, ports, victim) in [
        (&rules::WORKER_PORTS_COLLIDE, of_workers, "a task or actor"),
        (&rules::EPHEMERAL_PORTS_COLLIDE, ephemeral, "a server"),
    ] {
        if ports.is_empty() {
            continue;
        }
        let message = format!(
            "Other Services have listeners on ports that nodes may bind and that raymesh cannot reclaim, so calls to {victim} on one are plaintext: {ports}."
        );
        let fix = format!(
            "{} Or name a port as tcp in {PROTOCOLS}, which costs each sidecar a listener for every Pod.",
            rule.fix
        );
        report.add_with_fix(rule, path, message, fix);
    }
    lost_routes(report, plan, collisions, path);
}

fn lost_routes(report: &mut Report, plan: &Plan, collisions: &Collisions, path: &str) {
    let lost = collisions
        .removed
        .intersection(&plan.snapshot.http_ports.unrelated);
    if !lost.is_empty() {
        let message = format!(
            "Another Service routes HTTP on ports {lost}, on which the nodes call each other. Ray comes first, so the nodes call that Service without its routes and without mTLS."
        );
        report.add(&rules::ROUTES_LOST, path, message);
    }
}
