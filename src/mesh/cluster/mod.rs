//! All the topics together: a Pod's patch, a cluster's objects and status, and every finding.
//!
//! Each patch is the difference between what an object has and what it should have, as explicit
//! operations. So unknown fields survive, and a second pass is empty.

mod adopted;
pub mod checks;
mod desired;
mod plan;
mod pod_patch;
mod status;
#[cfg(test)]
mod tests;

pub use desired::{Desired, ServicePatch, desired};
pub use plan::ClusterPlan;
pub use pod_patch::{Hostname, IncomingPod};
pub use status::{DesiredStatus, History, is_noteworthy, is_stopped};
