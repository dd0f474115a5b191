//! The controller: keeps each cluster's owned objects and status as they are desired.
//!
//! Every replica watches the cluster, and only the one that holds the Lease writes.

mod diff;
mod lease;
mod metrics;
mod observed;
mod pass;
mod queue;
mod status;
mod throttle;
mod withdrawal;
mod writes;

pub use lease::{Identity, Leadership, lead};
pub use metrics::Metrics;
pub use queue::Controller;
pub use withdrawal::withdraw;
