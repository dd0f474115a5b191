//! The mTLS modes that the users' PeerAuthentications set on a cluster's nodes.

use super::pinning::Ports;
use crate::mesh::mode::Plan;
use crate::model::istio::{MtlsMode, ResourceMeta};
use crate::model::ray::Role;

/// Whether every node refuses plaintext, judged by the node manager's port, which all nodes have.
pub fn is_strict(plan: &Plan, ports: &Ports) -> bool {
    let policies = &plan.snapshot.policies;
    plan.cluster
        .groups()
        .zip(&ports.groups)
        .all(|(group, ports)| {
            let port = ports.ray_ports.port(Role::NodeManager).unwrap_or_default();
            let (mode, _) = policies.mtls(&plan.cluster.meta.namespace, &group.node.labels, port);
            mode == MtlsMode::Strict
        })
}

/// Whether the head refuses a call to this role from outside the mesh.
pub fn head_refuses_plaintext(plan: &Plan, ports: &Ports, role: Role) -> bool {
    let labels = &plan.cluster.head.node.labels;
    ports
        .on_head(role)
        .is_some_and(|port| plan.snapshot.refuses_plaintext(labels, port))
}

/// The PeerAuthentication, if any, that disables mTLS on one of a node's ports.
pub fn mtls_disabled_by<'a>(plan: &'a Plan, ports: &Ports) -> Option<&'a ResourceMeta> {
    let policies = &plan.snapshot.policies;
    let namespace = &plan.cluster.meta.namespace;
    plan.cluster
        .groups()
        .zip(&ports.groups)
        .find_map(|(group, ports)| {
            let labels = &group.node.labels;
            let single = ports
                .ray_ports
                .fixed
                .iter()
                .chain(&ports.serve)
                .map(|&(_, port)| port);
            let of_workers = policies
                .ports_with_own_mode(namespace, labels)
                .filter(|&port| ports.has(port));
            single
                .chain(of_workers)
                .find_map(|port| match policies.mtls(namespace, labels, port) {
                    (MtlsMode::Disable, policy) => policy,
                    _ => None,
                })
        })
}
