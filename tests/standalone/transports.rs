//! The transport that a new Pod is stamped with, and the routes that go with it.

use rig::Raymesh;
use rig::objects::{protocols, text, yaml};
use rig::verdicts::codes;
use serde_json::{Value, json};

use crate::golden;
use crate::manifests::{cluster, find, findings, rendered};

fn with_sidecar(group: &str) -> Value {
    let mut pod = golden::pod(group);
    pod["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "istio-proxy"}));
    pod
}

fn admitted(group: &str, facts: &[Value], flags: &[&str]) -> Value {
    Raymesh::standalone_with(facts, flags)
        .mutate(&with_sidecar(group))
        .object
}

/// The same Pod as the API server stores it. In a file, any other counts as one that is yet to be created.
fn stored(mut pod: Value) -> Value {
    pod["metadata"]["name"] = "stored".into();
    pod["metadata"]["uid"] = "pod-uid".into();
    pod["status"] = json!({"phase": "Running", "podIP": "10.0.0.1"});
    pod
}

fn transport(pod: &Value) -> Value {
    yaml(text(&pod["metadata"]["annotations"]["raymesh.dev/stamp"]))["transport"].take()
}

fn of_size(replicas: u32) -> Value {
    let mut cluster = golden::annotated(&[("level", "mtls")]);
    for group in cluster["spec"]["workerGroupSpecs"].as_array_mut().unwrap() {
        group["maxReplicas"] = 1.into();
    }
    cluster["spec"]["workerGroupSpecs"][0]["replicas"] = replicas.into();
    cluster["spec"]["workerGroupSpecs"][0]["maxReplicas"] = replicas.into();
    cluster
}

#[test]
fn a_new_cluster_of_any_size_gets_the_matcher_and_lists_no_tcp_port() {
    for replicas in [1, 500] {
        let facts = [of_size(replicas)];
        assert_eq!(
            transport(&admitted("headgroup", &facts, &[])),
            "peer-matcher-only"
        );
        let listed = protocols(find(&rendered(&facts, &[]), "Service", "forms-mesh"));
        assert_eq!(
            Vec::from_iter(listed.into_keys()),
            [9, 8000, 8080, 8265, 10001]
        );
    }
}

#[test]
fn with_envoy_filters_turned_off_a_new_pod_still_matches_the_running_ones() {
    const WITHOUT: [&str; 1] = ["--envoy-filters=false"];

    let cluster = of_size(70);
    let running = [
        cluster.clone(),
        stored(admitted("headgroup", std::slice::from_ref(&cluster), &[])),
    ];
    let worker = admitted("generated", &running, &WITHOUT);
    assert_eq!(transport(&worker), "peer-matcher-only");
    assert_eq!(worker, admitted("generated", &running, &[]));
    assert_eq!(
        transport(&admitted("generated", &[cluster], &WITHOUT)),
        "listed-ports"
    );
}

#[test]
fn a_pod_that_raymesh_never_admitted_holds_no_transport() {
    let facts = [of_size(500), stored(with_sidecar("generated"))];
    assert_eq!(
        transport(&admitted("headgroup", &facts, &[])),
        "peer-matcher-only"
    );
}

#[test]
fn a_wildcard_virtual_service_displaces_ours_only_from_the_clusters_own_namespace() {
    for (namespace, host, kept, expected) in [
        ("elsewhere", "*.cluster.local", [true, true], &[][..]),
        (
            "elsewhere",
            "example-head-svc.default.svc.cluster.local",
            [true, false],
            &["RM067"],
        ),
        ("default", "*.cluster.local", [false, false], &["RM067"]),
    ] {
        let theirs = json!({
            "apiVersion": "networking.istio.io/v1", "kind": "VirtualService",
            "metadata": {"name": "theirs", "namespace": namespace}, "spec": {"hosts": [host]},
        });
        let manifests = [cluster("{}"), theirs];
        let objects = rendered(&manifests, &[]);
        let exists = |name| find(&objects, "VirtualService", name).is_object();
        assert_eq!(
            ["example-mesh", "example-mesh-head"].map(exists),
            kept,
            "{host} in {namespace}"
        );
        let findings = findings(&manifests, &[]);
        let mut codes = codes(&findings);
        codes.dedup();
        assert_eq!(codes, expected, "{host} in {namespace}");
    }
}
