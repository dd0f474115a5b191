//! What Istio means: who is in the mesh, and how it reads a port.

mod authorization;
mod authorization_rule;
mod call;
mod capture;
mod control_plane;
mod data_plane;
mod export_to;
mod istiod;
mod kind;
mod matched;
pub mod outbound;
mod pattern;
mod policy;
mod protocol;
mod resource;
mod service_entry;
pub mod sidecar;
mod sidecar_resource;
mod traffic_policy;
pub mod waypoint;

pub use authorization::{Authorization, Refusal, RefusalCause};
pub use call::{Call, Peer, Request, Text};
pub use capture::Bypass;
pub use control_plane::{ControlPlane, DEFAULT_REVISION, DEFAULT_ROOT_NAMESPACE, root_namespace_of_revision};
pub use data_plane::{DataPlane, OptOut, PROXY_CONTAINER, PodPlacement};
pub use export_to::{EXPORT_TO, ExportTo, OWN_NAMESPACE};
pub use istiod::Istiod;
pub use kind::IstioKind;
pub use outbound::OutboundFilter;
pub use pattern::principal_pattern;
pub use policy::{HostRule, MtlsMode, PeerAuthentication, Policies};
pub use protocol::IstioProtocol;
pub use resource::Identity;
pub use service_entry::ServiceEntry;
pub use sidecar_resource::{Destination, Hiding, HidingCause, SidecarResource};

/// The ports that the sidecar and ztunnel keep for themselves, in every Pod.
pub const RESERVED_PORTS: [u16; 10] = [15000, 15001, 15002, 15004, 15006, 15008, 15020, 15021, 15053, 15090];

/// The ports that a Pod cannot use, by how it is in the mesh.
pub fn reserved_ports(data_plane: DataPlane) -> &'static [u16] {
    match data_plane {
        DataPlane::Outside => &[],
        DataPlane::Ambient => &[15001, 15006, 15008, 15053],
        DataPlane::Sidecar => &RESERVED_PORTS,
    }
}

/// The proxy's user and group id. Istio does not capture the traffic of any process that has either id.
pub const PROXY_ID: i64 = 1337;
