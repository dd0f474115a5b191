//! Whether a running cluster's traffic will be mTLS, and be let in.

use super::live::{Pods, Running, on_cluster};
use super::rules;
use crate::api::{Finding, Level};
use crate::istio::{self, Membership, MtlsMode};
use crate::plan::{Maker, Member, Reason};
use crate::ray::{Operator, PortSet, Role, WorkerPorts};

/// A sidecar encrypts a call to a Pod only on a port that a headless Service declares.
pub fn undeclared_ports(running: &Running) -> Option<Finding> {
    let plan = running.plan;
    if plan.membership != Membership::Sidecar || plan.decision.reason == Reason::HeadPredates {
        return None;
    }
    let declared_for = |group: &crate::ray::Group| -> PortSet {
        let others = plan.facts.services.iter().filter(|service| {
            Maker::of(service) != Maker::Raymesh
                && service.is_headless()
                && service.selects(&group.node.labels)
        });
        let others = others
            .flat_map(|service| service.tcp_ports())
            .filter_map(|port| port.target(|name| group.node.port_named(name)));
        others.collect::<PortSet>().union(running.mesh_service_ports)
    };
    let declared: Vec<_> = plan.cluster.groups().map(|group| (group, declared_for(group))).collect();
    let missing = |member: &Member| -> Option<String> {
        let (_, declared) = declared
            .iter()
            .find(|(group, _)| group.node.kind == member.kind && group.name == member.group)?;
        let listeners = &member.listeners;
        let WorkerPorts::Given(workers) = &listeners.workers else {
            return Some("ports that are not pinned".to_owned());
        };
        if listeners.random.iter().any(|role| role.is_dialled_by_nodes()) {
            return Some("ports that are not pinned".to_owned());
        }
        let between_nodes =
            listeners.fixed.iter().filter(|(role, _)| role.is_dialled_by_nodes()).map(|&(_, port)| port);
        let missing = between_nodes.collect::<PortSet>().union(workers).without(declared);
        (!missing.is_empty()).then(|| format!("ports {missing}"))
    };
    // A Pod that raymesh did not admit has a finding of its own.
    let is_judged = |member: &Member| member.level.is_some() || plan.level() == Level::Off;
    let pods = Pods::among(running.living, |member| is_judged(member) && missing(member).is_some())?;
    let message = format!(
        "{pods} listen on {}, which no headless Service declares. Calls to them are plaintext, which STRICT refuses.",
        missing(pods.first()?)?
    );
    let fix = match (plan.level(), &plan.decision.reason) {
        (Level::Off, Reason::OwnAddress | Reason::OwnService(_)) => {
            "Pin them and add them to your Service, or remove your set-up and let raymesh do it."
        }
        (Level::Off | Level::Plain, _) => "Let raymesh use level mtls or l7.",
        _ => {
            "Give each port flag a plain number, keep worker ranges within the budget, or leave those flags to raymesh."
        }
    };
    Some(on_cluster(&rules::PORT_UNDECLARED, plan, "spec", message, fix.to_owned()))
}

/// The operator calls the dashboard of a RayJob's or RayService's head, and of no other.
pub fn operator_outside(running: &Running) -> Option<Finding> {
    let plan = running.plan;
    let owner = plan.cluster.meta.ray_controller().filter(|_| plan.membership != Membership::Outside)?;
    let dashboard = plan.ports.groups.first()?.listeners.port(Role::Dashboard)?;
    let (mode, _) =
        running.mesh.policies.mtls(&plan.cluster.meta.namespace, &plan.cluster.head.node.labels, dashboard);
    let has_identity = |operator: &Operator| {
        !operator.uses_api_server_proxy && istio::has_joined(&operator.containers, &operator.annotations)
    };
    // With several operators we cannot tell which one serves this cluster.
    let operator = running
        .mesh
        .operators
        .first()
        .filter(|_| !running.mesh.operators.iter().any(|operator| has_identity(operator)))?;
    let message = format!(
        "KubeRay's operator, Pod {}/{}, calls the head from outside the mesh, and STRICT refuses that. {} {} will never progress.",
        operator.namespace, operator.name, owner.kind, owner.name
    );
    let fix = "Give the operator a sidecar and restart it, without --use-kubernetes-proxy.".to_owned();
    (mode == MtlsMode::Strict).then(|| on_cluster(&rules::OPERATOR_OUTSIDE_MESH, plan, "spec", message, fix))
}

/// The operator checks Serve's proxy on the head by its address, and sees no headless Service but the head's.
pub fn head_proxy_unreachable(running: &Running) -> Option<Finding> {
    let plan = running.plan;
    plan.cluster
        .ray_service()
        .filter(|_| plan.has_istio_objects() && plan.headless_head_ports().is_none())?;
    let message = "The head Service has a cluster IP, so under STRICT KubeRay cannot check Serve on the head, and sends requests to workers only.";
    let fix = "Leave the head Service headless, or see that there is always a worker.";
    Some(on_cluster(
        &rules::HEAD_PROXY_UNREACHABLE,
        plan,
        "spec.headGroupSpec",
        message.to_owned(),
        fix.to_owned(),
    ))
}

pub fn mtls_turned_off(running: &Running) -> Option<Finding> {
    let (plan, mesh) = (running.plan, running.mesh);
    let by_policy = plan
        .mtls_disabled_by(mesh)
        .filter(|_| plan.has_istio_objects())
        .map(|policy| format!("PeerAuthentication {policy}"));
    let mut rules = plan.hosts(mesh).into_iter().filter_map(|host| host.users_destination_rule);
    let culprit = by_policy.or_else(|| {
        Some(format!("DestinationRule {}", rules.find(|rule| rule.turns_mtls_off())?.metadata))
    })?;
    let message =
        format!("{culprit} turns Istio's mTLS off for Ray's ports, so raymesh makes no DestinationRule.");
    Some(on_cluster(
        &rules::MTLS_TURNED_OFF,
        plan,
        "spec",
        message,
        "Leave this cluster out of it.".to_owned(),
    ))
}

pub fn users_rule_applies(running: &Running) -> Option<Finding> {
    let (message, fix) = running.plan.hosts(running.mesh).into_iter().find_map(|host| {
        let destination = host
            .users_destination_rule
            .map(|rule| ("DestinationRule", rule, "tls.mode: ISTIO_MUTUAL, or Istio may send plaintext"));
        let route = host
            .users_virtual_service
            .map(|rule| ("VirtualService", rule, "retries.attempts: 0, or Istio may run a call twice"));
        let (kind, rule, advice) = destination.or(route)?;
        Some((
            format!("{kind} {} applies to Service {}, so raymesh makes none.", rule.metadata, host.service),
            format!("See that it has {advice}."),
        ))
    })?;
    Some(on_cluster(&rules::USERS_RULE_APPLIES, running.plan, "spec", message, fix))
}
