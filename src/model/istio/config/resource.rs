//! The parts that all of Istio's configuration resources have.

use serde::Deserialize;

use crate::model::k8s::Map;
use crate::model::k8s::decode::nullable;

/// A resource's name, and the metadata by which Istio decides whether to apply the resource.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceMeta {
    pub name: String,
    pub namespace: String,
    /// In RFC 3339, which sorts by time.
    pub(super) creation_timestamp: Option<String>,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
    #[serde(deserialize_with = "nullable")]
    annotations: Annotations,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Labels {
    #[serde(rename = "istio.io/rev")]
    revision: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Annotations {
    #[serde(rename = "istio.io/dry-run")]
    dry_run: Option<Box<str>>,
}

impl ResourceMeta {
    /// Whether an istiod reads the resource. `revisions` holds that istiod's revision and tags.
    pub(super) fn is_read_by(&self, revisions: &[&str]) -> bool {
        self.labels
            .revision
            .as_deref()
            .is_none_or(|revision| revisions.contains(&revision))
    }

    pub(super) fn is_dry_run(&self) -> bool {
        matches!(
            self.annotations.dry_run.as_deref(),
            Some("1" | "t" | "T" | "true" | "True" | "TRUE")
        )
    }
}

impl std::fmt::Display for ResourceMeta {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Selector {
    /// A Sidecar resource calls them `labels`.
    #[serde(alias = "labels")]
    match_labels: Map,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty()
    }

    pub(super) fn selects(&self, labels: &Map) -> bool {
        self.match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
    }
}
