//! Bodies and objects that are not what they should be.

use rig::Raymesh;
use rig::objects::text;
use serde_json::{Value, json};

use crate::golden;

#[test]
fn a_body_that_is_no_review_is_refused_with_the_cause() {
    let raymesh = Raymesh::standalone(&[]);
    let review = |request: Value| {
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string()
    };
    for (body, cause) in [
        (Vec::new(), "EOF"),
        (b"{\"kind\": ".into(), "EOF"),
        (b"\xff\xfe".into(), "UTF-8"),
        (b"7".into(), "not an AdmissionReview"),
        (
            golden::pod("generated").to_string().into(),
            "kind AdmissionReview",
        ),
        (
            review(json!({"uid": "u"}))
                .replace("/v1", "/v1beta1")
                .into(),
            "admission.k8s.io/v1",
        ),
        (review(Value::Null).into(), "no request"),
        (review(json!({})).into(), "no uid"),
        ("[".repeat(100_000).into(), "not an AdmissionReview"),
    ] {
        let (status, message) = raymesh.post("/mutate", &body);
        assert!(
            status == 400 && message.contains(cause),
            "expected {cause}, got {status} {message}"
        );
    }
    assert_eq!(
        raymesh.metric(&["raymesh_admissions_total", "bad_request"]),
        9.0
    );
}

#[test]
fn outside_the_mesh_an_odd_object_is_admitted_unchanged_with_a_warning() {
    let namespace =
        |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let raymesh = Raymesh::standalone(&["default", "ml"].map(namespace));
    let with = |mut object: Value, pointer, value: Value| {
        *object.pointer_mut(pointer).unwrap() = value;
        object
    };
    let pod = || golden::pod("generated");
    for (kind, object, cause) in [
        ("Pod", Value::Null, "object has an unexpected shape"),
        ("Pod", json!([]), "object has an unexpected shape"),
        (
            "Pod",
            with(pod(), "/spec/containers/0/args", json!("text")),
            "object.spec.containers[0].args",
        ),
        (
            "Pod",
            with(pod(), "/metadata/labels", json!(7)),
            "object.metadata.labels",
        ),
        (
            "Pod",
            with(pod(), "/spec/containers", json!([])),
            "KUBERAY_GEN_RAY_START_CMD",
        ),
        (
            "Service",
            with(golden::head_service(), "/spec/ports/0/port", json!("http")),
            "object.spec.ports[0].port",
        ),
    ] {
        let response = raymesh
            .review("/mutate", kind, &object, &Value::Null)
            .response;
        assert!(
            response["allowed"] == true && response.get("patch").is_none(),
            "{response}"
        );
        assert!(text(&response["warnings"][0]).contains(cause), "{response}");
    }
}

#[test]
fn logs_are_json_and_hold_no_env_value_or_command() {
    let raymesh = Raymesh::standalone(&[]);
    let mut pod = golden::pod("written");
    let ray = &mut pod["spec"]["containers"][0];
    ray["args"] = json!(["ray start --redis-password=hunter2"]);
    ray["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "TOKEN", "value": "hunter2"}));
    assert!(raymesh.mutate(&pod).response.get("patch").is_some());
    pod["spec"]["containers"][0]["command"] = "login hunter2".into();
    assert!(
        !raymesh
            .mutate(&pod)
            .response
            .to_string()
            .contains("hunter2")
    );

    let log = raymesh.log();
    assert!(
        log.contains("admitting a node") && log.contains("RM076"),
        "{log}"
    );
    assert!(
        !log.contains("hunter2") && !log.contains("ray start"),
        "{log}"
    );
    assert!(
        log.lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok()),
        "{log}"
    );
}
