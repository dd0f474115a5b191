//! What the cache stores of a RayCluster.

use std::sync::Arc;

use get_size2::GetSize;
use serde::Deserialize;

use crate::api::{Condition, RayMesh};
use crate::model::k8s::{ManagedFields, Meta};
use crate::model::kuberay::{RayCluster, manifest};

#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct StoredCluster {
    pub cluster: Arc<RayCluster>,
    /// It is kept out of [`Meta`], so that a new generation of any other kind is no change to the cache.
    pub generation: Option<i64>,
    /// raymesh's condition in the RayCluster's status.
    pub condition: Option<Condition>,
    /// Whether KubeRay reports that it could not create a Pod because raymesh's webhook was unavailable.
    pub is_waiting_for_us: bool,
}

#[derive(Default, Deserialize)]
struct WithMetadata<T> {
    metadata: T,
}

/// The fields of the metadata that the API server itself has checked.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CheckedMeta {
    name: String,
    namespace: String,
    uid: String,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
struct Generation {
    generation: Option<i64>,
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
        Ok(Self::with_status(
            RayCluster::read(serde_json::from_str(json)?),
            json,
        ))
    }

    /// A placeholder for a RayCluster on which [`Self::decode`] failed, with as much of its metadata as can
    /// be read.
    pub fn unreadable(json: &str) -> Self {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let error =
            serde_path_to_error::deserialize::<_, manifest::RayCluster>(&mut deserializer).err();
        let field = error
            .map(|error| error.path().to_string())
            .unwrap_or_default();
        let meta = if let Ok(WithMetadata { metadata }) = serde_json::from_str(json) {
            metadata
        } else {
            let WithMetadata { metadata } = serde_json::from_str(json).unwrap_or_default();
            let CheckedMeta {
                name,
                namespace,
                uid,
                deletion_timestamp,
            } = metadata;
            Meta {
                name,
                namespace,
                uid,
                deletion_timestamp,
                ..Meta::default()
            }
        };
        Self::with_status(RayCluster::unreadable(meta, field), json)
    }

    fn with_status(mut cluster: RayCluster, json: &str) -> Self {
        if cluster.meta.controller().is_some() {
            let managers: ManagedFields = serde_json::from_str(json).unwrap_or_default();
            cluster.direct_annotations = managers.not_set_by_owner(&cluster.meta.annotations);
        }
        let conditions = serde_json::from_str::<WithStatus>(json)
            .unwrap_or_default()
            .status
            .conditions;
        let WithMetadata {
            metadata: Generation { generation },
        } = serde_json::from_str(json).unwrap_or_default();
        Self {
            cluster: Arc::new(cluster),
            generation,
            is_waiting_for_us: conditions.iter().any(is_about_our_absence),
            condition: conditions
                .into_iter()
                .find(|condition| condition.type_ == Condition::READY_ON_RAYCLUSTER),
        }
    }
}

fn is_about_our_absence(condition: &Condition) -> bool {
    condition.type_ == "ReplicaFailure"
        && condition.is_true()
        && blames_our_absence(&condition.message)
}

/// Whether the API server's message says that a raymesh webhook could not be called, or postponed the Pod.
/// The webhook's name is matched because another refusal may quote a raymesh label, and a retry would not
/// help there.
fn blames_our_absence(message: &str) -> bool {
    let after_our_name = |opening: &str| {
        let (name, rest) = message.split_once(opening)?.1.split_once('"')?;
        name.ends_with(RayMesh::GROUP).then_some(rest)
    };
    // A permanent denial starts with a finding's code, and a postponement does not.
    after_our_name("failed calling webhook \"").is_some()
        || after_our_name("admission webhook \"")
            .is_some_and(|rest| !rest.starts_with(" denied the request: RM"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_that_may_have_passed_is_blamed_on_our_absence() {
        for (message, expected) in [
            (
                r#"Internal error occurred: failed calling webhook "nodes.raymesh.dev": no endpoints"#,
                true,
            ),
            (
                r#"admission webhook "nodes.raymesh.dev" denied the request: the API server did not answer"#,
                true,
            ),
            (
                r#"admission webhook "nodes.raymesh.dev" denied the request: RM100 spec: wrong"#,
                false,
            ),
            (
                r#"failed calling webhook "policy.example.com": label raymesh.dev/level"#,
                false,
            ),
            (
                r#"admission webhook "policy.example.com" denied the request: "raymesh.dev""#,
                false,
            ),
            (
                "ValidatingAdmissionPolicy 'labels' denied request: raymesh.dev/level is not allowed",
                false,
            ),
        ] {
            assert_eq!(blames_our_absence(message), expected, "{message}");
        }
    }
}
