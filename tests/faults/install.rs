//! Both ways in, and the way out.

use rig::objects::condition;
use rig::{Chart, Kind, Sandbox, until};
use serde_json::Value;

use crate::scene::{HOME, Scene, path};

#[track_caller]
fn assert_no_drift(scene: &Scene, source: &[&str]) {
    let diff =
        scene.node.plane.kubectl_command().args(["diff", "--server-side"]).args(source).output().unwrap();
    assert!(
        diff.status.success(),
        "{}{}",
        String::from_utf8_lossy(&diff.stdout),
        String::from_utf8_lossy(&diff.stderr)
    );
}

#[test]
fn kustomize_installs_with_no_drift_and_the_least_rights() {
    Sandbox::node_test(|sandbox| {
        let mut scene = Scene::bare(sandbox);
        scene.start_kuberay();
        let folders = ["deploy", "certs", "webhook-config"].map(path);
        for folder in &folders {
            scene.node.plane.kubectl(&["apply", "--server-side", "-k", folder]);
        }
        scene.replicas();
        scene.await_webhook();
        for folder in &folders {
            assert_no_drift(&scene, &["-k", folder]);
        }

        let may = |what: &[&str]| {
            let mut ask = scene.node.plane.kubectl_command();
            ask.args(["auth", "can-i", "-n", HOME, "--as=system:serviceaccount:raymesh-system:raymesh"])
                .args(what)
                .output()
                .unwrap()
                .status
                .success()
        };
        assert!(may(&["get", "secret/raymesh-ca"]));
        for what in [
            ["get", "secret/other"],
            ["list", "secrets"],
            ["create", "secrets"],
            ["delete", "pods"],
            ["patch", "rayclusters.ray.io"],
        ] {
            assert!(!may(&what), "{what:?}");
        }
    });
}

#[test]
fn helm_shows_no_drift_and_leaves_nothing_stale() {
    Scene::run(|scene| {
        let ours = || condition(&scene.api.get(Kind::RAY_CLUSTER, "load"), "raymesh.dev/Ready").clone();
        until("the condition", ours, Value::is_object);
        let release = Chart::helm(&scene.node, &["get", "manifest", "raymesh"]);
        assert_no_drift(scene, &["-f", &scene.sandbox.write("release.yaml", release)]);

        Chart::helm(&scene.node, &["uninstall", "raymesh"]);
        let log = scene.node.plane.kubectl(&["logs", "-n", HOME, "job/raymesh-uninstall"]);
        assert!(log.contains("RayCluster ml/load runs at level l7"), "{log}");
        let left = [ours(), scene.api.get(Kind::RAY_MESH, "load")];
        let configurations = [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS]
            .map(|kind| scene.api.get(kind, "00-raymesh"));
        assert!(left.iter().chain(&configurations).all(Value::is_null), "{left:?} {configurations:?}");
        assert!(scene.api.get(Kind::SERVICE, "load-mesh").is_object(), "running Pods need it");
    });
}
