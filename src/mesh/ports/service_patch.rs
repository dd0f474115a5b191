//! The patch for one of KubeRay's Services.

use super::pinning::Ports;
use super::protocols::ServiceKind;
use crate::api::{Choice, Protocol};
use crate::mesh::mode::Plan;
use crate::model::istio::IstioProtocol;
use crate::model::k8s::{JsonPatch, Service, ServicePort};
use crate::model::kuberay::labels;
use crate::model::ray::Role;

/// An `appProtocol` that Istio does not know, which forces protocol sniffing on a port whose name
/// would otherwise select a protocol.
const SNIFF: &str = "raymesh.dev/auto";

/// Sets each port's `appProtocol`, in place of the `tcp` that KubeRay puts on all of them. No port
/// is renamed, since KubeRay looks some up by name.
pub fn set_protocols(ops: &mut JsonPatch, plan: &Plan, ports: &Ports, service: &Service) {
    if may_have_older_connections(plan, service) {
        return;
    }
    for (index, port) in service
        .spec
        .ports
        .iter()
        .enumerate()
        .filter(|(_, port)| port.is_tcp())
    {
        let current = port.app_protocol.as_deref();
        let wanted = match users_protocol(plan, service, port) {
            Some(written) => Some(written),
            // Keep any other value: neither KubeRay nor raymesh writes it, so a user chose it.
            None if current
                .is_some_and(|word| word != SNIFF && Protocol::from_word(word).is_none()) =>
            {
                current
            }
            None => match planned_protocol(plan, ports, service, port) {
                Some(protocol) => spelling(protocol, port),
                None => current,
            },
        };
        let path = ["spec", "ports", &index.to_string(), "appProtocol"];
        match wanted {
            _ if wanted == current => {}
            Some(word) => ops.add(&path, word),
            None => ops.remove(&path),
        }
    }
}

/// Whether a Service may carry connections from before raymesh, which a new protocol would close. Those
/// to the head end with it.
fn may_have_older_connections(plan: &Plan, service: &Service) -> bool {
    if is_head_service(service) {
        plan.has_adopted_head()
    } else {
        plan.mode.is_adopted
    }
}

fn is_head_service(service: &Service) -> bool {
    service.metadata.label(labels::NODE_TYPE).is_some()
}

/// Restores the cluster IP in an update that blanks it, which Kubernetes before 1.21.5 refuses.
/// KubeRay replaces a Service's whole spec when it switches clusters. The IP is also set in `new`,
/// since it decides whether the Service is headless.
pub fn keep_cluster_ip(ops: &mut JsonPatch, new: &mut Service, old: &Service) {
    if new.spec.type_ == "ExternalName" {
        return;
    }
    if new.spec.cluster_ip.is_empty() && !old.spec.cluster_ip.is_empty() {
        ops.add(&["spec", "clusterIP"], old.spec.cluster_ip.as_str());
        new.spec.cluster_ip.clone_from(&old.spec.cluster_ip);
        if new.spec.cluster_ips.is_empty() && !old.spec.cluster_ips.is_empty() {
            ops.add(&["spec", "clusterIPs"], &old.spec.cluster_ips);
        }
    }
}

/// The `appProtocol` that the user gave this port in `headService` or `serveService`. KubeRay
/// before 1.6 drops the one in `serveService`.
fn users_protocol<'a>(plan: &'a Plan, service: &Service, port: &ServicePort) -> Option<&'a str> {
    let written = if is_head_service(service) {
        &plan.cluster.head_service
    } else {
        &plan.snapshot.serve.service
    };
    let is_same = |theirs: &&ServicePort| {
        theirs.port == port.port || (!port.name.is_empty() && theirs.name == port.name)
    };
    written
        .as_ref()?
        .tcp_ports()
        .find(is_same)?
        .app_protocol
        .as_deref()
}

fn planned_protocol(
    plan: &Plan,
    ports: &Ports,
    service: &Service,
    port: &ServicePort,
) -> Option<Protocol> {
    let target = plan.cluster.head.node.target_of(port)?;
    let service_kind = if service.is_headless() {
        ServiceKind::Headless
    } else {
        ServiceKind::Virtual
    };
    let by_name = || match port.name.as_str() {
        "dashboard" => Some(Role::Dashboard),
        "client" => Some(Role::Client),
        "serve" | "serve-http" => Some(Role::ServeHttp),
        "serve-grpc" => Some(Role::ServeGrpc),
        _ => None,
    };
    ports
        .protocol(plan, target, service_kind, None)
        .or_else(|| ports.protocol(plan, target, service_kind, by_name()))
}

fn spelling(protocol: Protocol, port: &ServicePort) -> Option<&'static str> {
    match protocol {
        Protocol::Auto
            if IstioProtocol::for_port(port.port, &port.name, None) == IstioProtocol::Sniffed =>
        {
            None
        }
        Protocol::Auto => Some(SNIFF),
        declared => Some(declared.word()),
    }
}
