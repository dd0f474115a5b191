//! What Kubernetes means: narrow views of its objects, and JSON patches to them.
//!
//! A view names only the fields that raymesh reads, and is never serialised back. Patches are
//! operations on the raw object, so fields that these types lack cannot be lost.

mod cpu_bounds;
mod job;
mod json_patch;
mod label_selector;
mod managed_fields;
mod meta;
mod network_policy;
mod pod;
pub mod pod_security;
mod service;
mod service_account;
pub mod sysctl;
mod values;

pub use cpu_bounds::{CpuBounds, ResourcePolicy};
pub use job::Job;
pub use json_patch::JsonPatch;
pub use label_selector::{Label, LabelSelector, NAMESPACE_NAME, is_label};
pub use managed_fields::ManagedFields;
pub use meta::{Map, Meta, Owner};
pub use network_policy::{Direction, Endpoint, NetworkPolicy, NetworkPolicyRule};
pub use pod::{Container, ContainerCpu, EnvVar, Pod, Quantities, cpu_in};
pub use service::{Service, ServicePort};
pub use service_account::ServiceAccount;
pub use values::{Millicores, PortSet, Scalar, Unread, Version, decode, dns_label, image, size};
