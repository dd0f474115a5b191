//! Whether the ports that a cluster's Pods really have are declared.

use super::live::{Pods, Running, on_cluster};
use super::rules;
use crate::api::{Finding, Level};
use crate::istio::DataPlane;
use crate::k8s::PortSet;
use crate::plan::{RayPod, ServiceOwner};
use crate::ray::{Group, WorkerPorts};

/// Without a peer chain, a sidecar encrypts a call to a Pod only on a port that a headless Service declares.
pub fn undeclared_ports(running: &Running) -> Option<Finding> {
    let plan = running.plan;
    if plan.data_plane != DataPlane::Sidecar {
        return None;
    }
    let declared_for = |group: &Group| -> PortSet {
        let others = plan.facts.services.iter().filter(|service| {
            ServiceOwner::of(service) != ServiceOwner::Raymesh
                && service.is_headless()
                && service.selects(&group.node.labels)
        });
        let others =
            others.flat_map(|service| service.tcp_ports()).filter_map(|port| group.node.target_of(port));
        others.collect::<PortSet>().union(running.mesh_service_ports)
    };
    let declared: Vec<_> = plan.cluster.groups().map(|group| (group, declared_for(group))).collect();
    let missing = |pod: &RayPod| -> Option<String> {
        let (_, declared) =
            declared.iter().find(|(group, _)| group.node.kind == pod.kind && group.name == pod.group)?;
        let ray_ports = &pod.ray_ports;
        let WorkerPorts::Given(workers) = &ray_ports.workers else {
            return Some("ports that are not pinned".to_owned());
        };
        if ray_ports.random.iter().any(|role| role.is_called_by_nodes()) {
            return Some("ports that are not pinned".to_owned());
        }
        let between_nodes =
            ray_ports.fixed.iter().filter(|(role, _)| role.is_called_by_nodes()).map(|&(_, port)| port);
        let missing = between_nodes.collect::<PortSet>().union(workers).without(declared);
        (!missing.is_empty()).then(|| format!("ports {missing}"))
    };
    // A Pod that raymesh did not admit has a finding of its own.
    let is_judged = |pod: &RayPod| pod.level.is_some() || plan.level() == Level::Off;
    let is_chained = |pod: &RayPod| plan.has_peer_chains() && !running.peers.left_out.contains(&pod.name);
    let pods =
        Pods::among(running.living, |pod| is_judged(pod) && !is_chained(pod) && missing(pod).is_some())?;
    let message = format!(
        "{pods} listen on {}, which no headless Service declares. Calls to them are plaintext, which STRICT refuses.",
        missing(pods.first()?)?
    );
    let fix = match (plan.level(), &plan.decision.reason) {
        (Level::Off, reason) if reason.is_by_hand() => {
            "Pin them and add them to your Service, or remove your set-up and let raymesh do it."
        }
        (Level::Off | Level::Plain, _) => "Let raymesh use level mtls or l7.",
        _ if !running.peers.left_out.is_empty() => rules::TOO_MANY_NODES.fix,
        _ => {
            "Give each port flag a plain number, keep worker ranges within the budget, or leave those flags to raymesh."
        }
    };
    Some(on_cluster(&rules::PORT_UNDECLARED, plan, &message, fix))
}
