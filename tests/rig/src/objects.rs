//! Reads Kubernetes objects, without any of raymesh's own code.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::generated::repository_file;

pub const GENERATED_COMMAND: &str = "KUBERAY_GEN_RAY_START_CMD";

/// A manifest in the repository.
pub fn manifest(path: &str) -> Value {
    yaml(&std::fs::read_to_string(repository_file(path)).unwrap())
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// Empty for anything that is not a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for anything that is not a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

pub fn hostname(pod: &Value) -> &str {
    text(&pod["spec"]["hostname"])
}

/// The element of a list that has this name, or `null`.
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    items(list)
        .iter()
        .find(|item| item["name"] == name)
        .unwrap_or(&Value::Null)
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == type_)
        .unwrap_or(&Value::Null)
}

pub fn ray_container(pod: &Value) -> &Value {
    let mut containers = items(&pod["spec"]["containers"]).iter();
    containers
        .find(|container| named(&container["env"], GENERATED_COMMAND).is_object())
        .expect("no container is Ray's")
}

/// The `--name=value` flags of a Pod whose command KubeRay generated. The last of a name wins.
pub fn flags(pod: &Value) -> BTreeMap<String, String> {
    let script = text(&ray_container(pod)["args"][0]);
    let pairs = script
        .split_whitespace()
        .filter_map(|word| word.strip_prefix("--")?.split_once('='));
    pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

/// Each port of a Service with its `appProtocol`, or "" if it has none.
pub fn protocols(service: &Value) -> BTreeMap<u16, String> {
    let entry = |port: &Value| {
        (
            port["port"].as_u64().unwrap().try_into().unwrap(),
            text(&port["appProtocol"]).to_owned(),
        )
    };
    items(&service["spec"]["ports"]).iter().map(entry).collect()
}

pub fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}
