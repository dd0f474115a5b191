//! Table tests, on a cluster in memory.

mod collisions;
mod listing;
mod pinning;
