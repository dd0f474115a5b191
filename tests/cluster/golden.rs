//! Captures what the real operator sends, for the tests that need no cluster.

use rig::generated::assert_current;
use rig::objects::{label, manifest, text, to_yaml};
use rig::{Kind, KubeRay, Sandbox};
use serde_json::Value;

use crate::scene::{Scene, pods};

#[test]
fn the_capture_of_kuberay_1_5_is_current() {
    Sandbox::test(|sandbox| capture(sandbox, KubeRay::V1_5));
}

#[test]
fn the_capture_of_kuberay_1_8_is_current() {
    Sandbox::test(|sandbox| capture(sandbox, KubeRay::V1_8));
}

/// The README shows what raymesh does to this Pod.
#[test]
fn the_example_pod_is_current() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        let cluster = scene
            .api
            .create(Kind::RAY_CLUSTER, &manifest("examples/raycluster.yaml"));
        pods(&scene.api, "example", 3);
        let created = scene.relay.as_ref().unwrap().created("Pod");
        let worker = created
            .into_iter()
            .find(|pod| label(pod, "ray.io/worker-group-replica-index") == "0");
        let worker = serde_json::from_str(&repeatable(worker.unwrap(), &cluster)).unwrap();
        let header = "# A worker of raycluster.yaml as KubeRay 1.8 creates it, before raymesh. Captured by `make generate`.";
        assert_current(
            "examples/worker-pod.yaml",
            &format!("{header}\n{}", to_yaml(&worker)),
        );
    });
}

fn capture(sandbox: &Sandbox, kuberay: KubeRay) {
    let scene = Scene::start(sandbox, kuberay);
    let cluster = scene.api.create(
        Kind::RAY_CLUSTER,
        &manifest("tests/golden/command-forms.yaml"),
    );
    pods(&scene.api, "forms", 8);

    let relay = scene.relay.as_ref().unwrap();
    let mut objects = relay.created("Pod");
    objects.extend(
        relay
            .created("Service")
            .into_iter()
            .filter(|service| label(service, "ray.io/node-type") == "head"),
    );
    let lines = objects
        .into_iter()
        .map(|object| repeatable(object, &cluster) + "\n");
    assert_current(
        &format!("tests/golden/kuberay-{}.jsonl", kuberay.version),
        &lines.collect::<String>(),
    );
}

/// Returns an object as JSON, without what differs from one run to the next.
fn repeatable(mut object: Value, cluster: &Value) -> String {
    object["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("managedFields");
    if let Some(ports) = object
        .pointer_mut("/spec/ports")
        .and_then(|ports| ports.as_array_mut())
    {
        ports.sort_by_key(|port| port["port"].as_u64());
    }
    let line = object
        .to_string()
        .replace(text(&cluster["metadata"]["uid"]), "cluster-uid");
    // The API server gives the token's volume a random name.
    let random = line
        .split("kube-api-access-")
        .nth(1)
        .map(|rest| format!("kube-api-access-{}", &rest[..5]));
    random.map_or(line.clone(), |random| {
        line.replace(&random, "kube-api-access")
    })
}
