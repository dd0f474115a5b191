//! One object that raymesh owns, as it should be.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Serialize;
use serde_json::{Value, json};

use super::owned_ref::{OwnedKind, OwnedRef};
use crate::api::labels::{MANAGED_BY, MANAGER};
use crate::model::kuberay::{RayCluster, labels};

#[derive(Debug)]
pub struct OwnedObject {
    pub owned_ref: OwnedRef,
    pub metadata: ObjectMeta,
    /// The object's `spec` or `status`, under that key.
    pub body: Value,
}

impl OwnedObject {
    pub fn with_spec(
        cluster: &RayCluster,
        kind: OwnedKind,
        name: &str,
        spec: impl Serialize,
    ) -> Self {
        Self::new(
            cluster,
            OwnedRef {
                kind,
                name: name.to_owned(),
            },
            json!({"spec": spec}),
        )
    }

    pub fn raymesh(cluster: &RayCluster, status: impl Serialize) -> Self {
        Self::new(
            cluster,
            OwnedRef::of_status(&cluster.meta.name),
            json!({"status": status}),
        )
    }

    fn new(cluster: &RayCluster, owned_ref: OwnedRef, body: Value) -> Self {
        let meta = &cluster.meta;
        // None of the RayCluster's own labels are copied, since KubeRay lists Services by some of
        // them.
        let labels = [(MANAGED_BY, MANAGER), (labels::CLUSTER, &meta.name)];
        // `blockOwnerDeletion` is left out, since it needs permission to update the RayCluster's
        // finalizers.
        let owner = OwnerReference {
            api_version: "ray.io/v1".to_owned(),
            kind: "RayCluster".to_owned(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        let metadata = ObjectMeta {
            name: Some(owned_ref.name.clone()),
            namespace: Some(meta.namespace.clone()),
            labels: Some(map(labels)),
            owner_references: if meta.uid.is_empty() {
                None
            } else {
                Some(vec![owner])
            },
            ..ObjectMeta::default()
        };
        Self {
            owned_ref,
            metadata,
            body,
        }
    }

    pub fn field(&self, path: &[&str]) -> &Value {
        field(&self.body, path)
    }

    pub fn manifest(&self) -> Value {
        let (api_version, kind) = self.owned_ref.kind.type_meta();
        let mut manifest =
            json!({"apiVersion": api_version, "kind": kind, "metadata": self.metadata});
        json_patch::merge(&mut manifest, &self.body);
        manifest
    }
}

/// The value at `path`, or `null` if the object lacks it.
pub(super) fn field<'a>(object: &'a Value, path: &[&str]) -> &'a Value {
    path.iter()
        .try_fold(object, |parent, key| parent.get(key))
        .unwrap_or(&Value::Null)
}

pub fn map<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
}
