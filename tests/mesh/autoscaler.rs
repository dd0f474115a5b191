//! Each autoscaler, on a cluster with no annotation, and the newer one at `l7` too.

use rig::{Kind, until};
use serde_json::{Value, json};

use crate::scene::{
    NEWEST_RAY, OLDER_RAY, Scene, at_l7, cluster, on_ray, with_token, with_workers,
};

#[test]
fn workers_come_and_go() {
    Scene::run(|scene| {
        scene.import_ray(OLDER_RAY);
        scene.in_turn(&[
            ("v2 at mtls", &|scene| {
                up_and_down(scene, NEWEST_RAY, with_token(cluster()), "mtls");
            }),
            ("v1 at mtls", &|scene| {
                up_and_down(scene, OLDER_RAY, cluster(), "mtls");
            }),
            ("v2 at l7", &|scene| {
                up_and_down(scene, NEWEST_RAY, at_l7(with_token(cluster())), "l7");
            }),
        ]);
    });
}

fn up_and_down(scene: &Scene, version: &str, cluster: Value, level: &str) {
    let mut cluster = with_workers(on_ray(version, cluster), 0);
    cluster["spec"]["enableInTreeAutoscaling"] = true.into();
    cluster["spec"]["autoscalerOptions"] =
        json!({"idleTimeoutSeconds": 15, "resources": {"requests": {"cpu": "10m"}}});
    let head = scene.launch(&cluster).head;
    assert_eq!(
        scene.api.get(Kind::RAY_MESH, "demo")["status"]["level"],
        level
    );

    scene.check(&head, &["work.demand_two_workers"]);
    let workers = || scene.api.list(Kind::POD, "ray.io/node-type=worker").len();
    assert_eq!(workers(), 2);
    until("the idle workers to go", workers, |count| *count == 0);

    let is_v1 = scene
        .node
        .logs(&head, "autoscaler")
        .contains("StandardAutoscaler");
    assert_eq!(is_v1, version == OLDER_RAY, "the other autoscaler ran");
    assert_eq!(scene.sidecar(&head).passthrough_connections(), 0);
}
