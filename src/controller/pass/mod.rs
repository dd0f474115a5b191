//! The writes of one reconcile, worked out with no I/O from a copy of what the cache has.

mod diff;
mod observed;
mod plan;
mod status;

pub use diff::diff;
pub use observed::Observed;
pub use plan::{Change, Part, Pass, Target};
pub use status::Faults;
