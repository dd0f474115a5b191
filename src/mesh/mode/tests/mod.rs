//! Table tests, on a cluster in memory.

mod annotations;
mod evidence;
mod level;
mod transport;
