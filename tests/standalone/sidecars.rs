//! What a Pod gets for its sidecar's sake.

use rig::Raymesh;
use rig::objects::{items, named, ray_container, text};
use serde_json::{Value, json};

use crate::container::{run, value_of};
use crate::golden;
use crate::manifests::{controlled_by, owner};

const NATIVE: &str = "sidecar.istio.io/nativeSidecar";

/// As Istio's injector would leave it.
fn injected(mut pod: Value, list: &str, env: &Value) -> Value {
    let mut containers = items(&pod["spec"][list]).to_vec();
    containers.insert(0, json!({"name": "istio-proxy", "env": env}));
    pod["spec"][list] = containers.into();
    pod
}

fn admit(raymesh: &Raymesh, pod: &Value) -> Value {
    let admitted = raymesh.mutate(pod).object;
    assert_eq!(
        raymesh.mutate(&admitted).response.get("patch"),
        None,
        "a second pass changed {admitted}"
    );
    admitted
}

fn has_gcs_wait(pod: &Value) -> bool {
    named(&pod["spec"]["initContainers"], "wait-gcs-ready").is_object()
}

#[test]
fn a_native_sidecar_is_asked_for_unless_somebody_said_no() {
    let raymesh = Raymesh::standalone(&[golden::cluster()]);
    let asked = admit(&raymesh, &golden::pod("generated"));
    assert!(asked["metadata"]["annotations"][NATIVE] == "true" && has_gcs_wait(&asked));
    assert!(has_gcs_wait(&admit(
        &raymesh,
        &injected(asked, "initContainers", &json!([]))
    )));

    let mut refused = golden::pod("generated");
    refused["metadata"]["annotations"] = json!({NATIVE: "false"});
    let refused = admit(&raymesh, &refused);
    assert!(refused["metadata"]["annotations"][NATIVE] == "false" && !has_gcs_wait(&refused));

    let never = admit(
        &Raymesh::standalone_with(&[], &["--native-sidecars=never"]),
        &golden::pod("generated"),
    );
    assert!(never["metadata"]["annotations"][NATIVE].is_null() && !has_gcs_wait(&never));
}

#[test]
fn with_a_classic_sidecar_the_gcs_wait_moves_in_every_form() {
    let raymesh = Raymesh::standalone(&[golden::cluster()]);
    for group in [
        "generated",
        "after-a-command",
        "variable",
        "evaluated",
        "written",
        "exec-form",
    ] {
        let first_pass = raymesh.mutate(&golden::pod(group)).object;
        // An Istio before 1.24 passes over the annotation.
        for pod in [golden::pod(group), first_pass.clone()] {
            let admitted = admit(&raymesh, &injected(pod, "containers", &json!([])));
            assert!(!has_gcs_wait(&admitted));
            let calls = run(&admitted).calls;
            assert_eq!(
                calls[0],
                [
                    "health-check",
                    "--address",
                    "forms-head-svc.ml.svc.cluster.local:6379"
                ]
            );
            assert_eq!(calls[1..], run(&first_pass).calls, "{group}");
            assert_eq!(value_of(&calls[1], "node-manager-port"), Some("6380"));
        }
    }
}

#[test]
fn the_pods_own_idle_timeout_wins_and_the_meshs_does_not() {
    let raymesh = Raymesh::standalone(&[golden::cluster()]);
    let timeout = |pod: &Value| {
        let pod = injected(
            pod.clone(),
            "initContainers",
            &json!([{"name": "ISTIO_META_IDLE_TIMEOUT", "value": "5m"}]),
        );
        admit(&raymesh, &pod)["spec"]["initContainers"][0]["env"].take()
    };
    let mut pod = golden::pod("generated");
    assert_eq!(
        timeout(&pod)[0],
        json!({"name": "ISTIO_META_IDLE_TIMEOUT", "value": "0s"})
    );
    pod["metadata"]["annotations"] =
        json!({"proxy.istio.io/config": "proxyMetadata: {ISTIO_META_IDLE_TIMEOUT: 5m}"});
    assert_eq!(timeout(&pod)[0]["value"], "5m");
}

/// Returns what a new worker's sidecar tells istiod for raymesh's sake, by the name after `ISTIO_META_RAYMESH_`.
fn marks(facts: &[Value]) -> Value {
    let pod = injected(golden::pod("generated"), "initContainers", &json!([]));
    let admitted = admit(&Raymesh::standalone(facts), &pod);
    let mut marks = json!({});
    for variable in items(&admitted["spec"]["initContainers"][0]["env"]) {
        if let Some(key) = text(&variable["name"]).strip_prefix("ISTIO_META_RAYMESH_") {
            marks[key] = variable["value"].clone();
        }
    }
    marks
}

#[test]
fn a_new_sidecar_is_marked_for_reclaiming_and_outside_a_ray_service_for_retries() {
    let expected = json!({"WORKER": "true", "ACCESS_LOG": "text", "RECLAIM": "true", "RETRY_CONNECT": "except-ray"});
    assert_eq!(marks(&[golden::cluster()]), expected);

    let retries = |kind: &str, annotations: &[(&str, &str)]| {
        let mut cluster = golden::annotated(annotations);
        let mut parent = owner(kind, &cluster, "{}");
        parent["metadata"]["namespace"] = "ml".into();
        parent["metadata"]["annotations"] = cluster["metadata"]["annotations"].clone();
        cluster["metadata"]["ownerReferences"] = controlled_by(&parent);
        marks(&[cluster, parent])["RETRY_CONNECT"].take()
    };
    assert_eq!(retries("RayJob", &[]), "except-ray");
    assert_eq!(
        retries("RayJob", &[("retry-connect", "false")]),
        Value::Null
    );
    assert_eq!(retries("RayService", &[]), Value::Null);
    assert_eq!(
        retries("RayService", &[("retry-connect", "true")]),
        "except-ray"
    );
}

#[test]
fn a_head_waits_for_a_new_nodes_name_or_for_its_address_in_the_matcher() {
    for (level, flag, group, expected) in [
        ("l7", "--dns-cache-seconds=30", "headgroup", "40000"),
        ("l7", "--dns-cache-seconds=0", "headgroup", ""),
        ("l7", "--dns-cache-seconds=30", "generated", ""),
        ("mtls", "--dns-cache-seconds=30", "headgroup", "60000"),
        ("mtls", "--envoy-filters=false", "headgroup", ""),
    ] {
        let admitted = admit(
            &Raymesh::standalone_with(&[golden::annotated(&[("level", level)])], &[flag]),
            &golden::pod(group),
        );
        assert_eq!(
            text(
                &named(
                    &ray_container(&admitted)["env"],
                    "RAY_health_check_initial_delay_ms"
                )["value"]
            ),
            expected
        );
        assert!(
            !admitted.to_string().contains("raymesh-dns-wait"),
            "with no cluster, no Pod waits"
        );
    }
}

#[test]
fn only_kuberays_jobs_in_the_mesh_are_patched() {
    let job = |api_version: &str| {
        let owner = json!({"apiVersion": api_version, "kind": "RayJob", "name": "batch", "controller": true});
        let spec = json!({"template": {"spec": {"containers": [{"name": "submitter"}]}}});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "ml", "ownerReferences": [owner]}, "spec": spec})
    };
    let raymesh = Raymesh::standalone(&[]);
    let expected =
        json!({"labels": {"raymesh.dev/helper": "true"}, "annotations": {NATIVE: "true"}});
    assert_eq!(
        admit(&raymesh, &job("ray.io/v1"))["spec"]["template"]["metadata"],
        expected
    );
    assert_eq!(
        admit(&raymesh, &job("example.com/v1")),
        job("example.com/v1")
    );

    let outside = Raymesh::standalone(&[
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}}),
    ]);
    assert_eq!(admit(&outside, &job("ray.io/v1")), job("ray.io/v1"));
}
