//! A RayCluster that KubeRay's CRD accepts and raymesh cannot decode.

use rig::objects::{name, text};
use rig::{Api, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, await_coverage, await_pass, await_reason, cluster, existing, is_stamped, peers, pods,
    run_pods, scale, versions, with_sidecars,
};

#[test]
fn its_pods_are_refused_in_the_mesh_and_admitted_outside() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        outside_the_mesh(&scene.plane.namespace("outside", json!({})));
        scene.side_by_side(&[
            ("edited", &a_running_cluster_is_edited),
            ("new", &a_new_cluster_is_too_large),
        ]);
        for replica in &scene.replicas {
            assert!(replica.log().contains("unexpected shape"));
        }
    });
}

/// Gives the head Service a number that is no port.
fn add_a_bad_port(api: &Api) {
    let service = json!({"spec": {"ports": [{"name": "x", "port": 70000}]}});
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"spec": {"headGroupSpec": {"headService": service}}}),
    );
}

/// A cluster with two workers, and an idle group of 1,001 containers.
fn with_a_huge_group(name: &str) -> Value {
    let containers: Vec<Value> = (0..1001)
        .map(|number| json!({"name": format!("c{number}"), "image": "none"}))
        .collect();
    let idle = json!({
        "groupName": "idle",
        "replicas": 0,
        "minReplicas": 0,
        "maxReplicas": 0,
        "template": {"spec": {"containers": containers}},
    });
    let mut manifest = cluster(name, 2);
    manifest["spec"]["workerGroupSpecs"]
        .as_array_mut()
        .unwrap()
        .push(idle);
    manifest
}

fn await_unreadable(api: &Api) {
    await_reason(api, "example", "Unreadable");
    await_coverage(api, "example", "Unreadable");
}

/// Waits until KubeRay records that a Pod was refused, and fails at once if one gets in unpatched.
fn await_a_refusal(api: &Api) {
    let messages = || {
        for pod in api.list(Kind::POD, "") {
            assert!(
                is_stamped(&pod),
                "{} was admitted with no patch",
                name(&pod)
            );
        }
        let events = api.list(Kind::EVENT, "");
        let failures = events
            .iter()
            .filter(|event| text(&event["reason"]).starts_with("FailedToCreate"));
        failures
            .map(|event| text(&event["message"]).to_owned())
            .collect::<Vec<_>>()
    };
    until("a refusal", messages, |messages| {
        messages.iter().any(|message| message.contains("RM076"))
    });
}

fn await_health(api: &Api, pod_count: usize) {
    assert!(run_pods(api, "example", pod_count).iter().all(is_stamped));
    until(
        "the address of each Pod",
        || peers(api, "example"),
        |peers| peers.len() == pod_count,
    );
    await_reason(api, "example", "InPlace");
    await_coverage(api, "example", "PeerChains");
}

fn a_running_cluster_is_edited(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 2)));
    await_health(api, 3);
    existing(api, Kind::VIRTUAL_SERVICE, "example-mesh-head");
    let before = versions(api);

    add_a_bad_port(api);
    await_unreadable(api);
    scale(api, "example", 4);
    await_a_refusal(api);
    await_pass(api, "example");
    await_unreadable(api);
    assert_eq!(api.list(Kind::POD, "").len(), 3);
    assert_eq!(versions(api), before);

    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"spec": {"headGroupSpec": {"headService": null}}}),
    );
    await_health(api, 5);
}

fn a_new_cluster_is_too_large(api: &Api) {
    let mut huge = with_sidecars(with_a_huge_group("example"));
    assert!(
        api.call("POST", Kind::RAY_CLUSTER, "", &huge)
            .unwrap_err()
            .contains("RM083")
    );

    // It can still come to be in the mesh, as it does when validation fails open.
    huge["metadata"]["annotations"] = json!({"raymesh.dev/level": "off"});
    huge["spec"]["suspend"] = true.into();
    api.create(Kind::RAY_CLUSTER, &huge);
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"metadata": {"annotations": null}, "spec": {"suspend": false}}),
    );
    await_a_refusal(api);
    await_unreadable(api);
    assert_eq!(api.list(Kind::POD, "").len(), 0);

    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!([{"op": "remove", "path": "/spec/workerGroupSpecs/1"}]),
    );
    await_health(api, 3);
}

fn outside_the_mesh(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &cluster("example", 2));
    pods(api, "example", 3);
    add_a_bad_port(api);
    scale(api, "example", 4);
    assert!(!pods(api, "example", 5).iter().any(is_stamped));

    api.create(Kind::RAY_CLUSTER, &with_a_huge_group("huge"));
    assert!(!pods(api, "huge", 3).iter().any(is_stamped));
    assert_eq!(api.list(Kind::RAY_MESH, "").len(), 0);
}
