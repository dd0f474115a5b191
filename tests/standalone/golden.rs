//! The objects in `tests/golden`.

use rig::generated::repository_file;
use rig::objects::{label, manifest};
use serde_json::Value;

pub fn captured(version: &str) -> Vec<Value> {
    let lines = std::fs::read_to_string(repository_file(&format!(
        "tests/golden/kuberay-{version}.jsonl"
    )))
    .unwrap();
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn pod(group: &str) -> Value {
    captured("1.8.0")
        .into_iter()
        .find(|object| label(object, "ray.io/group") == group)
        .unwrap()
}

pub fn head_service() -> Value {
    captured("1.8.0")
        .into_iter()
        .find(|object| object["kind"] == "Service")
        .unwrap()
}

/// The RayCluster that they came from, with the uid that their owner references have.
pub fn cluster() -> Value {
    let mut cluster = manifest("tests/golden/command-forms.yaml");
    cluster["metadata"]["namespace"] = "ml".into();
    cluster["metadata"]["uid"] = "cluster-uid".into();
    cluster
}

/// The same, with annotations of ours.
pub fn annotated(annotations: &[(&str, &str)]) -> Value {
    let mut cluster = cluster();
    for (key, value) in annotations {
        cluster["metadata"]["annotations"][format!("raymesh.dev/{key}")] = (*value).into();
    }
    cluster
}

/// The same, at the level at which raymesh changes the most.
pub fn at_l7() -> Value {
    annotated(&[("level", "l7")])
}
