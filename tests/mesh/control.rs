//! The same Pods, without raymesh and then with it.

use rig::objects::{condition, label, name, text};
use rig::{Kind, Sandbox, eventually, until};
use serde_json::Value;

use crate::encryption::assert_plaintext_is_refused;
use crate::scene::{Nodes, RAY_WITH_TORCH, Scene, Setup, cluster, ip, on_ray, with_workers};
use crate::verify::{await_verdict, raymesh};

#[test]
fn a_broken_cluster_is_healed_in_place_and_takes_in_new_pods() {
    Sandbox::node_test(|sandbox| {
        // With native sidecars the worker gets as far as joining, which is the harder case to diagnose.
        let scene = Scene::start(
            sandbox,
            &Setup::with_istio(&["values.pilot.env.ENABLE_NATIVE_SIDECARS=true"]),
        );
        scene.import_ray(RAY_WITH_TORCH);
        let broken = start_broken(&scene);
        let before = raymesh(&scene, &["doctor"]);
        assert!(
            before.stderr.contains("ml/demo: An install would adopt"),
            "{}",
            before.stderr
        );

        scene.install_raymesh(&[]);
        scene.await_reason("demo", "InPlace");
        let nodes = scene.nodes("demo", 1);
        assert_eq!(uids(nodes.all()), uids(&broken));
        // Ray may have missed so many health checks that it gives the worker up once more.
        let tasks = || scene.try_check(&nodes.head, &["work.tasks"]);
        assert_eq!(eventually("tasks to run", tasks), ip(&nodes.workers[0]));
        println!("{}", await_verdict(&scene, 0, "Verified"));
        assert_plaintext_is_refused(&scene, &nodes);
        let after = raymesh(&scene, &["doctor", "--require-ready"]);
        assert_eq!(after.status, 0, "{}{}", after.stdout, after.stderr);
        assert!(nodes.all().all(|pod| after.stderr.contains(name(pod))));

        old_and_new_pods_train_together(&scene, &nodes);
    });
}

/// Returns the Pods of a stock cluster, once plaintext has broken it.
fn start_broken(scene: &Scene) -> Vec<Value> {
    // The head first, so that the worker's sidecar knows from its start that the GCS takes mTLS.
    let stock = on_ray(RAY_WITH_TORCH, cluster());
    let head = scene.launch(&with_workers(stock, 0)).head;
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
        if was_given_up || resets.count() > 30 {
            Ok(vec![head.clone(), worker])
        } else {
            Err(worker["status"].to_string())
        }
    })
}

fn old_and_new_pods_train_together(scene: &Scene, old: &Nodes) {
    scene.scale("demo", 2);
    let grown = scene.nodes("demo", 2);
    let mut levels = Vec::from_iter(grown.all().map(|pod| label(pod, "raymesh.dev/level")));
    levels.sort_unstable();
    assert_eq!(levels, ["", "", "mtls"]);
    scene.check(&old.head, &["train.ray_train", "60"]);

    // The next run then has its driver on an old node, and its ranks on new ones.
    scene.api.delete(Kind::POD, name(&old.workers[0]));
    let adopted = || condition(&scene.api.get(Kind::RAY_MESH, "demo"), "Adopted").clone();
    let only_the_head = format!("Pods {} started", name(&old.head));
    until("the old worker to go", adopted, |adopted| {
        text(&adopted["message"]).starts_with(&only_the_head)
    });
    until(
        "two new workers",
        || scene.nodes("demo", 2).workers,
        |workers| {
            workers
                .iter()
                .all(|pod| label(pod, "raymesh.dev/level") == "mtls")
        },
    );
    scene.check(&old.head, &["train.gloo", "60"]);
    await_verdict(scene, 0, "Verified");
}

pub fn uids<'a>(pods: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    Vec::from_iter(pods.into_iter().map(|pod| text(&pod["metadata"]["uid"])))
}
