//! A host's DestinationRule and VirtualService.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::hosts::{Host, HostKind, Routes};
use crate::mesh::mode::Plan;
use crate::mesh::objects::{OwnedKind, OwnedObject};
use crate::model::istio::{OWN_NAMESPACE, spiffe_id};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DestinationRuleSpec<'a> {
    host: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    export_to: Vec<&'a str>,
    traffic_policy: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct VirtualServiceSpec<'a> {
    hosts: Vec<String>,
    export_to: Vec<&'a str>,
    http: Vec<Value>,
}

pub fn rules(plan: &Plan, host: &Host) -> Vec<OwnedObject> {
    let cluster = &plan.cluster;
    let mut rules = Vec::new();
    if host.requires_mtls {
        let spec = destination_rule(plan, host);
        rules.push(OwnedObject::with_spec(
            cluster,
            OwnedKind::DestinationRule,
            &host.rule_name,
            spec,
        ));
    }
    if let Some(routes) = &host.routes {
        let spec = virtual_service(host, routes);
        rules.push(OwnedObject::with_spec(
            cluster,
            OwnedKind::VirtualService,
            &host.rule_name,
            spec,
        ));
    }
    rules
}

/// The rule that enforces mTLS. Without a rule, Istio sends plaintext to a headless Service while
/// it has no endpoint, and sidecars can keep that setting after it gets one.
fn destination_rule<'a>(plan: &Plan, host: &'a Host) -> DestinationRuleSpec<'a> {
    // Ray's own keep-alives end at its sidecar, so only TCP keep-alives detect a node that has
    // vanished.
    let keepalive = json!({"time": "30s", "interval": "10s", "probes": 3});
    let mut traffic_policy = json!({
        "tls": {"mode": "ISTIO_MUTUAL"},
        "connectionPool": {"tcp": {"connectTimeout": "3s", "tcpKeepalive": keepalive}},
    });
    if host.kind == HostKind::MeshService && plan.adoption.carries_pods() {
        json_patch::merge(&mut traffic_policy, &for_adopted_pods(plan));
    }
    DestinationRuleSpec {
        host: host.fqdn.as_str(),
        export_to: match host.kind {
            HostKind::MeshService => vec![OWN_NAMESPACE],
            // Export it as widely as the head Service, since the operator is in another namespace.
            HostKind::HeadService => Vec::new(),
        },
        traffic_policy,
    }
}

/// An adopted Pod is no endpoint of the mesh Service. So the rule lists the identities, which istiod would
/// take from the endpoints, and has sidecars call the given address even where istiod balances over those.
fn for_adopted_pods(plan: &Plan) -> Value {
    let domains = plan.nodes().filter(|pod| pod.setup.has_sidecar);
    let domains = domains.map(|pod| pod.setup.control_plane.trust_domain.as_deref());
    let accounts = plan.snapshot.node_accounts();
    let mut identities = Vec::new();
    for domain in BTreeSet::from_iter(domains) {
        identities.extend(accounts.iter().map(|account| spiffe_id(account, domain)));
    }
    json!({"tls": {"subjectAltNames": identities}, "loadBalancer": {"simple": "PASSTHROUGH"}})
}

/// Turns retries off. Istio retries a call that failed, even one that has run, and Ray's calls are
/// not idempotent. One route without a port would do, but `istioctl analyze` calls that an error.
fn virtual_service<'a>(host: &Host, routes: &'a Routes) -> VirtualServiceSpec<'a> {
    let fqdn = host.fqdn.as_str();
    let route = |port| {
        json!({
            "match": [{"port": port}],
            "route": [{"destination": {"host": fqdn, "port": {"number": port}}}],
            "retries": {"attempts": 0},
        })
    };
    let address = routes.head_address.map(|address| address.to_string());
    let operators = routes.operator_namespaces.iter().map(String::as_str);
    VirtualServiceSpec {
        hosts: [fqdn.to_owned()].into_iter().chain(address).collect(),
        export_to: [OWN_NAMESPACE].into_iter().chain(operators).collect(),
        http: routes.ports.iter().map(route).collect(),
    }
}
