//! The objects and the status that raymesh owns for a RayCluster, as they should be.
//!
//! [`desired`] is the only function that computes them. The controller, `render` and `doctor` all call it.

mod authorization;
mod condition;
mod coverage;
mod desired;
mod envoy_filter;
mod isolated;
mod istio;
mod object;
mod service;
mod slot;
mod status;
mod stored;
#[cfg(test)]
mod tests;

pub use desired::{Desired, ServicePatch, desired};
pub use object::OwnedObject;
pub use slot::{OwnedKind, Slot};
pub use status::{DesiredStatus, History, is_noteworthy, is_suspended};
pub use stored::StoredObject;
