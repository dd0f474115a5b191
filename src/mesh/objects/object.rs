//! One object that raymesh owns, as it should be.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Serialize;
use serde_json::{Value, json};

use super::owned_ref::{OwnedKind, OwnedRef};
use crate::api::annotations::MADE_FOR;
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

    pub fn raymesh(
        cluster: &RayCluster,
        status: impl Serialize,
        labels: &BTreeMap<String, String>,
    ) -> Self {
        let owned_ref = OwnedRef::of_status(&cluster.meta.name);
        let mut raymesh = Self::new(cluster, owned_ref, json!({"status": status}));
        raymesh.add_labels(labels);
        raymesh
    }

    fn new(cluster: &RayCluster, owned_ref: OwnedRef, body: Value) -> Self {
        let meta = &cluster.meta;
        // The RayCluster's own labels are not copied unasked, since KubeRay lists Services by some
        // of them.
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
        let mut metadata = ObjectMeta {
            name: Some(owned_ref.name.clone()),
            namespace: Some(meta.namespace.clone()),
            labels: Some(map(labels)),
            ..ObjectMeta::default()
        };
        if !meta.uid.is_empty() {
            metadata.owner_references = Some(vec![owner]);
            let record = format!("{}/{}", meta.name, meta.uid);
            metadata.annotations = Some(map([(MADE_FOR, &record)]));
        }
        Self {
            owned_ref,
            metadata,
            body,
        }
    }

    pub fn annotate(&mut self, name: &str, value: &str) {
        let annotations = self.metadata.annotations.get_or_insert_default();
        annotations.extend(map([(name, value)]));
    }

    pub fn add_labels(&mut self, labels: &BTreeMap<String, String>) {
        let own = self.metadata.labels.get_or_insert_default();
        own.extend(labels.clone());
    }

    /// The path of the first field that raymesh sets and in which a `stored` object differs, other
    /// than its metadata.
    pub fn first_difference(&self, stored: &Value) -> Option<String> {
        let kind = self.owned_ref.kind;
        let mut paths = kind.managed_fields().iter().chain(kind.immutable_fields());
        paths.find_map(|path| {
            let (wanted, stored) = (self.field(path), field(stored, path));
            // The API server leaves out a Service's empty list of ports.
            if stored.is_null() && wanted.as_array().is_some_and(Vec::is_empty) {
                return None;
            }
            let changes = json_patch::diff(wanted, stored);
            let mut keys = Vec::from_iter(path.iter().map(|&key| key.to_owned()));
            keys.extend(
                changes
                    .first()?
                    .path()
                    .tokens()
                    .map(|key| key.decoded().into_owned()),
            );
            Some(keys.join("."))
        })
    }

    /// Leaves the stored object's owner as it is, so that an orphaning deletion is not undone.
    pub fn disown(&mut self) {
        self.metadata.owner_references = None;
    }

    pub fn fingerprint(&self) -> u64 {
        fingerprint(&self.body)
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

pub(super) fn fingerprint(value: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn map<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
}
