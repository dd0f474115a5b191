//! The input: one cluster and its surroundings, and raymesh's settings.

mod cluster_snapshot;
mod dns_names;
mod ownership;
mod pod_overrides;
mod pods;
mod settings;
#[cfg(test)]
mod tests;

pub use cluster_snapshot::{Absence, HttpPorts, NewPod, Overflow, Snapshot, Source};
pub use dns_names::{Names, mesh_service_name, rule_names};
pub use ownership::{Ownership, ServiceOwner, orphan_of};
pub use pod_overrides::PodOverrides;
pub use pods::{PodSetup, PodSummary, RayPod};
pub use settings::{ClusterDomain, NativeSidecars, Settings};
