//! raymesh comes and goes beside a cluster that works without it.

use rig::{Chart, Kind, Sandbox};
use serde_json::json;

use crate::scene::{Scene, Setup, cluster};

#[test]
fn a_permissive_cluster_loses_no_task() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(
            sandbox,
            &Setup {
                mtls_mode: "PERMISSIVE",
                ..Setup::default()
            },
        );
        let head = scene.launch(&cluster()).head;
        let tasks = scene.start_check(&head, &["work.steady_tasks"]);

        scene.install_raymesh(&[]);
        scene.await_reason("demo", "InPlace");
        scene.api.patch(
            Kind::RAY_CLUSTER,
            "demo",
            &json!([{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 2}]),
        );
        scene.nodes("demo", 2);

        Chart::helm(&scene.node, &["uninstall", "raymesh"]);
        scene
            .node
            .plane
            .kubectl(&["delete", "crd", "raymeshes.raymesh.dev"]);
        scene.check(&head, &["work.tasks"]);
        assert_eq!(tasks.stop(), "2", "the new worker ran nothing");
    });
}
