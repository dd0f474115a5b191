//! The user's Istio policies, as they bear on one cluster.

use super::report::Report;
use super::rules;
use crate::istio::{DataPlane, Peer};
use crate::k8s::PortSet;
use crate::plan::MeshPlan;

/// `path` is that of the cluster's spec.
pub fn check(report: &mut Report, mesh_plan: &MeshPlan, path: &str) {
    mtls_turned_off(report, mesh_plan, path);
    nodes_cut_off(report, mesh_plan, path);
    users_rules(report, mesh_plan, path);
}

fn mtls_turned_off(report: &mut Report, MeshPlan { plan, mesh, hosts, .. }: &MeshPlan, path: &str) {
    if plan.data_plane() != DataPlane::Sidecar {
        return;
    }
    let mut users_rules = hosts.iter().filter_map(|host| host.users_destination_rule.as_ref());
    let culprit = if let Some(policy) = plan.mtls_disabled_by(&mesh.policies) {
        format!("PeerAuthentication {policy}")
    } else if let Some(rule) = users_rules.find(|rule| rule.turns_mtls_off()) {
        format!("DestinationRule {}", rule.metadata)
    } else {
        return;
    };
    let message =
        format!("{culprit} turns Istio's mTLS off for Ray's ports, so raymesh makes no DestinationRule.");
    report.add(&rules::MTLS_TURNED_OFF, path, message);
}

fn users_rules(report: &mut Report, mesh_plan: &MeshPlan, path: &str) {
    for host in &mesh_plan.hosts {
        let (kind, rule, advice) = match (&host.users_destination_rule, &host.users_virtual_service) {
            (Some(rule), _) => {
                ("DestinationRule", rule, "tls.mode: ISTIO_MUTUAL, or Istio may send plaintext")
            }
            (None, Some(rule)) => {
                ("VirtualService", rule, "retries.attempts: 0, or Istio may run a call twice")
            }
            (None, None) => continue,
        };
        let message =
            format!("{kind} {} applies to Service {}, so raymesh makes none.", rule.metadata, host.service);
        report.add_with_fix(&rules::USERS_RULE_APPLIES, path, message, format!("See that it has {advice}."));
        return;
    }
}

fn nodes_cut_off(report: &mut Report, MeshPlan { plan, mesh, hosts, .. }: &MeshPlan, path: &str) {
    let namespace = &plan.cluster.meta.namespace;
    let peers = || plan.cluster.groups().map(|group| Peer { namespace, labels: &group.node.labels });
    let hidden = hosts.iter().find_map(|host| {
        let sidecar = peers().find_map(|peer| mesh.policies.hides(peer, namespace, host.fqdn.as_str()))?;
        Some((sidecar, &host.service))
    });
    if let Some((sidecar, service)) = hidden {
        let message = format!(
            "Sidecar {sidecar} does not import Service {service}, so calls between nodes are plaintext, which STRICT refuses."
        );
        report.add(&rules::SIDECAR_HIDES_NODES, path, message);
    }

    let mut denials = peers().zip(&plan.ports.groups).flat_map(|(peer, ports)| {
        let fixed =
            ports.ray_ports.fixed.iter().filter(|(role, _)| role.is_called_by_nodes()).map(|&(_, port)| port);
        // Both ends of a range stand for it.
        let ends = ports
            .ray_ports
            .workers
            .given()
            .into_iter()
            .flat_map(PortSet::runs)
            .flat_map(|run| [*run.start(), *run.end()]);
        fixed.chain(ends).filter_map(move |port| Some((mesh.policies.denies(peer, port)?, port)))
    });
    if let Some((policy, port)) = denials.next() {
        let message = format!(
            "Under AuthorizationPolicy {policy}, nodes may not call each other on port {port}, so Ray will hang."
        );
        report.add_with_fix(
            &rules::POLICY_DENIES_NODES,
            path,
            message,
            format!("Allow namespace {namespace} to reach Ray's Pods on every port."),
        );
    }
}
