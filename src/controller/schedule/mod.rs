//! Which cluster is reconciled next, and when.

mod queue;
mod throttle;

pub use queue::Queue;
pub use throttle::{Next, Outcome, Throttle};
