//! Checks on a hand-written Service that selects Ray's Pods.

use super::protocols::{self, Declaration};
use crate::api::{Choice, Finding, Level, rules};
use crate::mesh::mode::Plan;
use crate::mesh::ports::pinning::Ports;
use crate::mesh::ports::protocols::ServiceKind;
use crate::mesh::report::{Report, key};
use crate::mesh::snapshot::ServiceOwner;
use crate::model::istio::{self, DataPlane, ExportTo, IstioProtocol};
use crate::model::k8s::{PortSet, Service};
use crate::model::kuberay::{Group, labels};
use crate::model::ray::{Address, GroupPorts, Role};

type Selection<'a> = [(&'a Group, &'a GroupPorts)];

pub fn service(plan: &Plan, ports: &Ports, service: &Service) -> Vec<Finding> {
    let mut report = Report::new("Service", &service.metadata, plan.is_involved());
    if service.metadata.name == plan.names.service
        && plan.level() != Level::Off
        && !plan.cluster.is_guessed
    {
        let message = format!(
            "RayCluster {} needs this name for its mesh Service, or its nodes' names will not resolve.",
            plan.cluster.meta.name
        );
        report.add_with_fix(
            &rules::SERVICE_NAME_TAKEN,
            "metadata.name",
            message,
            "Give this Service another name.",
        );
    }
    let selection: Vec<_> = plan
        .cluster
        .groups()
        .zip(&ports.groups)
        .filter(|(group, _)| plan.cluster.is_selected(group, service))
        .collect();
    if plan.is_involved() && !selection.is_empty() {
        kuberays_labels(&mut report, plan, service);
        if plan.data_plane() == DataPlane::Sidecar {
            let declarations = declarations(service, &selection);
            declared_protocols(&mut report, plan, ports, service, &declarations);
            // The remaining checks apply only to a Service that is meant to carry the traffic
            // between nodes.
            let is_internal = |declared: &Declaration| {
                matches!(
                    declared.role,
                    Role::NodeManager | Role::ObjectManager | Role::Worker
                )
            };
            if service.is_headless() && declarations.iter().any(is_internal) {
                between_nodes(&mut report, plan, service, &selection, &declarations);
            }
        }
    }
    report.finish()
}

fn declarations<'a>(service: &'a Service, selection: &Selection) -> Vec<Declaration<'a>> {
    let ports = service
        .spec
        .ports
        .iter()
        .enumerate()
        .filter(|(_, written)| written.is_tcp());
    ports
        .filter_map(|(index, written)| {
            selection.iter().find_map(|(group, ports)| {
                let port = group.node.target_of(written)?;
                Some(Declaration::in_service(
                    written,
                    port,
                    ports.roles_of(port).next()?,
                    &format!("spec.ports[{index}]"),
                ))
            })
        })
        .collect()
}

/// Checks each declared port. Each role is reported once, so a whole worker range gets one finding.
fn declared_protocols(
    report: &mut Report,
    plan: &Plan,
    ports: &Ports,
    service: &Service,
    declarations: &[Declaration],
) {
    let mut reported: Vec<Role> = Vec::new();
    for declaration in declarations {
        if reported.contains(&declaration.role) {
            continue;
        }
        let is_sound = protocols::judge(report, plan, declaration)
            && agrees(report, plan, ports, service, declaration);
        if !is_sound {
            reported.push(declaration.role);
        }
    }
}

/// Reports a port to which another Service gives a different protocol, and returns whether all
/// agree. A port that is left to protocol sniffing agrees with any protocol.
fn agrees(
    report: &mut Report,
    plan: &Plan,
    ports: &Ports,
    service: &Service,
    declaration: &Declaration,
) -> bool {
    let Declaration {
        port, word, path, ..
    } = declaration;
    let Some((other, other_word)) = other_protocol(plan, ports, service, declaration) else {
        return true;
    };
    let message = format!(
        "Port {port} is `{word}` here and `{other_word}` in Service {other}. A sidecar follows the older Service, so its policies may not apply."
    );
    report.add(&rules::SERVICES_DISAGREE, path, message);
    false
}

/// The name of another Service that gives the port a different protocol, and its word for that.
fn other_protocol<'a>(
    plan: &'a Plan,
    ports: &Ports,
    service: &Service,
    declaration: &Declaration,
) -> Option<(&'a str, &'a str)> {
    let Declaration { port, selected, .. } = *declaration;
    let differs = |other: IstioProtocol| {
        other != selected && ![other, selected].contains(&IstioProtocol::Sniffed)
    };
    if plan.level().pins_ports()
        && !plan.cluster.is_guessed
        && let Some(planned) = ports.protocol(plan, port, ServiceKind::Mesh, None)
        && differs(IstioProtocol::for_port(port, planned.word(), None))
    {
        return Some((&plan.names.service, planned.word()));
    }

    for other in plan.other_services() {
        if other.metadata.name == service.metadata.name {
            continue;
        }
        for written in other.tcp_ports() {
            if plan.cluster.head.node.target_of(written) == Some(port)
                && differs(IstioProtocol::of(written))
            {
                let word = written.app_protocol.as_deref().unwrap_or(&written.name);
                return Some((&other.metadata.name, word));
            }
        }
    }
    None
}

fn between_nodes(
    report: &mut Report,
    plan: &Plan,
    service: &Service,
    selection: &Selection,
    declarations: &[Declaration],
) {
    if !service.spec.publish_not_ready_addresses {
        let message =
            "Nodes are left out of DNS until they are ready, and Ray must be reached before it is.";
        report.add(
            &rules::SERVICE_HIDES_UNREADY,
            "spec.publishNotReadyAddresses",
            message,
        );
    }
    if ExportTo::of_service(&service.metadata.namespace, service) == ExportTo::Everywhere {
        let message = "Every sidecar and gateway in the mesh gets config for each of this Service's ports and Pods.";
        report.add(
            &rules::SERVICE_EXPORTED,
            &key("metadata.annotations", istio::EXPORT_TO),
            message,
        );
    }
    if plan.level().pins_ports() {
        return;
    }

    let missing: PortSet = selection
        .iter()
        .map(|(group, ports)| undeclared(plan, service, group, ports))
        .sum();
    if !missing.is_empty() {
        let message = format!(
            "Ray listens on ports {missing}, which are not declared. Calls to them are plaintext, which STRICT refuses."
        );
        report.add_with_fix(
            &rules::SERVICE_MISSES_PORTS,
            "spec.ports",
            message,
            format!("Add {missing}, or remove your set-up and let raymesh do it."),
        );
    }
    let by_address = selection
        .iter()
        .any(|(group, _)| group.node.address != Address::Name);
    let is_http_between_nodes =
        |declared: &&Declaration| declared.selected.is_http() && declared.role.is_called_by_nodes();
    if by_address
        && let Some(Declaration {
            port, word, path, ..
        }) = declarations.iter().find(is_http_between_nodes)
    {
        let message = format!(
            "As `{word}`, port {port} is matched by host name, but these nodes advertise addresses. Their calls are plaintext, which STRICT refuses."
        );
        report.add(&rules::ROUTED_BUT_CALLED_BY_ADDRESS, path, message);
    }
}

/// A group's node-to-node ports that neither `service` nor any other hand-written headless Service
/// declares.
fn undeclared(plan: &Plan, service: &Service, group: &Group, ports: &GroupPorts) -> PortSet {
    let others = plan
        .services_by(ServiceOwner::User)
        .filter(|other| other.metadata.name != service.metadata.name);
    let headless = others
        .chain([service])
        .filter(|other| other.is_headless() && other.selects(&group.node.labels));
    let declared: PortSet = headless
        .flat_map(Service::tcp_ports)
        .filter_map(|port| group.node.target_of(port))
        .collect();
    // The GCS and the dashboard are in KubeRay's head Service.
    let fixed = ports.ray_ports.fixed.iter().filter(|(role, _)| {
        role.is_called_by_nodes() && !matches!(role, Role::Gcs | Role::Dashboard)
    });
    let mut needed: PortSet = fixed.map(|&(_, port)| port).collect();
    if let Some(workers) = ports.ray_ports.workers.given() {
        needed = needed.union(workers);
    }
    needed.without(&declared)
}

fn kuberays_labels(report: &mut Report, plan: &Plan, service: &Service) {
    let (meta, cluster) = (&service.metadata, plan.cluster.meta.name.as_str());
    let passes_for_head = meta.label(labels::CLUSTER) == Some(cluster)
        && meta.label(labels::NODE_TYPE) == Some("head")
        && meta.label(labels::IDENTIFIER).is_some();
    let hides_multi_host = meta.label(labels::MULTI_HOST_SERVICE) == Some(cluster)
        && plan.cluster.groups().any(|group| group.hosts > 1);
    if passes_for_head {
        report.add(
            &rules::SERVICE_PASSES_FOR_KUBERAYS,
            "metadata.labels",
            "KubeRay will take this for the head Service, and stops when it finds two.",
        );
    } else if hides_multi_host {
        let message = "KubeRay will take this for its multi-host Service and make none, so those hosts get no DNS names.";
        report.add(
            &rules::SERVICE_PASSES_FOR_KUBERAYS,
            &key("metadata.labels", labels::MULTI_HOST_SERVICE),
            message,
        );
    }
}
