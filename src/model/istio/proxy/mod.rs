//! Who is in the mesh, what a proxy captures, and how it reads a Service's port.

mod capture;
mod control_plane;
mod data_plane;
mod export_to;
mod istiod;
mod protocol;
mod reserved;
pub mod resources;
pub mod sidecar;
pub mod waypoint;

pub use capture::Bypass;
pub use control_plane::{
    ControlPlane, DEFAULT_REVISION, DEFAULT_ROOT_NAMESPACE, root_namespace_of_revision,
};
pub use data_plane::{DataPlane, ImplicitMembership, OptOut, PROXY_CONTAINER, PodPlacement};
pub use export_to::{EXPORT_TO, ExportTo, OWN_NAMESPACE};
pub use istiod::Istiod;
pub use protocol::IstioProtocol;
pub use reserved::{PROXY_ID, RESERVED_PORTS, UNCAPTURED_PORT, reserved_ports};
