//! Ray's ports: pinning them, their protocols, the mesh Service, and collisions with other
//! Services.

pub mod checks;
mod collisions;
pub mod mesh_service;
mod mtls;
mod pinning;
mod port_roles;
mod protocol_exceptions;
mod protocols;
mod reserved_ports;
mod service_patch;
mod service_ports;
#[cfg(test)]
mod tests;
mod worker_range;

pub use collisions::{Collisions, adopted_worker_ports, may_bind_uncaptured_port};
pub use mesh_service::admitted_nodes;
pub use mtls::{head_refuses_plaintext, is_strict, mtls_disabled_by};
pub use pinning::Ports;
pub use protocols::ServiceKind;
pub use reserved_ports::ports_to_reserve;
pub use service_patch::{keep_cluster_ip, set_protocols};
pub use service_ports::ServicePorts;
