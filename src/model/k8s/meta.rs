//! Object metadata.

use compact_str::CompactString;
use litemap::LiteMap;
use serde::Deserialize;

use super::values::decode::{nullable, short_list, short_map};

/// A sorted list. Most have a few keys, for which a B-tree takes several times the memory, and most keys
/// and values are short enough to be stored inline.
pub type Map = LiteMap<CompactString, CompactString>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    /// Empty at admission, under `generateName`.
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    #[serde(deserialize_with = "short_map")]
    pub labels: Map,
    #[serde(deserialize_with = "short_map")]
    pub annotations: Map,
    #[serde(deserialize_with = "short_list")]
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: CompactString,
    pub kind: CompactString,
    pub name: String,
    pub uid: String,
    #[serde(deserialize_with = "nullable")]
    pub controller: bool,
}

impl Meta {
    pub fn name_or_prefix(&self) -> &str {
        if self.name.is_empty() {
            &self.generate_name
        } else {
            &self.name
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(CompactString::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(CompactString::as_str)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The owner that controls this object. Kubernetes allows at most one.
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// Drops what raymesh never reads of an object that it does not write. So an edit to the rest is no change.
    pub fn trimmed(self) -> Self {
        Self {
            resource_version: String::new(),
            ..self.without_unread_annotations()
        }
    }

    /// kubectl keeps a whole copy of the object in one.
    pub fn without_unread_annotations(mut self) -> Self {
        self.annotations.retain(|key, _| is_read(key));
        // A map that has been emptied keeps its memory.
        if self.annotations.is_empty() {
            self.annotations = Map::new();
        }
        self.owner_references.shrink_to_fit();
        self
    }

    /// A copy of those that [`Self::trimmed`] keeps.
    pub fn read_annotations(&self) -> Map {
        self.annotations
            .iter()
            .filter(|(key, _)| is_read(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }
}

fn is_read(annotation: &str) -> bool {
    ["raymesh.dev/", "ray.io/", "istio.io/"]
        .iter()
        .any(|domain| annotation.contains(domain))
}
