//! Finds the part of an object's JSON that can be decoded.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::api::annotations::KNOWN;
use crate::model::istio::EXPORT_TO;
use crate::model::k8s::decode::nullable;
use crate::model::k8s::{Meta, Owner, Unread};

/// The most JSON objects that are decoded at once. Each takes two bytes of text, and may take hundreds of
/// bytes while it is decoded.
const MOST_OBJECTS: usize = 100_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Parts<'a> {
    metadata: AnyMeta,
    #[serde(borrow, deserialize_with = "nullable")]
    spec: BTreeMap<String, &'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    status: Option<&'a RawValue>,
}

/// The metadata that is read, with maps and lists of any length.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnyMeta {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    generation: Option<i64>,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<String>,
    #[serde(deserialize_with = "nullable")]
    labels: BTreeMap<CompactString, CompactString>,
    #[serde(deserialize_with = "nullable")]
    annotations: BTreeMap<CompactString, CompactString>,
    #[serde(deserialize_with = "nullable")]
    owner_references: Vec<Owner>,
}

/// The object with its metadata cut, and with only those fields of its spec, and its status, that are
/// decodable by themselves.
pub fn decodable_part(
    json: &str,
    why: Unread,
    is_decodable: impl Fn(&str) -> bool,
) -> serde_json::Result<String> {
    let passes = |part: Parts| {
        serde_json::to_string(&part)
            .is_ok_and(|json| !has_too_many_objects(&json) && is_decodable(&json))
    };
    let mut parts: Parts = serde_json::from_str(json)?;
    parts.spec.retain(|name, &mut value| {
        passes(Parts {
            spec: [(name.clone(), value)].into(),
            ..Parts::default()
        })
    });
    parts.status = parts.status.filter(|&status| {
        passes(Parts {
            status: Some(status),
            ..Parts::default()
        })
    });
    parts.metadata = parts.metadata.cut(why);
    serde_json::to_string(&parts)
}

impl AnyMeta {
    fn cut(self, why: Unread) -> Self {
        let mut meta = Meta {
            labels: self.labels.into_iter().collect(),
            annotations: self.annotations.into_iter().collect(),
            owner_references: self.owner_references,
            ..Meta::default()
        };
        meta.cut(why, &[&KNOWN[..], &[EXPORT_TO]].concat());
        Self {
            labels: meta.labels.into_iter().collect(),
            annotations: meta.annotations.into_iter().collect(),
            owner_references: meta.owner_references,
            ..self
        }
    }
}

pub fn has_too_many_objects(json: &str) -> bool {
    if json.len() <= 2 * MOST_OBJECTS {
        return false;
    }
    let (mut objects, mut is_in_string) = (0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b'{' if !is_in_string => objects += 1,
            _ => {}
        }
    }
    objects > MOST_OBJECTS
}
