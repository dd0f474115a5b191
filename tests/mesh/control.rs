//! The same RayCluster, without raymesh and then with it.

use rig::objects::{name, text};
use rig::{Kind, Sandbox, eventually};

use crate::encryption::{assert_all_mtls, assert_plaintext_is_refused};
use crate::scene::{Scene, Setup, cluster, ip, with_workers};

#[test]
fn a_broken_cluster_is_fixed_by_the_command_in_its_status() {
    Sandbox::node_test(|sandbox| {
        // With native sidecars the worker gets as far as joining, which is the harder case to diagnose.
        let scene = Scene::start(
            sandbox,
            &Setup::with_istio(&["values.pilot.env.ENABLE_NATIVE_SIDECARS=true"]),
        );
        // The head first, so that the worker's sidecar knows from its start that the GCS takes mTLS.
        let head = scene.launch(&with_workers(cluster(), 0)).head;
        scene.scale("demo", 1);
        let failure = scene.try_check(&head, &["work.tasks", "20"]).unwrap_err();
        assert!(failure.contains("GetTimeoutError"), "{failure}");
        eventually("plaintext to break the worker", || {
            let worker = scene
                .api
                .list(Kind::POD, "ray.io/node-type=worker")
                .pop()
                .ok_or("no worker")?;
            let was_given_up = worker["status"]["containerStatuses"][0]["restartCount"].as_u64()
                > Some(0)
                && scene.sidecar(&head).passthrough_connections() > 0;
            // Without a DestinationRule a sidecar can also keep plaintext for the GCS, and then it never joins.
            let log = scene.sidecar(&worker).access_log();
            let resets = log
                .iter()
                .filter(|line| line.cluster.starts_with("outbound|6379|") && line.flags == "UR");
            (was_given_up || resets.count() > 30)
                .then_some(())
                .ok_or(worker["status"].to_string())
        });

        scene.install_raymesh(&[]);
        let ready = scene.await_reason("demo", "NotAdopted");
        let (_, command) = text(&ready["message"]).split_once(": kubectl ").unwrap();
        scene
            .node
            .plane
            .kubectl(&command.split(' ').collect::<Vec<_>>());

        let nodes = scene.nodes("demo", 1);
        assert_ne!(name(&nodes.head), name(&head));
        scene.await_reason("demo", "InPlace");
        assert_eq!(
            scene.check(&nodes.head, &["work.tasks"]),
            ip(&nodes.workers[0])
        );
        assert_all_mtls(&scene, &nodes);
        assert_plaintext_is_refused(&scene, &nodes);
    });
}
