//! Table tests, on a cluster in memory.

mod access;
mod ambient;
mod authorization;
