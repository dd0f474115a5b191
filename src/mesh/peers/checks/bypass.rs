//! Settings that let Ray's calls skip the sidecar, in a template or in a running Pod.

use std::net::IpAddr;

use crate::api::{Finding, Rule, rules};
use crate::mesh::mode::Plan;
use crate::mesh::ports::Ports;
use crate::mesh::report::{NodeLocation, Pods, Report, WHOLE_CLUSTER, key};
use crate::mesh::snapshot::RayPod;
use crate::model::istio::{Bypass, DataPlane, PROXY_ID};
use crate::model::k8s::PortSet;
use crate::model::kuberay::Group;
use crate::model::ray::{RayPorts, Role};

/// `peers` holds the addresses of the cluster's Pods, where those are known.
pub fn check_node(
    report: &mut Report,
    plan: &Plan,
    ports: &Ports,
    location: &NodeLocation,
    peers: &[IpAddr],
) {
    if plan.next_data_plane(location.node) == DataPlane::Sidecar {
        proxy_identity(report, location);
        bypasses(report, ports, location, peers);
    }
}

fn proxy_identity(report: &mut Report, location: &NodeLocation) {
    for id in location
        .node
        .run_as
        .iter()
        .filter(|id| id.value == PROXY_ID)
    {
        let owner = if id.is_containers {
            location.container_path()
        } else {
            location.pod_path("spec")
        };
        let message = format!(
            "Ray's {} in {location} is {}, the proxy's own. Its calls would skip the sidecar, and STRICT will refuse them.",
            id.field, id.value
        );
        report.add(
            &rules::PROXY_IDENTITY,
            &format!("{owner}.securityContext.{}", id.field),
            message,
        );
    }
}

fn bypasses(report: &mut Report, ports: &Ports, location: &NodeLocation, peers: &[IpAddr]) {
    let node = location.node;
    for (field, settings) in [("annotations", &node.annotations), ("labels", &node.labels)] {
        for (name, value) in settings {
            let Some(bypass) = Bypass::of(name, value) else {
                continue;
            };
            let ports = bypassed_ports(ports, &bypass, &location.ray_ports, location.serve, peers);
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
fn bypassed_ports(
    ports: &Ports,
    bypass: &Bypass,
    ray_ports: &RayPorts,
    serve: &[(Role, u16)],
    peers: &[IpAddr],
) -> PortSet {
    let mut own = ray_ports.fixed_ports().union(&ray_ports.workers.possible());
    own.extend(serve.iter().map(|&(_, port)| port));
    bypass.ports_among(&own, ports.between_nodes(), peers)
}

/// Reports running Pods whose traffic bypasses their sidecar. A Pod keeps the settings that it
/// started with, and another webhook may have added some. The templates' findings in `written` are
/// not repeated.
pub fn bypassing_pods(report: &mut Report, plan: &Plan, ports: &Ports, written: &[Finding]) {
    let addresses = plan.snapshot.addresses();
    let is_news = |rule: &Rule| written.iter().all(|finding| finding.code != rule.code);
    let fix = |pods: &Pods| {
        format!(
            "See that new Pods lack it, then have KubeRay replace these: {}",
            pods.delete_command(&plan.cluster)
        )
    };

    if is_news(&rules::PROXY_IDENTITY)
        && let Some(pods) = Pods::living(&plan.snapshot, |pod| {
            pod.setup.has_sidecar && pod.setup.runs_as_proxy
        })
    {
        let message = format!(
            "{pods} run Ray with the proxy's id {PROXY_ID}, so its calls skip the sidecar."
        );
        report.add_with_fix(&rules::PROXY_IDENTITY, WHOLE_CLUSTER, message, fix(&pods));
    }

    let setting_of = |pod: &RayPod| {
        let mut groups = plan.cluster.groups().zip(&ports.groups);
        let serve = match groups.find(|(group, _)| is_in(pod, group)) {
            Some((_, planned)) => planned.serve.as_slice(),
            None => &[],
        };
        for (name, bypass) in &pod.setup.bypasses {
            let bypassed = bypassed_ports(ports, bypass, &pod.setup.ray_ports, serve, &addresses);
            if !bypassed.is_empty() {
                return Some((name.clone(), bypassed));
            }
        }
        None
    };
    if is_news(&rules::PORT_BYPASSES_MESH)
        && let Some(pods) = Pods::living(&plan.snapshot, |pod| {
            pod.setup.has_sidecar && setting_of(pod).is_some()
        })
        && let Some((name, ports)) = setting_of(pods.first)
    {
        let message = format!("{pods} have {name}, which takes ports {ports} out of the mesh.");
        report.add_with_fix(
            &rules::PORT_BYPASSES_MESH,
            WHOLE_CLUSTER,
            message,
            fix(&pods),
        );
    }
}

fn is_in(pod: &RayPod, group: &Group) -> bool {
    group.node.kind == pod.setup.kind && group.name == pod.setup.group
}
