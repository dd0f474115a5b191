//! Table tests, on a cluster in memory.

mod annotations;
mod level;
mod pod_overrides;
mod transport;
