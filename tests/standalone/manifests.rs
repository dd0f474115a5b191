//! Small manifests, and what `raymesh check` and `raymesh render` make of them.

use rig::Raymesh;
use rig::objects::{manifest, name, text, yaml};
use serde_json::{Value, json};

pub const STRICT: &str = "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: default, namespace: istio-system}, spec: {mtls: {mode: STRICT}}}";

/// The example RayCluster, after a merge patch in YAML to its spec.
pub fn cluster(edit: &str) -> Value {
    let mut cluster = manifest("examples/raycluster.yaml");
    json_patch::merge(&mut cluster["spec"], &yaml(edit));
    cluster
}

/// The same after a merge patch to the head's group, and one to Ray's container there.
pub fn head(group: &str, container: &str) -> Value {
    let mut cluster = cluster(&format!("headGroupSpec: {group}"));
    json_patch::merge(
        &mut cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0],
        &yaml(container),
    );
    cluster
}

/// A RayJob or a RayService of this cluster, with more fields of its own.
pub fn owner(kind: &str, cluster: &Value, fields: &str) -> Value {
    let mut spec = yaml(fields);
    spec[if kind == "RayJob" {
        "rayClusterSpec"
    } else {
        "rayClusterConfig"
    }] = cluster["spec"].clone();
    json!({"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": "owner"}, "spec": spec})
}

/// The owner references of a RayCluster that KubeRay made for this RayJob or RayService.
pub fn controlled_by(owner: &Value) -> Value {
    json!([{"apiVersion": "ray.io/v1", "kind": owner["kind"], "name": name(owner), "controller": true}])
}

/// A resource with these annotations, given in YAML, in place of its own.
pub fn annotated(mut resource: Value, annotations: &str) -> Value {
    resource["metadata"]["annotations"] = yaml(annotations);
    resource
}

pub fn at_l7(resource: Value) -> Value {
    annotated(resource, "{raymesh.dev/level: l7}")
}

pub fn namespace(labels: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": yaml(labels)}})
}

/// Checks the findings' codes, each with a `!` if it is an error, and that the findings have these words.
#[track_caller]
pub fn assert_verdict(manifests: &[Value], codes: &str, words: &str) {
    let findings = Raymesh::check(manifests).findings();
    let code = |finding: &Value| {
        text(&finding["code"]).to_owned()
            + if finding["severity"] == "error" {
                "!"
            } else {
                ""
            }
    };
    let context = format!("{}\ngave {}", json!(manifests), json!(findings));
    assert_eq!(
        findings.iter().map(code).collect::<Vec<_>>().join(" "),
        codes,
        "{context}"
    );
    assert!(
        json!(findings).to_string().contains(words),
        "`{words}` is missing: {context}"
    );
}

pub fn findings(manifests: &[Value], flags: &[&str]) -> Vec<Value> {
    let arguments = [&["check", "--output=json", "-"], flags].concat();
    Raymesh::run(&arguments, json!(manifests).to_string().as_bytes()).findings()
}

/// The objects that `raymesh render` prints.
#[track_caller]
pub fn rendered(manifests: &[Value], flags: &[&str]) -> Vec<Value> {
    let ran = Raymesh::run(
        &[&["render", "-"], flags].concat(),
        json!(manifests).to_string().as_bytes(),
    );
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.stdout.split("\n---\n").skip(1).map(yaml).collect()
}

/// The object of this kind and name, or `null`.
pub fn find<'a>(objects: &'a [Value], kind: &str, wanted: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind && name(object) == wanted)
        .unwrap_or(&Value::Null)
}
