//! The controller: keeps each cluster's owned objects and status as they are desired.
//!
//! Every replica watches the cluster, and only the one that holds the Lease writes.

mod cleanup;
mod disputes;
mod lease;
mod metrics;
mod pass;
mod quota;
mod reconcile;
mod run;
mod schedule;
#[cfg(test)]
mod tests;
mod writes;

pub use cleanup::clean_up;
pub use lease::{Identity, Leadership, lead};
pub use metrics::Metrics;
pub use run::Controller;
