//! The parts that all of Istio's configuration resources have.

use get_size2::GetSize;
use serde::Deserialize;

use crate::model::k8s::decode::nullable;
use crate::model::k8s::{Map, Unread, size};

/// A resource's name, and the metadata by which Istio decides whether to apply the resource.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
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
    /// Set if the cache has only the resource's scope, and not what it does there.
    #[serde(skip)]
    pub unread: Option<Unread>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
struct Labels {
    #[serde(rename = "istio.io/rev")]
    revision: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
struct Annotations {
    #[serde(rename = "istio.io/dry-run")]
    dry_run: Option<Box<str>>,
}

impl ResourceMeta {
    pub(super) fn cut(&mut self, why: Unread) {
        self.unread = Some(why);
        let dry_run = &mut self.annotations.dry_run;
        *dry_run = dry_run.as_deref().map(|text| size::cut_text(text).into());
    }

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

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Selector {
    /// A Sidecar resource calls them `labels`.
    #[serde(alias = "labels")]
    #[get_size(size_fn = size::of_map)]
    match_labels: Map,
}

impl Selector {
    pub fn cut(&mut self) {
        self.match_labels = size::cut_map(&self.match_labels);
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty()
    }

    pub(super) fn selects(&self, labels: &Map) -> bool {
        self.match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
    }
}
