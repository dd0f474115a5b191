//! How a check records a finding, and where it points.

mod findings;
mod location;
mod pods;
mod spelling;

pub use findings::{Report, key, without_ignored};
pub use location::NodeLocation;
pub use pods::{Pods, WHOLE_CLUSTER, restart_command};
pub use spelling::nearest;
