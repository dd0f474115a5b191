//! The ports that the mesh Service cannot declare with the protocol that Ray uses on them.

use crate::model::istio::IstioProtocol;
use crate::model::k8s::{PortSet, Service};
use crate::model::kuberay::RayCluster;

#[derive(Debug)]
pub struct ProtocolExceptions {
    /// The ports that the user's `headService` declares as TCP.
    pub opaque: PortSet,
    /// The ports that a container other than Ray's declares. The mesh Service selects every group,
    /// and that container's protocol is unknown.
    pub shared: PortSet,
}

impl ProtocolExceptions {
    pub fn of(cluster: &RayCluster) -> Self {
        let written = cluster.head_service.iter().flat_map(Service::tcp_ports);
        let opaque = written.filter(|port| {
            port.app_protocol.is_some() && IstioProtocol::of(port) == IstioProtocol::Opaque
        });
        let declared = cluster
            .groups()
            .flat_map(|group| group.node.declared_ports.iter());
        Self {
            opaque: opaque
                .filter_map(|port| cluster.head.node.target_of(port))
                .collect(),
            shared: declared
                .filter(|declared| !declared.is_rays)
                .map(|declared| declared.number)
                .collect(),
        }
    }
}
