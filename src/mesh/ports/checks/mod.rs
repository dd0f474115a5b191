//! Checks on port flags, protocols and hand-written Services.

pub mod collisions;
pub mod conflicts;
mod flags;
pub mod params;
pub mod protocols;
pub mod services;
pub mod worker_ports;
