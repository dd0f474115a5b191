//! The user's AuthorizationPolicies, where they refuse a call that Ray or KubeRay needs.

use std::collections::BTreeSet;

use crate::api::annotations::ACCESS;
use crate::api::rules;
use crate::mesh::access::calls::{Calls, NodePorts};
use crate::mesh::report::Report;
use crate::model::istio::{Refusal, RefusalCause, principal_pattern};
use crate::model::k8s::{PortSet, ServiceAccount};
use crate::model::ray::Role;

/// `path` is that of the cluster's spec.
pub fn check_nodes(report: &mut Report, calls: &Calls, path: &str) {
    let of = |which| calls.refusal_between_nodes(which);
    let (rule, refusal, effect) = if let Some(refusal) = of(NodePorts::Rays) {
        (&rules::POLICY_DENIES_NODES, refusal, "Ray will hang")
    } else if let Some(refusal) = of(NodePorts::Ephemeral) {
        (
            &rules::POLICY_DENIES_RANDOM_PORTS,
            refusal,
            "Ray Train and whatever else binds one of them will hang",
        )
    } else {
        return;
    };
    let message = format!(
        "Under AuthorizationPolicy {}, nodes may not call each other on {}, so {effect}.{}",
        refusal.policy,
        describe(&refusal.ports),
        explanation(&refusal)
    );
    let callers = calls.plan.snapshot.node_accounts();
    report.add_with_fix(rule, path, message, fix(calls, &refusal, &callers, None));
}

/// The message and the fix for a refusal of `who`, which runs as `caller` unless it calls in
/// plaintext.
pub(super) fn at_dashboard(
    calls: &Calls,
    refusal: &Refusal,
    who: &str,
    caller: Option<&ServiceAccount>,
) -> (String, String) {
    let message = format!(
        "Under AuthorizationPolicy {}, {who} may not call the dashboard.{}",
        refusal.policy,
        explanation(refusal)
    );
    let fix = match caller {
        Some(caller) => fix(
            calls,
            refusal,
            &[caller.clone()].into(),
            Some(&refusal.ports),
        ),
        None => "Put it in the mesh, so that a policy can know it, and then let it in.".to_owned(),
    };
    (message, fix)
}

fn describe(ports: &PortSet) -> String {
    match ports.runs().count() {
        _ if ports.len() == 1 => format!("port {ports}"),
        ..=4 => format!("ports {ports}"),
        _ => format!(
            "{} ports, from {}",
            ports.len(),
            ports.iter().next().unwrap_or_default()
        ),
    }
}

fn explanation(refusal: &Refusal) -> String {
    match refusal.cause {
        RefusalCause::Denied(index) => format!(" Its rules[{index}] denies that."),
        RefusalCause::Widened(index) => {
            format!(
                " On a TCP port Istio leaves out the HTTP conditions of its rules[{index}], and denies the rest."
            )
        }
        RefusalCause::NotAllowed => " No ALLOW rule matches.".to_owned(),
        RefusalCause::AllowedOnHttpOnly => {
            " On a TCP port Istio drops an ALLOW rule that has an HTTP condition.".to_owned()
        }
    }
}

/// `ports` are all that the `callers` need, if that is not every port.
fn fix(
    calls: &Calls,
    refusal: &Refusal,
    callers: &BTreeSet<ServiceAccount>,
    ports: Option<&PortSet>,
) -> String {
    let namespace = &calls.plan.cluster.meta.namespace;
    let dashboard = calls.ports.on_head(Role::Dashboard);
    let principals = Vec::from_iter(
        callers
            .iter()
            .map(|caller| format!("\"{}\"", principal_pattern(caller))),
    )
    .join(", ");
    match (refusal.cause, dashboard, ports) {
        (RefusalCause::Widened(index), Some(dashboard), None) if calls.is_dashboard_http() => {
            format!(
                "Limit rules[{index}] to the dashboard, with `ports: [\"{dashboard}\"]` in each `to.operation`. Or use {ACCESS}."
            )
        }
        (RefusalCause::Widened(index) | RefusalCause::Denied(index), ..) => {
            format!(
                "Exempt the caller in rules[{index}], with `notPrincipals: [{principals}]` in each `from.source`."
            )
        }
        (RefusalCause::NotAllowed | RefusalCause::AllowedOnHttpOnly, _, None) => format!(
            "Give Ray's Pods an ALLOW policy with the rule `{{from: [{{source: {{namespaces: [{namespace}]}}}}]}}`."
        ),
        (RefusalCause::NotAllowed | RefusalCause::AllowedOnHttpOnly, _, Some(ports)) => format!(
            "Give Ray's Pods an ALLOW policy with the rule `{{from: [{{source: {{principals: [{principals}]}}}}], to: [{{operation: {{ports: [\"{ports}\"]}}}}]}}`."
        ),
    }
}
