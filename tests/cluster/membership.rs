//! What living Pods rely on stays when a label takes the next Pod out of the mesh.

use rig::objects::{label, name};
use rig::{Api, Kind, Sandbox, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::{
    ISTIO_KINDS, Scene, at_level, await_coverage, await_finding, await_pass, await_reason, cluster,
    existing, is_stamped, names, peer_authentication, peers, pod_called, pods, scale, versions,
    with_sidecars,
};

#[test]
fn living_pods_keep_their_istio_objects_when_injection_ends() {
    Sandbox::test(|sandbox| {
        let at_auto = with_sidecars(cluster("example", 2));
        let at_l7 = at_level("l7", 2);
        Scene::with_istio(sandbox, &[]).side_by_side(&[
            ("unlabelled-auto", &|api| {
                outlive(api, &at_auto, remove_the_label);
            }),
            ("unlabelled-l7", &|api| {
                outlive(api, &at_l7, remove_the_label);
            }),
            ("ambient-auto", &|api| {
                outlive(api, &at_auto, swap_for_ambient);
            }),
            ("ambient-l7", &|api| outlive(api, &at_l7, swap_for_ambient)),
            ("head-opted-out", &|api| {
                outlive(api, &at_auto, opt_the_head_out);
            }),
        ]);
    });
}

fn remove_the_label(api: &Api) {
    api.patch(
        Kind::NAMESPACE,
        &api.namespace,
        &json!({"metadata": {"labels": {"istio-injection": null}}}),
    );
}

fn swap_for_ambient(api: &Api) {
    let labels = json!({"istio-injection": null, "istio.io/dataplane-mode": "ambient"});
    api.patch(
        Kind::NAMESPACE,
        &api.namespace,
        &json!({"metadata": {"labels": labels}}),
    );
}

fn opt_the_head_out(api: &Api) {
    opt_out(api, "/spec/headGroupSpec");
}

fn opt_out(api: &Api, group: &str) {
    let metadata = json!({"labels": {"sidecar.istio.io/inject": "false"}});
    let edit =
        json!([{"op": "add", "path": format!("{group}/template/metadata"), "value": metadata}]);
    api.patch(Kind::RAY_CLUSTER, "example", &edit);
}

fn outlive(api: &Api, manifest: &Value, end_injection: fn(&Api)) {
    api.create(Kind::PEER_AUTHENTICATION, &peer_authentication("STRICT"));
    api.create(Kind::RAY_CLUSTER, manifest);
    let living = pods(api, "example", 3);
    pretend_running(api, &pod_called(&living, "head"), "10.0.0.1");
    pretend_running(api, &pod_called(&living, "cpu-0"), "10.0.0.2");
    until(
        "two addresses",
        || peers(api, "example"),
        |peers| peers.len() == 2,
    );
    existing(api, Kind::VIRTUAL_SERVICE, "example-mesh-head");
    await_reason(api, "example", "InPlace");
    let before = versions(api);

    end_injection(api);
    await_pass(api, "example");
    assert_eq!(versions(api), before);
    assert!(await_reason(api, "example", "NextPodLacksSidecar").contains("sidecar"));
    await_coverage(api, "example", "PeerChains");
    await_finding(api, "example", "RM075");
    if manifest["metadata"]["annotations"].is_null() {
        await_finding(api, "example", "RM063");
    }

    pretend_running(api, &pod_called(&living, "cpu-1"), "10.0.0.3");
    until(
        "a third address",
        || peers(api, "example"),
        |peers| peers.len() == 3,
    );
    a_pod_without_a_sidecar_is_left_alone(api, &living);
    await_pass(api, "example");
    let mut now = versions(api);
    // Only the chains have changed.
    let filter = "EnvoyFilter/example-mesh";
    now.insert(filter.to_owned(), before[filter].clone());
    assert_eq!(now, before);
    assert_eq!(peers(api, "example"), ["10.0.0.1", "10.0.0.2", "10.0.0.3"]);

    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"spec": {"suspend": true}}),
    );
    pods(api, "example", 0);
    for kind in ISTIO_KINDS {
        until(
            "the Istio objects to go with the Pods",
            || names(api, kind),
            Vec::is_empty,
        );
    }
}

fn a_pod_without_a_sidecar_is_left_alone(api: &Api, living: &[Value]) {
    if label(&api.get(Kind::NAMESPACE, &api.namespace), "istio-injection") == "enabled" {
        opt_out(api, "/spec/workerGroupSpecs/0");
    }
    // No injector runs here, so the template stands in for it.
    let proxy = "/spec/workerGroupSpecs/0/template/spec/containers/1";
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!([{"op": "remove", "path": proxy}]),
    );
    scale(api, "example", 3);
    let all = pods(api, "example", 4);
    let new = all
        .iter()
        .find(|pod| living.iter().all(|old| name(old) != name(pod)))
        .unwrap();
    assert!(
        !is_stamped(new) && label(new, "raymesh.dev/node").is_empty(),
        "{new}"
    );
}
