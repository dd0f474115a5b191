//! Keeps the kernel from giving a server a colliding port, with the sysctl
//! `net.ipv4.ip_local_reserved_ports`.

use super::collisions::Collisions;
use super::pinning::Ports;
use super::service_ports::ServicePorts;
use crate::mesh::mode::Plan;
use crate::model::k8s::{PortSet, Version, pod_security};
use crate::model::ray::RayNode;

/// The release from which the kubelet and the Pod Security Standards count the sysctl as safe.
const SAFE_SINCE: Version = Version::new(1, 27);

/// The first API server at which no kubelet is older than that. An older kubelet would refuse the
/// Pod.
const EVERY_KUBELET_SINCE: Version = Version::new(1, 30);

/// The ports that a new Pod of this node should reserve.
pub fn ports_to_reserve(plan: &Plan, ports: &Ports, node: &RayNode) -> PortSet {
    if !may_reserve_ports(plan, node)
        || !plan
            .snapshot
            .http_ports
            .all
            .intersects(&PortSet::ephemeral())
    {
        return PortSet::default();
    }
    Collisions::plan(plan, ports, &ServicePorts::plan(plan, ports)).to_reserve
}

/// The remaining collisions that the kernel may give to a server, in a living Pod or in the next
/// one.
pub(super) fn colliding_ephemeral_ports(plan: &Plan, collisions: &Collisions) -> PortSet {
    let colliding = collisions.remaining.intersection(&PortSet::ephemeral());
    let mut exposed = PortSet::default();
    for pod in plan.snapshot.living() {
        exposed = exposed.union(&colliding.without(&pod.setup.reserved_ports));
    }
    for group in plan.cluster.groups() {
        let reserved = match &group.node.reserved_ports {
            Some(own) => own,
            None if may_reserve_ports(plan, &group.node) => &collisions.to_reserve,
            None => return colliding,
        };
        exposed = exposed.union(&colliding.without(reserved));
    }
    exposed
}

/// Whether the Pod surely starts with the sysctl. A sandboxed runtime may not support it.
fn may_reserve_ports(plan: &Plan, node: &RayNode) -> bool {
    let namespace = plan.snapshot.namespace.as_deref();
    let standard = namespace.and_then(pod_security::enforced_version);
    node.reserved_ports.is_none()
        && !node.host_network
        && !node.has_runtime_class
        && plan
            .snapshot
            .kubernetes
            .is_none_or(|version| version >= EVERY_KUBELET_SINCE)
        && standard.is_none_or(|version| version >= SAFE_SINCE)
}
