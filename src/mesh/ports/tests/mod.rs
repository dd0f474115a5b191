//! Table tests, on a cluster in memory.

mod collisions;
mod pinning;
mod service_ports;
