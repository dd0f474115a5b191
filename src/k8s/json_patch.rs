//! A JSON patch under construction.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation, TestOperation};
use serde_json::Value;

use super::Map;

#[derive(Debug, Default)]
pub struct JsonPatch(Vec<PatchOperation>);

impl JsonPatch {
    /// Sets a field whether or not it exists, or inserts into a list.
    pub fn add(&mut self, path: &[&str], value: impl Into<Value>) {
        self.0.push(PatchOperation::Add(AddOperation { path: pointer(path), value: value.into() }));
    }

    /// Sets a list that is empty or absent, unless there is nothing to put in it.
    pub fn add_all(&mut self, path: &[&str], values: Vec<Value>) {
        if !values.is_empty() {
            self.add(path, values);
        }
    }

    pub fn replace(&mut self, path: &[&str], value: impl Into<Value>) {
        self.0.push(PatchOperation::Replace(ReplaceOperation { path: pointer(path), value: value.into() }));
    }

    pub fn remove(&mut self, path: &[&str]) {
        self.0.push(PatchOperation::Remove(RemoveOperation { path: pointer(path) }));
    }

    /// Makes the whole patch fail unless the field has this value.
    pub fn require(&mut self, path: &[&str], value: impl Into<Value>) {
        self.0.insert(0, PatchOperation::Test(TestOperation { path: pointer(path), value: value.into() }));
    }

    /// Sets some keys of a map, or removes those whose value is `None`.
    pub fn update_map(&mut self, path: &[&str], current: &Map, wanted: &[(&str, Option<&str>)]) {
        let changes = wanted.iter().filter(|(key, value)| current.get(*key).map(String::as_str) != *value);
        if current.is_empty() {
            // The map may be absent or null, and a key can be added to neither.
            let whole: serde_json::Map<_, _> =
                changes.map(|&(key, value)| (key.to_owned(), value.into())).collect();
            if !whole.is_empty() {
                self.add(path, whole);
            }
            return;
        }
        for &(key, value) in changes {
            let path = [path, &[key]].concat();
            match value {
                Some(value) => self.add(&path, value),
                None => self.remove(&path),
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
