//! The admission webhook: it answers each review with a verdict. It reads from the cluster, and never writes
//! to it.

mod body;
mod closing;
#[cfg(fuzzing)]
pub mod fuzz;
mod lane;
mod metrics;
mod mutate;
mod naming;
mod offline;
mod review;
mod routes;
mod too_large;
mod unreadable;
mod validate;
mod verdict;
mod webhook;

#[cfg(test)]
mod tests;

pub use offline::PodsByCluster;
pub use review::Manifest;
pub use routes::router;
pub use validate::ExamineError;
pub use webhook::{Enforcement, Webhook};
