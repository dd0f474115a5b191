//! Which of Istio's rules raymesh makes for a cluster, and which it leaves to the user.

use std::sync::Arc;

use super::Plan;
use crate::istio::{DataPlane, HostRule, Identity, MtlsMode, Policies};
use crate::k8s::PortSet;
use crate::ray::{Operator, Role};

/// The facts that the controller and the checks need, and admission does not.
#[derive(Clone, Debug, Default)]
pub struct MeshContext {
    pub policies: Policies,
    /// The Pods of KubeRay's operator, where they can be found.
    pub operators: Vec<Arc<Operator>>,
    /// The ports on which some Service makes the namespace's sidecars route HTTP, whatever the address.
    pub http_ports: PortSet,
}

/// One of the cluster's headless Services, which sidecars reach by the address that was dialled.
#[derive(Debug)]
pub struct Host<'a> {
    pub service: String,
    pub fqdn: String,
    /// The name of our rules for it.
    pub rule_name: String,
    /// Istio takes only the most specific rule, so ours would hide these.
    pub users_destination_rule: Option<&'a HostRule>,
    pub users_virtual_service: Option<&'a HostRule>,
}

impl Plan {
    pub fn has_istio_objects(&self) -> bool {
        self.data_plane == DataPlane::Sidecar && self.level().pins_ports()
    }

    /// The mesh Service, and the head Service if that is headless.
    pub fn hosts<'a>(&self, mesh: &'a MeshContext) -> Vec<Host<'a>> {
        let namespace = &self.cluster.meta.namespace;
        let host = |service: String, rule_name: String| {
            let fqdn = self.names.service_fqdn(&service);
            let policies = &mesh.policies;
            Host {
                users_destination_rule: self.cluster.groups().find_map(|group| {
                    policies.destination_rule(namespace, &service, &fqdn, &group.node.labels)
                }),
                users_virtual_service: policies.virtual_service(namespace, &service, &fqdn),
                service,
                fqdn,
                rule_name,
            }
        };
        let [ours, heads] = self.names.rule_names();
        let head = self.headless_head_ports().map(|_| host(self.cluster.head_service_name(), heads));
        [host(self.names.service.clone(), ours)]
            .into_iter()
            .chain(head)
            .filter(|_| self.has_istio_objects())
            .collect()
    }

    /// Whether every node refuses plaintext, on the port that all nodes have.
    pub fn is_strict(&self, mesh: &MeshContext) -> bool {
        self.cluster.groups().zip(&self.ports.groups).all(|(group, ports)| {
            let port = ports.ray_ports.port(Role::NodeManager).unwrap_or_default();
            mesh.policies.mtls(&self.cluster.meta.namespace, &group.node.labels, port).0 == MtlsMode::Strict
        })
    }

    /// The policy, if any, under which a node would not take mTLS on one of its ports.
    pub fn mtls_disabled_by<'a>(&self, mesh: &'a MeshContext) -> Option<&'a Identity> {
        self.cluster.groups().zip(&self.ports.groups).find_map(|(group, ports)| {
            let mut ports = ports.ray_ports.fixed.iter().chain(&ports.serve);
            ports.find_map(|&(_, port)| {
                match mesh.policies.mtls(&self.cluster.meta.namespace, &group.node.labels, port) {
                    (MtlsMode::Disable, policy) => policy,
                    _ => None,
                }
            })
        })
    }
}
