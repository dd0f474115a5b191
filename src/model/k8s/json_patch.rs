//! Builds a JSON patch (RFC 6902).

use json_patch::jsonptr::PointerBuf;
use json_patch::{
    AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation, TestOperation,
};
use serde::Serialize;
use serde_json::json;

use super::meta::Map;

/// A patch under construction. A path is a list of unescaped keys, and a value is anything that
/// `json!` takes.
#[derive(Clone, Debug, Default)]
pub struct JsonPatch(Vec<PatchOperation>);

impl JsonPatch {
    /// Sets a field whether or not it exists, or inserts into a list.
    pub fn add(&mut self, path: &[&str], value: impl Serialize) {
        self.0.push(PatchOperation::Add(AddOperation {
            path: pointer(path),
            value: json!(value),
        }));
    }

    /// Sets a list that is now empty or absent. Does nothing if `values` is empty.
    pub fn add_all(&mut self, path: &[&str], values: &[impl Serialize]) {
        if !values.is_empty() {
            self.add(path, values);
        }
    }

    /// Appends to the `env`, which must exist, of the container at `index` in one of a Pod's lists.
    pub fn add_env(&mut self, list: &str, index: usize, variable: impl Serialize) {
        self.add(&["spec", list, &index.to_string(), "env", "-"], variable);
    }

    pub fn replace(&mut self, path: &[&str], value: impl Serialize) {
        self.0.push(PatchOperation::Replace(ReplaceOperation {
            path: pointer(path),
            value: json!(value),
        }));
    }

    pub fn remove(&mut self, path: &[&str]) {
        self.0.push(PatchOperation::Remove(RemoveOperation {
            path: pointer(path),
        }));
    }

    /// Makes the whole patch fail unless the field has this value before any change.
    pub fn require(&mut self, path: &[&str], value: impl Serialize) {
        self.0.insert(
            0,
            PatchOperation::Test(TestOperation {
                path: pointer(path),
                value: json!(value),
            }),
        );
    }

    /// Sets some keys of a map, or removes those whose value is `None`.
    pub fn update_map(&mut self, path: &[&str], current: &Map, wanted: &[(&str, Option<&str>)]) {
        if current.is_empty() && wanted.iter().any(|(_, value)| value.is_some()) {
            // The map may be absent or null, and a key can be added to neither.
            self.add(path, json!({}));
        }
        for &(key, value) in wanted {
            let entry = [path, &[key]].concat();
            match (current.get(key), value) {
                (Some(old), Some(new)) if old == new => {}
                (_, Some(new)) => self.add(&entry, new),
                (Some(_), None) => self.remove(&entry),
                (None, None) => {}
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_patch(self) -> Patch {
        Patch(self.0)
    }
}

fn pointer(path: &[&str]) -> PointerBuf {
    PointerBuf::from_tokens(path.iter().copied())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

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
        assert_eq!(json!(ops.into_patch()), expected);
    }

    proptest! {
        #[test]
        fn any_key_and_value_arrive_as_they_are(key in r#"[~/01"\\\n\x00é]{0,6}"#, value in any::<String>()) {
            let mut ops = JsonPatch::default();
            ops.add(&["map", &key], &value);
            let mut object = json!({"map": {}});
            json_patch::patch(&mut object, &ops.into_patch()).unwrap();
            prop_assert_eq!(object, json!({"map": {key: value}}));
        }
    }
}
