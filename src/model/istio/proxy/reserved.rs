//! The ports and the user id that Istio keeps for its proxies.

use super::data_plane::DataPlane;

/// The ports that the sidecar and ztunnel keep for themselves, in every Pod.
pub const RESERVED_PORTS: [u16; 10] = [
    15000, 15001, 15002, 15004, 15006, 15008, 15020, 15021, 15053, 15090,
];

/// The reserved port that a sidecar neither binds nor captures inbound calls on.
pub const UNCAPTURED_PORT: u16 = 15008;

/// The ports that a Pod cannot use, by how it is in the mesh.
pub fn reserved_ports(data_plane: DataPlane) -> &'static [u16] {
    match data_plane {
        DataPlane::Outside => &[],
        DataPlane::Ambient => &[15001, 15006, 15008, 15053],
        DataPlane::Sidecar => &RESERVED_PORTS,
    }
}

/// The proxy's user and group id. Istio does not capture the traffic of any process that has either
/// id.
pub const PROXY_ID: i64 = 1337;
