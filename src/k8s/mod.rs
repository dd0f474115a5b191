//! What Kubernetes means: narrow views of its objects, DNS labels, ports, versions and JSON patches.
//!
//! A view names only the fields that raymesh reads, and is never serialised back. Patches are
//! operations on the raw object, so fields that these types lack cannot be lost.

pub mod decode;
pub mod dns_label;
pub mod image;
mod job;
mod json_patch;
mod label_selector;
mod managed_fields;
mod meta;
mod network_policy;
mod pod;
mod port_set;
mod scalar;
mod service;
mod service_account;
pub mod sysctl;
mod version;

pub use job::Job;
pub use json_patch::JsonPatch;
pub use label_selector::LabelSelector;
pub use managed_fields::ManagedFields;
pub use meta::{Map, Meta, Owner};
pub use network_policy::NetworkPolicyRule;
pub use pod::{Container, EnvVar, Pod, Quantities};
pub use port_set::PortSet;
pub use scalar::Scalar;
pub use service::{Service, ServicePort};
pub use service_account::ServiceAccount;
pub use version::Version;
