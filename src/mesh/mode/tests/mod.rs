//! Table tests, on a cluster in memory.

mod adoption;
mod annotations;
mod level;
mod pod_overrides;
mod transport;
