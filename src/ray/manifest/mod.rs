//! Narrow views of objects as they are written.
//!
//! A view names only the fields that raymesh reads, and is never serialised back: patches are
//! operations on the raw object, so fields that these types lack cannot be lost.

mod bounded;
mod job;
mod meta;
mod pod;
mod resources;
mod service;

pub use job::Job;
pub use meta::{Map, Meta, Owner};
pub use pod::{Container, EnvVar, Pod};
pub use resources::{
    ClusterSpec, GroupSpec, RayCluster, RayCronJob, RayJob, RayService, RayServiceSpec, Workload,
    WorkloadSpec,
};
pub use service::{Service, ServicePort};

use serde::{Deserialize, Deserializer};

use self::bounded::{short_list, short_map};

/// Reads `null` as an absent field, as Kubernetes does.
fn nullable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// A field that may be written as a number or as a string, such as a quantity.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
pub enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Switch(bool),
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Switch(switch) => switch.fmt(f),
        }
    }
}
