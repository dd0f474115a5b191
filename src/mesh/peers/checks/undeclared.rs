//! Whether the sidecars encrypt the ports that a cluster's Pods really have.

use std::collections::BTreeMap;

use crate::api::{Level, rules};
use crate::mesh::mode::Plan;
use crate::mesh::peers::addresses::Peers;
use crate::mesh::ports::ServicePorts;
use crate::mesh::report::{Pods, Report, WHOLE_CLUSTER};
use crate::mesh::snapshot::RayPod;
use crate::model::istio::DataPlane;
use crate::model::k8s::{PortSet, Service};
use crate::model::kuberay::Group;
use crate::model::ray::WorkerPorts;

/// Without an EnvoyFilter, a sidecar encrypts a call to a Pod only on a port that a headless
/// Service declares.
pub fn undeclared_ports(
    report: &mut Report,
    plan: &Plan,
    service_ports: &ServicePorts,
    peers: &Peers,
) {
    if plan.data_plane() != DataPlane::Sidecar {
        return;
    }
    let listed = service_ports.numbers();
    let mut declared = BTreeMap::new();
    let mut undeclared_of = |pod: &RayPod| {
        let of_its_group = declared
            .entry((pod.setup.kind, pod.setup.group.clone()))
            .or_insert_with(|| {
                plan.cluster
                    .group(pod.setup.kind, &pod.setup.group)
                    .map(|group| declared_by_others(plan, group).union(&listed))
            });
        undeclared(pod, of_its_group.as_ref()?)
    };
    // Skip a Pod that raymesh did not admit, since a separate finding reports it.
    let is_judged = |pod: &RayPod| pod.setup.level.is_some() || plan.level() == Level::Off;
    let is_peer =
        |pod: &RayPod| plan.transport().has_envoy_filter() && !peers.left_out.contains(&pod.name);
    let is_at_fault =
        |pod: &RayPod| is_judged(pod) && !is_peer(pod) && undeclared_of(pod).is_some();
    let Some(pods) = Pods::living(&plan.snapshot, is_at_fault) else {
        return;
    };

    let message = format!(
        "{pods} listen on {}, which no headless Service declares. Calls to them are plaintext, which STRICT refuses.",
        undeclared_of(pods.first).unwrap_or_default()
    );
    let fix = match plan.level() {
        Level::Off if plan.reason.is_by_hand() => {
            "Pin them and add them to your Service, or remove your set-up and let raymesh do it."
        }
        Level::Off | Level::Plain => "Let raymesh use level mtls or l7.",
        _ if !peers.left_out.is_empty() => rules::TOO_MANY_NODES.fix,
        _ => {
            "Give each port flag a plain number, keep worker ranges within the budget, or leave those flags to raymesh."
        }
    };
    report.add_with_fix(&rules::PORT_UNDECLARED, WHOLE_CLUSTER, message, fix);
}

/// The ports of a group that headless Services other than the mesh Service declare.
fn declared_by_others(plan: &Plan, group: &Group) -> PortSet {
    plan.other_services()
        .filter(|service| service.is_headless() && service.selects(&group.node.labels))
        .flat_map(Service::tcp_ports)
        .filter_map(|port| group.node.target_of(port))
        .collect()
}

/// Describes the ports that other nodes call on this Pod and that are not in `declared`.
fn undeclared(pod: &RayPod, declared: &PortSet) -> Option<String> {
    let ray_ports = &pod.setup.ray_ports;
    let has_random_port = ray_ports
        .random
        .iter()
        .any(|role| role.is_called_by_nodes());
    match &ray_ports.workers {
        WorkerPorts::Given(workers) if !has_random_port => {
            let missing = ray_ports
                .fixed_between_nodes()
                .union(workers)
                .without(declared);
            if missing.is_empty() {
                None
            } else {
                Some(format!("ports {missing}"))
            }
        }
        _ => Some("ports that are not pinned".to_owned()),
    }
}
