//! What is kept of a RayCluster.

use std::sync::Arc;

use serde::Deserialize;

use crate::api::{Condition, RayMesh};
use crate::k8s::Meta;
use crate::ray::{RayCluster, manifest};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredCluster {
    pub cluster: Arc<RayCluster>,
    /// Our condition in its status.
    pub condition: Option<Condition>,
    /// Whether KubeRay reports that it could not create a Pod because our webhook was away.
    pub is_waiting_for_us: bool,
}

#[derive(Default, Deserialize)]
struct WithMetadata<T> {
    metadata: T,
}

/// The fields of the metadata that the API server itself has checked.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: String,
    uid: String,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
struct WithStatus {
    status: Conditions,
}

#[derive(Default, Deserialize)]
struct Conditions {
    conditions: Vec<Condition>,
}

impl StoredCluster {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        Ok(Self::with_status(RayCluster::read(serde_json::from_str(json)?), json))
    }

    /// A stand-in for one that [`Self::decode`] refused, with as much of its metadata as can be read.
    pub fn unreadable(json: &str) -> Self {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let error = serde_path_to_error::deserialize::<_, manifest::RayCluster>(&mut deserializer).err();
        let field = error.map(|error| error.path().to_string()).unwrap_or_default();
        let meta = if let Ok(WithMetadata { metadata }) = serde_json::from_str(json) {
            metadata
        } else {
            let WithMetadata { metadata } = serde_json::from_str(json).unwrap_or_default();
            let Identity { name, namespace, uid, deletion_timestamp } = metadata;
            Meta { name, namespace, uid, deletion_timestamp, ..Meta::default() }
        };
        Self::with_status(RayCluster::unreadable(meta, field), json)
    }

    fn with_status(cluster: RayCluster, json: &str) -> Self {
        let conditions = serde_json::from_str::<WithStatus>(json).unwrap_or_default().status.conditions;
        Self {
            cluster: Arc::new(cluster),
            is_waiting_for_us: conditions.iter().any(is_about_our_absence),
            condition: conditions
                .into_iter()
                .find(|condition| condition.type_ == Condition::READY_ON_RAYCLUSTER),
        }
    }
}

fn is_about_our_absence(condition: &Condition) -> bool {
    let Condition { type_, message, .. } = condition;
    // A denial gives a finding's code, and trying again would not help.
    type_ == "ReplicaFailure"
        && condition.is_true()
        && message.contains(RayMesh::GROUP)
        && !message.contains(": RM0")
}
