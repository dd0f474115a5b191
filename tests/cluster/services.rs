//! The protocols on KubeRay's Services.

use std::collections::BTreeMap;

use rig::objects::{items, protocols, text};
use rig::{Api, Kind, KubeRay, Sandbox, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::{Scene, at_l7, cluster, existing, made_by, pods};

fn table(pairs: &[(u16, &str)]) -> BTreeMap<u16, String> {
    pairs
        .iter()
        .map(|&(port, protocol)| (port, protocol.to_owned()))
        .collect()
}

fn head_table(dashboard: &str, metrics: &str, serve: &str) -> BTreeMap<u16, String> {
    table(&[
        (6379, "tcp"),
        (8000, serve),
        (8080, metrics),
        (8265, dashboard),
        (10001, "grpc"),
    ])
}

/// A Service that the controller has not written to, so that what it shows is the webhook's work.
fn as_created(api: &Api, name: &str) -> Value {
    let service = existing(api, Kind::SERVICE, name);
    let managers: Vec<&str> = items(&service["metadata"]["managedFields"])
        .iter()
        .map(|entry| text(&entry["manager"]))
        .collect();
    assert!(
        !managers.contains(&"raymesh"),
        "{name} was patched after admission"
    );
    service
}

#[test]
fn a_ray_clusters_services_on_kuberay_1_5() {
    Sandbox::test(|sandbox| a_ray_clusters_services(sandbox, KubeRay::V1_5));
}

#[test]
fn a_ray_clusters_services_on_kuberay_1_8() {
    Sandbox::test(|sandbox| a_ray_clusters_services(sandbox, KubeRay::V1_8));
}

fn a_ray_clusters_services(sandbox: &Sandbox, kuberay: KubeRay) {
    let scene = Scene::start(sandbox, kuberay);
    let api = &scene.api;

    let mut stock = cluster("stock", 0);
    stock["metadata"]["annotations"] = json!({"ray.io/enable-serve-service": "true"});
    api.create(Kind::RAY_CLUSTER, &at_l7(stock));
    assert_eq!(
        protocols(&as_created(api, "stock-head-svc")),
        head_table("http", "http", "http")
    );
    assert_eq!(
        protocols(&as_created(api, "stock-serve-svc")),
        table(&[(8000, "http")])
    );

    api.create(Kind::RAY_CLUSTER, &cluster("mtls", 0));
    assert_eq!(
        protocols(&as_created(api, "mtls-head-svc")),
        head_table("", "tcp", "http")
    );

    let mut custom = cluster("custom", 0);
    let head = &mut custom["spec"]["headGroupSpec"];
    head["template"]["spec"]["containers"][0]["ports"] = json!([{"name": "gcs", "containerPort": 6379}, {"name": "client", "containerPort": 10001}, {"name": "mine", "containerPort": 7000}]);
    head["headService"] = json!({"metadata": {"name": "door"}, "spec": {"ports": [{"name": "dashboard", "port": 8265, "appProtocol": "tcp"}]}});
    api.create(Kind::RAY_CLUSTER, &at_l7(custom));
    let expected = table(&[
        (6379, "tcp"),
        (7000, "tcp"),
        (8080, "http"),
        (8265, "tcp"),
        (10001, "grpc"),
    ]);
    assert_eq!(protocols(&as_created(api, "door")), expected);
    // With a cluster IP on the head Service, only ours lets a sidecar reach the GCS by address.
    let ours = || protocols(&api.get(Kind::SERVICE, "custom-mesh"));
    until("our Service to agree", ours, |ours| {
        [6379, 8265]
            .iter()
            .all(|port| ours.get(port).is_some_and(|word| word == "tcp"))
    });

    // KubeRay replaces the whole spec when it switches a Service to another cluster.
    let mut reset = api.get(Kind::SERVICE, "stock-head-svc");
    reset["spec"]["ports"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|port| port["appProtocol"] = "tcp".into());
    let stored = api
        .call("PUT", Kind::SERVICE, "/stock-head-svc", &reset)
        .unwrap();
    assert_eq!(protocols(&stored), head_table("http", "http", "http"));
}

#[test]
fn a_ray_jobs_and_a_ray_services_services_on_kuberay_1_5() {
    Sandbox::test(|sandbox| a_ray_jobs_and_a_ray_services_services(sandbox, KubeRay::V1_5));
}

#[test]
fn a_ray_jobs_and_a_ray_services_services_on_kuberay_1_8() {
    Sandbox::test(|sandbox| a_ray_jobs_and_a_ray_services_services(sandbox, KubeRay::V1_8));
}

fn a_ray_jobs_and_a_ray_services_services(sandbox: &Sandbox, kuberay: KubeRay) {
    let scene = Scene::start(sandbox, kuberay);
    let api = &scene.api;
    let resource = |kind, name, spec| json!({"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});

    let spec = json!({"entrypoint": "true", "rayClusterSpec": cluster("", 0)["spec"]});
    api.create(Kind::RAY_JOB, &at_l7(resource("RayJob", "job", spec)));
    let generated = made_by(api, "job");
    pretend_running(api, &pods(api, &generated, 1)[0], "10.244.0.10");
    assert_eq!(
        protocols(&as_created(api, "job-head-svc")),
        head_table("http", "http", "http")
    );

    // Serve's HTTP proxy on the gRPC proxy's usual port, which only the config tells.
    let mut config = cluster("", 0)["spec"].take();
    config["headGroupSpec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"name": "gcs", "containerPort": 6379}, {"name": "dashboard", "containerPort": 8265}, {"containerPort": 9000}]);
    let spec = json!({"serveConfigV2": "http_options: {port: 9000}\napplications: []", "rayClusterConfig": config});
    api.create(
        Kind::RAY_SERVICE,
        &at_l7(resource("RayService", "shop", spec)),
    );
    let generated = made_by(api, "shop");
    let expected = table(&[(6379, "tcp"), (8080, "http"), (8265, "http"), (9000, "")]);
    assert_eq!(
        protocols(&as_created(api, &format!("{generated}-head-svc"))),
        expected
    );
    assert_eq!(
        protocols(&existing(api, Kind::SERVICE, &format!("{generated}-mesh")))[&9000],
        "http"
    );
}
