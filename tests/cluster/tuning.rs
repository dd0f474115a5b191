//! A larger sidecar never costs a Pod, as the API server's own quota and LimitRange admission judges it.

use rig::objects::{named, text, yaml};
use rig::{Api, Kind, KubeRay, Sandbox, rights};
use serde_json::{Value, json};

use crate::scene::{Scene, cluster, pods};

/// Each row has a policy, the annotation, and the request and the limit that the sidecars get. Ray's
/// container has 64 CPUs, so every policy just admits two Pods that are not tuned.
const ROWS: [(&str, &str, [&str; 2]); 11] = [
    (
        "{hard: {pods: 2, requests.memory: 1Ti}}",
        "auto",
        ["8", "8"],
    ),
    ("{hard: {limits.cpu: 132}}", "100m", ["100m", "2"]),
    ("{hard: {limits.cpu: 132}}", "1", ["1", "2"]),
    ("{hard: {limits.cpu: 132}}", "3", ["100m", "2"]),
    ("{hard: {requests.cpu: 128200m}}", "1", ["100m", "8"]),
    ("{hard: {cpu: 128200m}}", "1", ["100m", "8"]),
    (
        "{limits: [{type: Container, max: {cpu: 64}}]}",
        "1",
        ["1", "8"],
    ),
    (
        "{limits: [{type: Container, min: {cpu: 100m}}]}",
        "50m",
        ["100m", "8"],
    ),
    (
        "{limits: [{type: Container, maxLimitRequestRatio: {cpu: 20}}]}",
        "200m",
        ["200m", "2"],
    ),
    (
        "{limits: [{type: Container, maxLimitRequestRatio: {cpu: 20}}]}",
        "400m",
        ["400m", "8"],
    ),
    (
        "{limits: [{type: Pod, max: {cpu: 66}}]}",
        "1",
        ["100m", "2"],
    ),
];

#[test]
fn every_namespace_gets_its_pods_with_as_much_as_it_allows() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        for (index, (policy, asked, expected)) in ROWS.into_iter().enumerate() {
            let api = scene.plane.mesh_namespace(&format!("row-{index}"));
            let spec = yaml(policy);
            let kind = if spec["hard"].is_null() {
                Kind::LIMIT_RANGE
            } else {
                Kind::RESOURCE_QUOTA
            };
            api.create(kind, &json!({"metadata": {"name": "team"}, "spec": spec}));
            assert_sidecars(&api, asked, expected, policy);
        }

        rights::forbid(&scene.plane, "", "limitranges", true);
        let api = scene.plane.mesh_namespace("unread");
        assert_sidecars(&api, "auto", ["100m", "2"], "policies that cannot be read");
    });
}

#[test]
fn a_bad_request_is_refused_with_its_field_and_fix() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        let api = scene.plane.mesh_namespace("typo");
        let denial = api
            .call("POST", Kind::RAY_CLUSTER, "", &large_cluster("500"))
            .unwrap_err();
        for part in [
            "RM021",
            "metadata.annotations[raymesh.dev/sidecar-cpu]",
            "such as 500m",
        ] {
            assert!(denial.contains(part), "{denial}");
        }
    });
}

fn assert_sidecars(api: &Api, asked: &str, expected: [&str; 2], policy: &str) {
    api.create(Kind::RAY_CLUSTER, &large_cluster(asked));
    for pod in pods(api, "large", 2) {
        let resources = &named(&pod["spec"]["initContainers"], "istio-proxy")["resources"];
        let cpu = ["requests", "limits"].map(|list| text(&resources[list]["cpu"]));
        assert_eq!(cpu, expected, "{asked} under {policy}");
        assert_eq!(resources["limits"]["memory"], "1Gi");
        assert_eq!(pod["status"]["qosClass"], "Burstable");
    }
}

/// No istiod runs here, so the templates have what its injector would add.
fn large_cluster(asked: &str) -> Value {
    let mut cluster = cluster("large", 1);
    cluster["metadata"]["annotations"]["raymesh.dev/sidecar-cpu"] = asked.into();
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        let template = &mut cluster.pointer_mut(group).unwrap()["template"];
        template["metadata"]["annotations"]["sidecar.istio.io/status"] = "{}".into();
        template["spec"]["containers"][0]["resources"] = yaml("{limits: {cpu: 64, memory: 1Gi}}");
        template["spec"]["initContainers"] = yaml(
            "[{name: istio-proxy, image: proxy, restartPolicy: Always, env: [{name: PROXY_CONFIG, value: '{}'}],
               resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: 2, memory: 1Gi}}}]",
        );
    }
    cluster
}
