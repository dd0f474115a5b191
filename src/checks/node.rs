//! One node's settings other than its ports.

use std::net::IpAddr;

use super::location::NodeLocation;
use super::report::{Report, key};
use super::rules;
use crate::istio::{self, Bypass, DataPlane, sidecar};
use crate::k8s::PortSet;
use crate::plan::Plan;
use crate::ray::{Form, Node, RayPorts, Role};

/// `peers` holds the addresses of the cluster's Pods, where those are known.
pub fn check(report: &mut Report, plan: &Plan, location: &NodeLocation, peers: &[IpAddr]) {
    let data_plane = plan.next_data_plane(location.node);
    if plan.manages(data_plane) {
        ray_start(report, location);
    }
    if data_plane == DataPlane::Sidecar {
        proxy_identity(report, location);
        bypasses(report, plan, location, peers);
        if has_classic_sidecar(plan, location.node) {
            proxy_comes_first(report, location);
            init_before_proxy(report, location);
        }
    }
}

fn ray_start(report: &mut Report, location: &NodeLocation) {
    let (lack, fix) = match location.node.form {
        Form::NotFound => ("has no `ray start`", rules::RAY_START_NOT_FOUND.fix),
        Form::NotEditable => (
            "has a `ray start` that raymesh cannot edit",
            "Run it as a command of its own, or run `$KUBERAY_GEN_RAY_START_CMD` in its place.",
        ),
        Form::Generated | Form::ThroughVariable | Form::Written => return,
    };
    let message = format!("The command of {location} {lack}, so Ray may not get its ports and its name.");
    report.add_with_fix(&rules::RAY_START_NOT_FOUND, &location.container_path(), message, fix);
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

/// Ray's ports, on this node or on the nodes that it calls, that a setting takes out of the mesh.
pub fn bypassed_ports(
    plan: &Plan,
    bypass: &Bypass,
    ray_ports: &RayPorts,
    serve: &[(Role, u16)],
    peers: &[IpAddr],
) -> PortSet {
    let mut own = ray_ports.fixed_ports().union(&ray_ports.workers.possible());
    own.extend(serve.iter().map(|&(_, port)| port));
    bypass.ports_among(&own, plan.ports.between_nodes(), peers)
}

fn has_classic_sidecar(plan: &Plan, node: &Node) -> bool {
    node.annotations.get(sidecar::NATIVE).map_or(!plan.has_native_sidecars(), |native| native == "false")
}

fn init_before_proxy(report: &mut Report, location: &NodeLocation) {
    let Some(init) = location.group.as_ref().and_then(|(group, _)| group.network_init.as_ref()) else {
        return;
    };
    let mut bypasses = location.node.annotations.iter().filter_map(|(name, value)| Bypass::of(name, value));
    let outcome = if init.calls_the_head {
        "STRICT will never let it reach the head"
    } else if bypasses.any(|bypass| !matches!(bypass, Bypass::Inbound(_))) {
        // Excluding outbound traffic is one of Istio's own workarounds for init containers.
        return;
    } else {
        "it can reach nothing that is STRICT, and under Istio's CNI plugin nothing at all"
    };
    let message = format!(
        "Init container {} of {location} runs before a classic sidecar starts, so {outcome}.",
        init.name
    );
    let path = location.pod_path(&format!("spec.initContainers[{}]", init.index));
    report.add(&rules::INIT_BEFORE_PROXY, &path, message);
}

fn proxy_comes_first(report: &mut Report, location: &NodeLocation) {
    if location
        .node
        .annotations
        .get(sidecar::PROXY_CONFIG)
        .is_some_and(|config| sidecar::holds_the_application(config))
    {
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
