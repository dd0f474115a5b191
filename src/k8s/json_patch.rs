//! A JSON patch under construction.
//!
//! It is kept as text, because the webhook sends it as text, and a tree of values would cost each Pod
//! dozens of allocations.

use json_patch::Patch;
use serde::Serialize;
use serde_json::Value;

use super::{Map, value_of};

/// The initial capacity of the buffer. It fits a Ray Pod's patch without reallocation.
const USUAL_BYTES: usize = 2048;

#[derive(Debug, Default)]
pub struct JsonPatch {
    /// The JSON array of operations without its closing bracket. Empty if there is no operation.
    text: Vec<u8>,
    /// The error of the first value that could not be serialised. It fails the whole patch.
    error: Option<serde_json::Error>,
}

impl JsonPatch {
    /// Sets a field whether or not it exists, or inserts into a list.
    pub fn add(&mut self, path: &[&str], value: impl Serialize) {
        self.push("add", path, Some(value));
    }

    /// Sets a list that is now empty or absent. Does nothing if `values` is empty.
    pub fn add_all(&mut self, path: &[&str], values: &[impl Serialize]) {
        if !values.is_empty() {
            self.add(path, values);
        }
    }

    pub fn replace(&mut self, path: &[&str], value: impl Serialize) {
        self.push("replace", path, Some(value));
    }

    pub fn remove(&mut self, path: &[&str]) {
        self.push("remove", path, None::<Value>);
    }

    /// Makes the whole patch fail unless the field has this value before any change.
    pub fn require(&mut self, path: &[&str], value: impl Serialize) {
        let later = std::mem::take(&mut self.text);
        self.push("test", path, Some(value));
        if let Some((_bracket, operations)) = later.split_first() {
            self.text.push(b',');
            self.text.extend_from_slice(operations);
        }
    }

    /// Sets some keys of a map, or removes those whose value is `None`.
    pub fn update_map(&mut self, path: &[&str], current: &Map, wanted: &[(&str, Option<&str>)]) {
        let mut changes = wanted.iter().filter(|(key, value)| value_of(current, key) != *value).peekable();
        if current.is_empty() && changes.peek().is_some() {
            // The map may be absent or null, and a key can be added to neither.
            self.add(path, serde_json::Map::new());
        }
        for &(key, value) in changes {
            self.push(if value.is_some() { "add" } else { "remove" }, path.iter().chain([&key]), value);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn into_json(self) -> serde_json::Result<Vec<u8>> {
        let Self { mut text, error } = self;
        text.extend_from_slice(if text.is_empty() { b"[]" } else { b"]" });
        error.map_or(Ok(text), Err)
    }

    pub fn into_patch(self) -> serde_json::Result<Patch> {
        serde_json::from_slice(&self.into_json()?)
    }

    fn push<'a>(
        &mut self,
        operation: &str,
        path: impl IntoIterator<Item = &'a &'a str>,
        value: Option<impl Serialize>,
    ) {
        self.open(operation);
        for key in path {
            self.push_key(key);
        }
        self.text.push(b'"');
        if let Some(value) = value {
            self.text.extend_from_slice(br#","value":"#);
            if let Err(error) = serde_json::to_writer(&mut self.text, &value) {
                self.error.get_or_insert(error);
            }
        }
        self.text.push(b'}');
    }

    /// Writes an operation up to the first key of its path.
    fn open(&mut self, operation: &str) {
        if self.text.is_empty() {
            self.text.reserve(USUAL_BYTES);
            self.text.push(b'[');
        } else {
            self.text.push(b',');
        }
        self.text.extend_from_slice(br#"{"op":""#);
        self.text.extend_from_slice(operation.as_bytes());
        self.text.extend_from_slice(br#"","path":""#);
    }

    /// Writes one step of a JSON pointer (RFC 6901), inside a JSON string.
    fn push_key(&mut self, key: &str) {
        self.text.push(b'/');
        // Most keys need no escapes, and are copied at once.
        if key.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return self.text.extend_from_slice(key.as_bytes());
        }
        for byte in key.bytes() {
            match byte {
                b'~' => self.text.extend_from_slice(b"~0"),
                b'/' => self.text.extend_from_slice(b"~1"),
                b'"' | b'\\' | ..b' ' => self.text.extend(format!("\\u{byte:04x}").bytes()),
                _ => self.text.push(byte),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn requirements_come_before_the_changes() {
        let mut ops = JsonPatch::default();
        ops.require(&["first"], 1);
        ops.replace(&["first"], 2);
        ops.remove(&["list", "0"]);
        ops.require(&["second"], Value::Null);
        let expected = json!([
            {"op": "test", "path": "/second", "value": null},
            {"op": "test", "path": "/first", "value": 1},
            {"op": "replace", "path": "/first", "value": 2},
            {"op": "remove", "path": "/list/0"},
        ]);
        assert_eq!(serde_json::from_slice::<Value>(&ops.into_json().unwrap()).unwrap(), expected);
    }

    #[test]
    fn a_patch_without_operations_is_an_empty_list() {
        assert_eq!(JsonPatch::default().into_json().unwrap(), b"[]");
    }

    #[test]
    fn a_value_that_is_not_json_fails_the_patch() {
        let mut ops = JsonPatch::default();
        ops.add(&["map"], BTreeMap::from([((1, 2), 3)]));
        ops.add(&["later"], true);
        assert!(ops.into_json().is_err());
    }

    proptest! {
        #[test]
        fn any_key_and_value_arrive_as_they_are(key in r#"[~/01"\\\n\x00é]{0,6}"#, value in any::<String>()) {
            let mut ops = JsonPatch::default();
            ops.add(&["map", &key], &value);
            let mut object = json!({"map": {}});
            json_patch::patch(&mut object, &ops.into_patch().unwrap()).unwrap();
            prop_assert_eq!(object, json!({"map": {key: value}}));
        }
    }
}
