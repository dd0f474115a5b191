//! How the user's PeerAuthentications, DestinationRules, VirtualServices and Sidecars affect one
//! cluster.

use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::peers::addresses::Peers;
use crate::mesh::peers::hosts::{Host, HostKind};
use crate::mesh::ports::{Ports, mtls_disabled_by};
use crate::mesh::report::Report;
use crate::model::istio::{DataPlane, HidingCause, HostRule};
use crate::model::ray::Role;

/// `path` is that of the cluster's spec.
pub fn check(
    report: &mut Report,
    plan: &Plan,
    ports: &Ports,
    hosts: &[Host],
    peers: &Peers,
    path: &str,
) {
    mtls_turned_off(report, plan, ports, hosts, path);
    nodes_hidden(report, hosts, path);
    users_rules(report, ports, hosts, peers, path);
}

fn mtls_turned_off(report: &mut Report, plan: &Plan, ports: &Ports, hosts: &[Host], path: &str) {
    if plan.data_plane() != DataPlane::Sidecar {
        return;
    }
    let mut in_plaintext = hosts.iter().filter(|host| host.is_mtls_turned_off);
    let (culprit, fix) = if let Some(policy) = mtls_disabled_by(plan, ports) {
        (
            format!("PeerAuthentication {policy}"),
            rules::MTLS_TURNED_OFF.fix,
        )
    } else if let Some(rule) = in_plaintext.find_map(|host| host.users_destination_rule.as_ref()) {
        let fix = "Give it `tls.mode: ISTIO_MUTUAL`, in its portLevelSettings too, or leave the cluster out of it.";
        (format!("DestinationRule {}", rule.metadata), fix)
    } else {
        return;
    };
    let message = format!(
        "{culprit} turns Istio's mTLS off for Ray's ports, so raymesh makes no DestinationRule."
    );
    report.add_with_fix(&rules::MTLS_TURNED_OFF, path, message, fix);
}

fn users_rules(report: &mut Report, ports: &Ports, hosts: &[Host], peers: &Peers, path: &str) {
    for host in hosts {
        let (kind, rule, fix) = if let Some(rule) = &host.users_destination_rule
            && let Some(fix) = shortcomings(ports, peers, host, rule)
        {
            ("DestinationRule", rule, fix)
        } else if let Some(rule) = &host.users_virtual_service {
            let fix = "See that it has retries.attempts: 0, or Istio may run a call twice.";
            ("VirtualService", rule, fix.to_owned())
        } else {
            continue;
        };
        let message = format!(
            "{kind} {} applies to Service {}, so raymesh makes none.",
            rule.metadata, host.service
        );
        return report.add_with_fix(&rules::USERS_RULE_APPLIES, path, message, fix);
    }
}

/// Advice on the settings that raymesh's DestinationRule would have and the user's lacks. They are
/// compared on the peers' upstream port, or else on the GCS's port.
fn shortcomings(ports: &Ports, peers: &Peers, host: &Host, rule: &HostRule) -> Option<String> {
    let of_peers = match host.kind {
        HostKind::MeshService => peers.upstream_port,
        HostKind::HeadService => None,
    };
    let policy = rule.traffic_policy(of_peers.or(ports.on_head(Role::Gcs)).unwrap_or_default());
    let mut needs = Vec::new();
    if !policy.requires_mtls() {
        needs.push("tls.mode: ISTIO_MUTUAL, or Istio may send plaintext".to_owned());
    }
    if let Some(limit) = policy.max_connections() {
        needs.push(format!(
            "no maxConnections, since all of a node's connections to its peers share those {limit}"
        ));
    }
    if !policy.has_keepalive() {
        needs.push("connectionPool.tcp.tcpKeepalive, or calls to a vanished node hang".to_owned());
    }
    if needs.is_empty() {
        return None;
    }

    let place = match policy.port() {
        Some(port) => format!(", in its portLevelSettings for {port},"),
        None => String::new(),
    };
    Some(format!(
        "See that it has{place} {}. Or give the host {} such a rule of its own.",
        needs.join("; "),
        host.fqdn.as_str()
    ))
}

fn nodes_hidden(report: &mut Report, hosts: &[Host], path: &str) {
    let Some((host, hiding)) = hosts
        .iter()
        .find_map(|host| Some((host, host.hiding.as_ref()?)))
    else {
        return;
    };
    let (what, fix) = match &hiding.cause {
        HidingCause::NotImported => (
            "does not import",
            "Add `./*` to the hosts of an egress entry that has no port.".to_owned(),
        ),
        HidingCause::Excluded(entry) => (
            "excludes",
            format!("Remove `{entry}` from its egress hosts."),
        ),
        HidingCause::ImportedOnOtherPorts => (
            "imports only some ports of",
            "End its egress with an entry that has the host `./*` and no port.".to_owned(),
        ),
    };
    let message = format!(
        "Sidecar {} {what} Service {}, so calls between nodes are plaintext, which STRICT refuses.",
        hiding.sidecar, host.service
    );
    report.add_with_fix(&rules::SIDECAR_HIDES_NODES, path, message, fix);
}
