//! The protocol that each port is declared with, in each of a cluster's Services.

use super::pinning::Ports;
use super::protocol_exceptions::ProtocolExceptions;
use crate::api::{Level, Protocol, Transport};
use crate::mesh::mode::Plan;
use crate::model::ray::{Role, Wire};

/// The kind of Service that declares a port. Sidecars match a call to each kind differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceKind {
    /// raymesh's mesh Service.
    Mesh,
    /// A KubeRay Service without a cluster IP.
    Headless,
    /// A KubeRay Service with a cluster IP.
    Virtual,
}

impl Ports {
    /// The roles that the plan gives a port, in any group.
    pub fn roles_of(&self, port: u16) -> impl Iterator<Item = Role> {
        self.roles().of_port(port)
    }

    /// The protocol to declare for a port, or `None` if the port is not Ray's. `also` holds roles
    /// that the plan does not know of.
    pub fn protocol(
        &self,
        plan: &Plan,
        port: u16,
        service_kind: ServiceKind,
        also: impl IntoIterator<Item = Role>,
    ) -> Option<Protocol> {
        if let Some(&asked) = plan.overrides.protocols.get(&port) {
            return Some(asked);
        }
        let protocols = self
            .roles_of(port)
            .chain(also)
            .map(|role| protocol_of(plan, role, service_kind));
        // If two roles on one port have different protocols, only TCP carries both.
        let protocol =
            protocols.reduce(|one, other| if one == other { one } else { Protocol::Tcp })?;
        if service_kind != ServiceKind::Mesh || protocol == Protocol::Tcp {
            return Some(protocol);
        }
        let exceptions = self
            .protocol_exceptions
            .get_or_init(|| ProtocolExceptions::of(&plan.cluster));
        if exceptions.opaque.contains(port) {
            return Some(Protocol::Tcp);
        }
        Some(if exceptions.shared.contains(port) {
            Protocol::Auto
        } else {
            protocol
        })
    }
}

fn protocol_of(plan: &Plan, role: Role, service_kind: ServiceKind) -> Protocol {
    let spoken = match role.wire() {
        // Through an L7 proxy the GCS's token auth fails, and clients stay pinned to a dead head.
        Wire::Grpc if role == Role::Gcs => return Protocol::Tcp,
        // Ray's own TLS encrypts every gRPC server except Serve's proxy, so the others must be TCP.
        Wire::Grpc if role != Role::ServeGrpc && plan.uses_ray_tls() => return Protocol::Tcp,
        Wire::Grpc => Protocol::Grpc,
        Wire::Http1 => Protocol::Http,
    };
    // A sniffed or TCP port costs a listener for each Pod, so the matcher's Service declares the
    // real protocol and other callers than the nodes have to use a node's name.
    if service_kind == ServiceKind::Mesh
        && plan.transport() == Transport::Matcher
        && is_called_by_name(role)
    {
        return spoken;
    }
    if plan.level() == Level::Mtls && !role.is_user_facing() {
        return Protocol::Tcp;
    }
    // A sidecar routes HTTP by host name, so a call to a Pod's address would leave in plaintext.
    let is_called_by_address = match (service_kind, role) {
        (ServiceKind::Virtual, _) => false,
        (ServiceKind::Mesh, _) => plan.level() < Level::L7,
        // Workers report to the address that the head advertises.
        (ServiceKind::Headless, Role::Dashboard) => plan.level() < Level::L7,
        // KubeRay's operator checks the health of a RayService's proxy at the head Pod's address.
        (ServiceKind::Headless, Role::ServeHttp) => plan.cluster.ray_service().is_some(),
        (ServiceKind::Headless, _) => false,
    };
    if is_called_by_address {
        Protocol::Auto
    } else {
        spoken
    }
}

/// Whether clients other than Ray nodes may call this port by a node's name.
fn is_called_by_name(role: Role) -> bool {
    role.is_user_facing() || matches!(role, Role::Metrics | Role::HaproxyMetrics)
}
