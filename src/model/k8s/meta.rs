//! Object metadata.

use compact_str::CompactString;
use get_size2::GetSize;
use litemap::LiteMap;
use serde::{Deserialize, Serialize};

use super::values::decode::{nullable, short_list, short_map};
use super::values::{Unread, size};

/// A sorted list. Most have a few keys, for which a B-tree takes several times the memory, and most keys
/// and values are short enough to be stored inline.
pub type Map = LiteMap<CompactString, CompactString>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    /// Empty at admission, under `generateName`.
    pub name: String,
    pub generate_name: String,
    /// Set if the cache has only a part of the object.
    #[serde(skip)]
    pub unread: Option<Unread>,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    #[serde(deserialize_with = "short_map")]
    #[get_size(size_fn = size::of_map)]
    pub labels: Map,
    #[serde(deserialize_with = "short_map")]
    #[get_size(size_fn = size::of_map)]
    pub annotations: Map,
    #[serde(deserialize_with = "short_list")]
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, GetSize)]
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
    pub fn trimmed(mut self) -> Self {
        self.annotations.retain(|key, _| is_read(key));
        size::shrink(&mut self.annotations);
        self.owner_references.retain(|owner| owner.controller);
        self.owner_references.shrink_to_fit();
        self.resource_version = String::new();
        self
    }

    /// Trims an object that raymesh may patch. If only others have annotated it, one of their keys stays,
    /// since a patch must know whether the map exists.
    pub fn without_unread_annotations(mut self) -> Self {
        let first = self.annotations.first().map(|(key, _)| key.clone());
        self.annotations.retain(|key, _| is_read(key));
        if self.annotations.is_empty() {
            self.annotations
                .extend(first.map(|key| (key, CompactString::default())));
        }
        size::shrink(&mut self.annotations);
        self.owner_references.shrink_to_fit();
        self
    }

    /// Keeps one owner, a few labels and annotations, and all of the annotations named in `whole`. A map or
    /// a list that had an entry still has one.
    pub fn cut(&mut self, why: Unread, whole: &[&str]) {
        self.unread.get_or_insert(why);
        self.labels = size::cut_map(&self.labels);
        let mut annotations = size::cut_map(&self.annotations);
        for &name in whole {
            annotations.extend(
                self.annotations
                    .remove(name)
                    .map(|value| (name.into(), value)),
            );
        }
        self.annotations = annotations;
        let owner = self.controller().or(self.owner_references.first());
        self.owner_references = Vec::from_iter(owner.map(|owner| Owner {
            api_version: size::cut_text(&owner.api_version).into(),
            kind: size::cut_text(&owner.kind).into(),
            name: size::cut_text(&owner.name).into(),
            uid: size::cut_text(&owner.uid).into(),
            controller: owner.controller,
        }));
    }

    /// A copy of the annotations that may matter on a Pod or on its template.
    pub fn read_annotations(&self) -> Map {
        let mut annotations: Map = self
            .annotations
            .iter()
            .filter(|(key, _)| is_read_on_a_pod(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        size::shrink(&mut annotations);
        annotations
    }
}

fn is_read(annotation: &str) -> bool {
    annotation.starts_with("raymesh.dev/")
        || [
            "networking.istio.io/exportTo",
            "ray.io/enable-serve-service",
        ]
        .contains(&annotation)
}

fn is_read_on_a_pod(annotation: &str) -> bool {
    ["raymesh.dev/", "ray.io/", "istio.io/"]
        .iter()
        .any(|domain| annotation.contains(domain))
}
