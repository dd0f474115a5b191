//! The controller: keeps each cluster's owned objects and status as they are desired.
//!
//! Every replica watches the cluster, and only the one that holds the Lease writes.

mod cleanup;
mod diff;
mod lease;
mod metrics;
mod observed;
mod queue;
mod reconcile;
mod status;
mod throttle;
mod writes;

pub use cleanup::clean_up;
pub use lease::{Identity, Leadership, lead};
pub use metrics::Metrics;
pub use queue::Controller;
