//! The parts that all of Istio's configuration resources have.

use serde::Deserialize;

use crate::k8s::Map;

/// A resource's name, and its age, by which Istio breaks ties.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub name: String,
    pub namespace: String,
    /// In RFC 3339, which sorts by time.
    pub(super) creation_timestamp: Option<String>,
}

impl std::fmt::Display for Identity {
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
    pub(super) fn is_empty(&self) -> bool {
        self.match_labels.is_empty()
    }

    pub(super) fn selects(&self, labels: &Map) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}
