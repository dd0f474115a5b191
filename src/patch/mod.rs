//! Turns a plan into JSON patches for the objects that KubeRay makes.
//!
//! Each patch is the difference between what an object has and what it should have, as explicit
//! operations. So unknown fields survive, and a second pass is empty.

mod dns;
mod env;
mod job;
mod pod;
mod service;
mod sidecar;
#[cfg(test)]
mod tests;

pub use job::prepare_job;
pub use pod::{Hostname, IncomingPod};
pub use service::{keep_cluster_ip, set_protocols};
pub use sidecar::finish_with_proxy;
