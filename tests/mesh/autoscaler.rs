//! Each autoscaler, at the level that `auto` gives it.

use rig::{Kind, until};
use serde_json::{Value, json};

use crate::scene::{NEWEST_RAY, OLDER_RAY, Scene, cluster, on_ray, with_token, with_workers};

#[test]
fn v2_at_l7() {
    Scene::run(|scene| up_and_down(scene, NEWEST_RAY, with_token(cluster()), "l7"));
}

#[test]
fn v1_at_mtls() {
    Scene::run(|scene| up_and_down(scene, OLDER_RAY, cluster(), "mtls"));
}

fn up_and_down(scene: &Scene, version: &str, cluster: Value, level: &str) {
    scene.import_ray(version);
    let mut cluster = with_workers(on_ray(version, cluster), 0);
    cluster["spec"]["enableInTreeAutoscaling"] = true.into();
    cluster["spec"]["autoscalerOptions"] =
        json!({"idleTimeoutSeconds": 15, "resources": {"requests": {"cpu": "10m"}}});
    let head = scene.launch(&cluster).head;
    assert_eq!(scene.api.get(Kind::RAY_MESH, "demo")["status"]["level"], level);

    scene.check(&head, &["work.demand_two_workers"]);
    let workers = || scene.api.list(Kind::POD, "ray.io/node-type=worker").len();
    assert_eq!(workers(), 2);
    until("the idle workers to go", workers, |count| *count == 0);

    let is_v1 = scene.node.logs(&head, "autoscaler").contains("StandardAutoscaler");
    assert_eq!(is_v1, version == OLDER_RAY, "the other autoscaler ran");
    assert_eq!(scene.sidecar(&head).passthrough_connections(), 0);
}
