//! The user's Istio policies, and KubeRay's operator, as they bear on one cluster.

use super::report::Report;
use super::rules;
use crate::istio::{self, DataPlane, ExportTo, MtlsMode, Peer};
use crate::k8s::PortSet;
use crate::plan::{MeshContext, MeshPlan, Plan};
use crate::ray::{self, Operator, Role};

/// `path` is that of the cluster's spec.
pub fn check(report: &mut Report, mesh_plan: &MeshPlan, path: &str) {
    let plan = &mesh_plan.plan;
    if plan.data_plane() == DataPlane::Outside {
        return;
    }
    mtls_turned_off(report, mesh_plan, path);
    nodes_cut_off(report, mesh_plan, path);
    operator(report, plan, &mesh_plan.mesh, path);
    users_rules(report, mesh_plan, path);
    // The operator checks Serve's proxy on the head by its address, and sees no headless Service but the head's.
    if plan.cluster.ray_service().is_some()
        && plan.transport.needs_istio_rules()
        && plan.headless_head_ports().is_none()
    {
        let message = "The head Service has a cluster IP, so under STRICT KubeRay cannot check Serve on the head, and sends requests to workers only.";
        report.add(&rules::HEAD_PROXY_UNREACHABLE, &format!("{path}.headGroupSpec"), message);
    }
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

/// The operator calls the dashboard of a RayJob's or RayService's head, and of no other.
fn operator(report: &mut Report, plan: &Plan, mesh: &MeshContext, path: &str) {
    let cluster = &plan.cluster;
    let dashboard = plan.ports.groups.first().and_then(|head| head.ray_ports.port(Role::Dashboard));
    let is_strict = dashboard.is_some_and(|port| {
        mesh.policies.mtls(&cluster.meta.namespace, &cluster.head.node.labels, port).0 == MtlsMode::Strict
    });
    let (Some(owner), Some(first), true) =
        (ray::controller_of(&cluster.meta), mesh.operators.first(), is_strict)
    else {
        return;
    };

    // With several operators we cannot tell which one serves this cluster, so one that works is enough.
    let inside: Vec<&Operator> =
        mesh.operators.iter().map(AsRef::as_ref).filter(|operator| has_identity(operator)).collect();
    let (who, stuck) = (
        format!("KubeRay's operator, Pod {}/{},", first.namespace, first.name),
        format!("{} {} will never progress.", owner.kind, owner.name),
    );
    if inside.is_empty() {
        let fix = "Give the operator a sidecar and restart it, without --use-kubernetes-proxy.";
        return report.add_with_fix(
            &rules::OPERATOR_OUTSIDE_MESH,
            path,
            format!("{who} calls the head from outside the mesh, and STRICT refuses that. {stuck}"),
            fix,
        );
    }
    let obstructions: Option<Vec<String>> =
        inside.iter().map(|operator| what_hides_the_head(plan, mesh, operator)).collect();
    if let Some(obstruction) = obstructions.and_then(|obstructions| obstructions.into_iter().next()) {
        report.add(
            &rules::OPERATOR_CANNOT_SEE_HEAD,
            path,
            format!("{who} is kept from the head Service by {obstruction}, so it sends plaintext. {stuck}"),
        );
    }
}

fn has_identity(operator: &Operator) -> bool {
    !operator.uses_api_server_proxy && istio::has_joined(&operator.containers, &operator.annotations)
}

fn what_hides_the_head(plan: &Plan, mesh: &MeshContext, operator: &Operator) -> Option<String> {
    let namespace = &plan.cluster.meta.namespace;
    let stored = plan.head_service();
    let name =
        stored.map_or_else(|| plan.cluster.head_service_name(), |service| service.metadata.name.clone());
    if let Some(service) = stored.or(plan.cluster.head_service.as_ref())
        && !ExportTo::of_service(namespace, service).includes(&operator.namespace)
    {
        return Some(format!("its annotation {}", istio::EXPORT_TO));
    }
    let client = Peer { namespace: &operator.namespace, labels: &operator.labels };
    Some(format!("Sidecar {}", mesh.policies.hides(client, namespace, &plan.names.service_fqdn(&name))?))
}
