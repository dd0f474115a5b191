//! One node's settings other than its ports.

use std::net::IpAddr;

use super::location::NodeLocation;
use super::report::{Report, key};
use super::rules;
use crate::istio::{self, Bypass, DataPlane, sidecar};
use crate::k8s::PortSet;
use crate::plan::Plan;
use crate::ray::{Address, Flag, Form, RayPorts, Role};

/// `peers` holds the addresses of the cluster's Pods, where those are known.
pub fn check(report: &mut Report, plan: &Plan, location: &NodeLocation, peers: &[IpAddr]) {
    let data_plane = plan.next_data_plane(location.node);
    if location.node.form == Form::NotFound && plan.manages(data_plane) {
        let message = format!(
            "The command of {location} has no `ray start`, so Ray may not get its ports and its name."
        );
        report.add(&rules::RAY_START_NOT_FOUND, &location.container_path(), message);
    }
    if data_plane == DataPlane::Sidecar {
        proxy_identity(report, location);
        bypasses(report, plan, location, peers);
        proxy_comes_first(report, plan, location);
    }
}

fn proxy_identity(report: &mut Report, location: &NodeLocation) {
    for id in location.node.run_as.iter().filter(|id| id.value == istio::PROXY_ID) {
        let owner = if id.is_containers { location.container_path() } else { location.pod_path("spec") };
        let message = format!(
            "Ray's {} in {location} is {}, the proxy's own. Its calls would skip the sidecar, and STRICT will refuse them.",
            id.field, id.value
        );
        report.add(&rules::PROXY_IDENTITY, &format!("{owner}.securityContext.{}", id.field), message);
    }
}

fn bypasses(report: &mut Report, plan: &Plan, location: &NodeLocation, peers: &[IpAddr]) {
    let node = location.node;
    for (field, settings) in [("annotations", &node.annotations), ("labels", &node.labels)] {
        for (name, value) in settings {
            let Some(bypass) = Bypass::of(name, value) else { continue };
            let ports = bypassed_ports(plan, &bypass, &location.ray_ports, location.serve, peers);
            if !ports.is_empty() {
                let message = format!(
                    "{name} takes ports {ports} of {location} out of the mesh. They are plaintext, and fail wherever the other side is STRICT."
                );
                let path = key(&location.pod_path(&format!("metadata.{field}")), name);
                report.add(&rules::PORT_BYPASSES_MESH, &path, message);
            }
        }
    }
}

/// The ports of Ray's, on this node or on those that it calls, that a setting takes out of the mesh.
pub fn bypassed_ports(
    plan: &Plan,
    bypass: &Bypass,
    ray_ports: &RayPorts,
    serve: &[(Role, u16)],
    peers: &[IpAddr],
) -> PortSet {
    let mut own = ray_ports.fixed_ports().union(&ray_ports.workers.possible());
    own.extend(serve.iter().map(|&(_, port)| port));
    bypass.ports_among(&own, &own.union(&plan.ports.between_nodes), peers)
}

fn proxy_comes_first(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let annotation = |name| location.node.annotations.get(name).map(String::as_str);
    let is_native =
        annotation(sidecar::NATIVE).map_or(plan.has_native_sidecars(), |native| native != "false");
    if !is_native && annotation(sidecar::PROXY_CONFIG).is_some_and(sidecar::holds_the_application) {
        let message = format!(
            "KubeRay takes the first container of {location} for Ray's, and so will not notice when Ray dies."
        );
        report.add(
            &rules::PROXY_COMES_FIRST,
            &key(&location.pod_path("metadata.annotations"), sidecar::PROXY_CONFIG),
            message,
        );
    }
}

/// For a Pod. A name that only the running container can spell is taken on trust.
pub fn check_advertised_name(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let node = location.node;
    let Some(advertised) = node
        .flags
        .get(Flag::NodeIpAddress)
        .filter(|name| node.address == Address::Name && !name.contains(['$', '`']))
    else {
        return;
    };
    let own = node
        .hostname
        .as_ref()
        .zip(node.subdomain.as_ref())
        .and_then(|(hostname, subdomain)| plan.names.fqdn(hostname, subdomain));
    let is_own = own
        .as_ref()
        .is_some_and(|own| format!("{own}.").starts_with(&format!("{}.", advertised.trim_end_matches('.'))));
    if !is_own {
        let own = own.unwrap_or_else(|| "none".to_owned());
        let message = format!(
            "This Pod advertises {advertised}, but its own name is {own}. The head will declare it dead."
        );
        report.add(&rules::NAME_NOT_ITS_OWN, "spec.hostname", message);
    }
}
