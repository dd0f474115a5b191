//! Table tests, on a cluster in memory.

mod findings;
mod objects;
mod patches;
mod software;
