//! A cluster's DestinationRules, VirtualServices and EnvoyFilter.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{MeshService, envoy_filter};
use crate::api::Protocol;
use crate::istio::{IstioKind, IstioProtocol, OWN_NAMESPACE};
use crate::plan::{Host, MeshContext, Plan, RayPod, ServiceKind};
use crate::ray::NodeKind;

/// One of Istio's objects, as it should be.
#[derive(Debug)]
pub struct IstioObject {
    pub kind: IstioKind,
    pub name: String,
    pub spec: Value,
}

impl IstioObject {
    pub fn all(plan: &Plan, mesh: &MeshContext, service: &MeshService, pods: &[Arc<RayPod>]) -> Vec<Self> {
        let may_insist_on_mtls = plan.mtls_disabled_by(mesh).is_none();
        let head = pods.iter().find(|pod| pod.kind == NodeKind::Head && pod.is_living());
        let mut objects = Vec::new();
        for host in plan.hosts(mesh) {
            let mut add = |kind, spec| objects.push(Self { kind, name: host.rule_name.clone(), spec });
            // A head from before its namespace joined the mesh can be reached only in plaintext.
            let head = head.filter(|_| host.service != plan.names.service);
            if may_insist_on_mtls
                && head.is_none_or(|head| head.has_sidecar)
                && host.users_destination_rule.is_none()
            {
                add(IstioKind::DestinationRule, destination_rule(plan, &host));
            }
            let ports = http_ports(plan, &host, service);
            if !ports.is_empty() && host.users_virtual_service.is_none() {
                let address =
                    head.and_then(|head| head.ip()).filter(|_| plan.cluster.ray_service().is_some());
                add(IstioKind::VirtualService, virtual_service(&host, &ports, address.as_deref()));
            }
        }
        objects.extend(envoy_filter::spec(plan, service, pods).map(|spec| Self {
            kind: IstioKind::EnvoyFilter,
            name: plan.names.service.clone(),
            spec,
        }));
        objects
    }

    pub fn manifest(&self, plan: &Plan) -> Value {
        json!({
            "apiVersion": self.kind.api_version(),
            "kind": self.kind.name(),
            "metadata": super::metadata(&plan.cluster, &self.name),
            "spec": self.spec,
        })
    }
}

/// Without a rule, Istio sends plaintext to a headless Service while it has no endpoint, and
/// sidecars can keep that setting after it gets one.
fn destination_rule(plan: &Plan, host: &Host) -> Value {
    let mut spec = json!({
        "host": host.fqdn,
        "trafficPolicy": {
            "tls": {"mode": "ISTIO_MUTUAL"},
            // Ray's own keep-alives end at its sidecar, so only these notice a node that vanished.
            "connectionPool": {"tcp": {"connectTimeout": "3s", "tcpKeepalive": {"time": "30s", "interval": "10s", "probes": 3}}},
        },
    });
    // The head's rule goes as far as its Service does: the operator is in another namespace.
    if host.service == plan.names.service {
        spec["exportTo"] = json!([OWN_NAMESPACE]);
    }
    spec
}

/// The ports on which sidecars route requests, and by default retry them.
fn http_ports(plan: &Plan, host: &Host, service: &MeshService) -> Vec<u16> {
    if host.service == plan.names.service {
        let routed =
            service.ports.iter().filter(|(_, protocol)| matches!(protocol, Protocol::Http | Protocol::Grpc));
        return routed.map(|(&port, _)| port).collect();
    }
    let Some(head_service) = plan.facts.service_named(&host.service) else {
        let is_routed = |&port: &u16| {
            plan.protocol(port, ServiceKind::Headless, None).is_some_and(|protocol| protocol != Protocol::Tcp)
        };
        return plan.headless_head_ports().unwrap_or_default().iter().filter(is_routed).collect();
    };
    let ports = head_service.spec.ports.iter();
    let is_routed =
        |selected| matches!(selected, IstioProtocol::Http1 | IstioProtocol::Http2 | IstioProtocol::Sniffed);
    let routed = ports.filter(|port| {
        is_routed(IstioProtocol::for_port(port.port, &port.name, port.app_protocol.as_deref()))
    });
    let mut routed: Vec<u16> = routed.map(|port| port.port).collect();
    routed.sort_unstable();
    routed
}

/// Istio retries a call that failed, even one that has run, and Ray's calls are not idempotent.
/// One route without a port would do, but `istioctl analyze` calls that an error.
///
/// `address` is a RayService's head's. The operator dials it before its own sidecar has heard of it.
/// If any HTTP Service has the same port, that connection lands on a listener that routes by host,
/// and the operator keeps it for ever. Naming the address as a host mends even that connection.
fn virtual_service(host: &Host, ports: &[u16], address: Option<&str>) -> Value {
    let route = |port| {
        json!({
            "match": [{"port": port}],
            "route": [{"destination": {"host": host.fqdn, "port": {"number": port}}}],
            "retries": {"attempts": 0},
        })
    };
    let routes: Vec<Value> = ports.iter().map(route).collect();
    match address {
        Some(address) => json!({"hosts": [host.fqdn, address], "http": routes}),
        None => json!({"hosts": [host.fqdn], "exportTo": [OWN_NAMESPACE], "http": routes}),
    }
}
