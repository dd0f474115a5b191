//! The admission webhook: it answers each review with a verdict. It reads from the cluster, and
//! never writes to it.

#[cfg(fuzzing)]
pub mod fuzz;
mod metrics;
mod mutate;
mod naming;
mod offline;
mod prerequisites;
mod routes;
mod state;
#[cfg(test)]
mod tests;
mod too_large;
mod unreadable;
mod validate;
mod wire;

pub use offline::PodsByCluster;
pub use routes::router;
pub use state::{Enforcement, Webhook};
pub use validate::ExamineError;
pub use wire::{LANE_WIDTH, Manifest};
