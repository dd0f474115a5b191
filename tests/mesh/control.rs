//! The same RayCluster, without raymesh and then with it.

use rig::objects::{name, text};
use rig::{Kind, Sandbox, until};

use crate::encryption::{assert_all_mtls, assert_methods_are_named, assert_plaintext_is_refused};
use crate::scene::{Scene, Setup, cluster};

#[test]
fn a_broken_cluster_is_mended_by_the_command_in_its_status() {
    Sandbox::node_test(|sandbox| {
        // With native sidecars the worker gets as far as joining, which is the harder case to diagnose.
        let scene = Scene::start(
            sandbox,
            &Setup { istio: &["values.pilot.env.ENABLE_NATIVE_SIDECARS=true"], ..Setup::default() },
        );
        scene.api.create(Kind::RAY_CLUSTER, &cluster());
        let head = scene.node.ready_pods(&scene.api, "ray.io/node-type=head", 1).remove(0);
        let worker = || scene.api.list(Kind::POD, "ray.io/node-type=worker").remove(0);
        let failure = scene.try_check(&head, &["work.tasks", "20"]).unwrap_err();
        assert!(failure.contains("GetTimeoutError"), "{failure}");
        until(
            "Ray to give the worker up",
            || worker()["status"]["containerStatuses"][0]["restartCount"].clone(),
            |count| *count != 0,
        );
        assert!(scene.sidecar(&head).passthrough_connections() > 0);

        let _raymesh = scene.install_raymesh(&[]);
        let ready = scene.await_reason("demo", "NotAdopted");
        let (_, command) = text(&ready["message"]).split_once(": kubectl ").unwrap();
        scene.node.plane.kubectl(&command.split(' ').collect::<Vec<_>>());

        let nodes = scene.nodes("demo", 1);
        assert_ne!(name(&nodes.head), name(&head));
        scene.await_reason("demo", "InPlace");
        assert_eq!(scene.check(&nodes.head, &["work.tasks"]), "cpu-0.demo-mesh.ml.svc.cluster.local");
        assert_all_mtls(&scene, &nodes);
        assert_methods_are_named(&scene, &nodes);
        assert_plaintext_is_refused(&scene, &nodes);
    });
}
