//! A RayService with token auth, through an upgrade to a new cluster.

use rig::objects::{condition, protocols, text};
use rig::{Kind, until};
use serde_json::json;

use crate::scene::{Scene, at_level, cluster, with_token};
use crate::token::assert_token_is_enforced;

#[test]
fn an_upgrade_fails_no_request() {
    Scene::run(|scene| {
        scene.in_turn(&[
            ("mtls", &|scene| upgrade(scene, "mtls")),
            ("l7", &|scene| upgrade(scene, "l7")),
        ]);
    });
}

fn upgrade(scene: &Scene, level: &str) {
    let api = &scene.api;
    let spec = json!({
        "serveConfigV2": "applications: [{name: shop, import_path: 'shop:app'}]",
        "rayClusterConfig": with_token(cluster())["spec"],
        "rayClusterDeletionDelaySeconds": 10,
    });
    let service = json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "shop"}, "spec": spec});
    api.create(Kind::RAY_SERVICE, &at_level(level, service));
    let client = scene.client(api, "client", json!({}));
    let old = serving_cluster(scene, level, "");
    until(
        "an answer",
        || scene.check(&client, &["net.get", "http://shop-serve-svc:8000/"]),
        |answer| answer.starts_with("200"),
    );
    assert_token_is_enforced(scene, &client, &scene.nodes(&old, 1).head, "shop-head-svc");
    let requests = scene.start_check(
        &client,
        &["net.steady_requests", "http://shop-serve-svc:8000/"],
    );

    start_upgrade(scene);
    let new = serving_cluster(scene, level, &old);
    until(
        "the old Pods to go",
        || api.list(Kind::POD, &format!("ray.io/cluster={old}")).len(),
        |count| *count == 0,
    );
    assert_token_is_enforced(scene, &client, &scene.nodes(&new, 1).head, "shop-head-svc");

    let mut expected =
        [old, new].map(|cluster| format!("cpu-0.{cluster}-mesh.ml.svc.cluster.local"));
    expected.sort();
    assert_eq!(requests.stop(), expected.join(" "));
}

/// Changes the RayService `shop` in a way that takes a new cluster.
pub fn start_upgrade(scene: &Scene) {
    let path = "/spec/rayClusterConfig/headGroupSpec/template/spec/containers/0/env";
    let patch = json!([{"op": "add", "path": path, "value": [{"name": "EDITION", "value": "2"}]}]);
    scene.api.patch(Kind::RAY_SERVICE, "shop", &patch);
}

/// Waits until a cluster of `shop` other than `previous` serves, and returns its name.
pub fn await_serving(scene: &Scene, previous: &str) -> String {
    let active = || {
        let service = scene.api.get(Kind::RAY_SERVICE, "shop");
        let name = text(&service["status"]["activeServiceStatus"]["rayClusterName"]).to_owned();
        (name, condition(&service, "Ready").clone())
    };
    until("a cluster to serve", active, |(name, ready)| {
        name != previous && ready["status"] == "True"
    })
    .0
}

/// The same, and checks its Services.
fn serving_cluster(scene: &Scene, level: &str, previous: &str) -> String {
    let (api, cluster) = (&scene.api, await_serving(scene, previous));
    let (head, serve) = (
        api.get(Kind::SERVICE, "shop-head-svc"),
        api.get(Kind::SERVICE, "shop-serve-svc"),
    );
    assert!(
        [&head, &serve]
            .iter()
            .all(|service| service["spec"]["selector"]["ray.io/cluster"] == cluster)
    );
    assert_eq!(api.get(Kind::RAY_MESH, &cluster)["status"]["level"], level);
    let [metrics, dashboard] = if level == "l7" {
        ["http", "http"]
    } else {
        ["tcp", ""]
    };
    assert_eq!(
        Vec::from_iter(protocols(&head).into_values()),
        ["tcp", "", metrics, dashboard, "grpc"]
    );
    assert_eq!(protocols(&serve)[&8000], "http");
    // KubeRay sets this once it has reached the head's proxy by its address.
    scene.node.ready_pods(
        api,
        &format!("ray.io/cluster={cluster},ray.io/serve=true"),
        2,
    );
    cluster
}
