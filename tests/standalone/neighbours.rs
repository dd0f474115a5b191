//! One tenant's largest RayCluster, beside another's Pods.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rig::objects::text;
use rig::{Raymesh, shapes, until};
use serde_json::{Value, json};

use crate::golden;

/// A server that works on one request at a time answers one Pod for each cluster, or at most a few.
#[test]
fn many_pods_are_admitted_while_one_large_cluster_is_validated() {
    const PODS: f64 = 10.0;

    let raymesh = Raymesh::standalone(&[]);
    let (wide, pod, is_over) = (
        shapes::declared_ports(1000),
        golden::pod("generated"),
        AtomicBool::new(false),
    );
    let count =
        |kind: &str| raymesh.metric(&["raymesh_admissions_total", &format!("kind=\"{kind}\"")]);
    let (pods, clusters) = std::thread::scope(|scope| {
        // With several callers, the server always has a cluster to work on.
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    raymesh.review("/validate", "RayCluster", &wide, &Value::Null);
                }
            });
        }
        let before = until(
            "the first answer",
            || count("RayCluster"),
            |count| *count > 0.0,
        );
        while count("RayCluster") < before + 8.0 {
            raymesh.mutate(&pod);
        }
        is_over.store(true, Relaxed);
        (count("Pod"), count("RayCluster") - before)
    });
    assert!(
        pods > PODS * clusters,
        "{pods} Pods and {clusters} clusters"
    );
}

#[test]
fn a_cluster_over_a_limit_is_refused_unless_that_would_break_something() {
    let outside = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "outside"}});
    let raymesh = Raymesh::standalone(&[outside]);
    let answer =
        |new: &Value, old: &Value| raymesh.review("/validate", "RayCluster", new, old).response;
    let (largest, over) = (shapes::declared_ports(1000), shapes::declared_ports(1001));
    assert_eq!(answer(&largest, &Value::Null)["allowed"], true);
    for old in [&Value::Null, &largest] {
        let message = answer(&over, old)["status"]["message"].take();
        assert!(
            text(&message).starts_with("RM083 spec.workerGroupSpecs: "),
            "{message}"
        );
        assert!(text(&message).contains("at most 1000 items"), "{message}");
    }
    let mut many_values = shapes::declared_ports(1);
    many_values["spec"]["unknown"] = vec![0; 100_000].into();
    assert!(
        text(&answer(&many_values, &Value::Null)["status"]["message"])
            .contains("at most 100000 values")
    );

    assert_eq!(
        answer(&over, &over)["allowed"],
        true,
        "its finalizers must be removable"
    );
    for edit in [
        json!({"namespace": "outside"}),
        json!({"annotations": {"raymesh.dev/level": "off"}}),
        json!({"annotations": {"raymesh.dev/ignore": "RM083"}}),
    ] {
        let mut unmanaged = over.clone();
        json_patch::merge(&mut unmanaged["metadata"], &edit);
        assert_eq!(answer(&unmanaged, &Value::Null)["allowed"], true, "{edit}");
    }
}

#[test]
fn a_denial_is_logged_with_its_object_and_without_its_values() {
    let raymesh = Raymesh::standalone_with(&[], &["--log-level=info"]);
    let mut cluster = shapes::declared_ports(1);
    assert_eq!(
        raymesh
            .review("/validate", "RayCluster", &cluster, &Value::Null)
            .response["allowed"],
        true
    );
    cluster["spec"]["headGroupSpec"]["rayStartParams"] = json!({"node-manager-port": "15006"});
    assert_eq!(
        raymesh
            .review("/validate", "RayCluster", &cluster, &Value::Null)
            .response["allowed"],
        false
    );

    let mut lines = raymesh.process.log_lines();
    lines.retain(|line| line["message"] == "denied");
    let [line] = &lines[..] else {
        panic!("{lines:?}")
    };
    let span = json!({"name": "admission", "route": "validate", "kind": "RayCluster", "namespace": "ml", "object": "wide"});
    assert_eq!((&line["codes"], &line["span"]), (&json!("RM001"), &span));
    assert!(!raymesh.log().contains("port 15006"));
}

#[test]
fn a_pod_without_a_name_is_logged_by_its_prefix() {
    let raymesh = Raymesh::standalone(&[]);
    let mut pod = golden::pod("generated");
    json_patch::merge(
        &mut pod["metadata"],
        &json!({"name": null, "generateName": "worker-"}),
    );
    raymesh.mutate(&pod);

    let line = raymesh
        .process
        .log_lines()
        .into_iter()
        .find(|line| line["message"] == "admitting a node");
    assert_eq!(line.unwrap()["span"]["object"], "worker-");
}
