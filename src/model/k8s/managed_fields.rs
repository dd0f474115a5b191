//! `metadata.managedFields`, in which the API server records which client set each field.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::Map;

/// An object of which only the records about its metadata are decoded.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ManagedFields {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MetadataFields {
    #[serde(rename = "f:annotations")]
    #[expect(
        clippy::zero_sized_map_values,
        reason = "it is a JSON object of which only the keys matter"
    )]
    annotations: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "f:ownerReferences")]
    owner_references: Option<IgnoredAny>,
}

impl ManagedFields {
    /// Those of the object's `annotations` that were set by a client which did not give it an
    /// owner.
    pub fn not_set_by_owner(&self, annotations: &Map) -> Map {
        let mut found = Map::new();
        for entry in &self.metadata.managed_fields {
            let fields = &entry.fields_v1.metadata;
            if fields.owner_references.is_some() {
                continue;
            }
            for (name, value) in annotations {
                if fields.annotations.contains_key(&format!("f:{name}")) {
                    found.insert(name.clone(), value.clone());
                }
            }
        }
        found
    }
}
