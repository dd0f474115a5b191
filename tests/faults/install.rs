//! Installation by Helm and by kustomize, and removal, by the commands of `docs/install.md`.

use rig::objects::condition;
use rig::{Chart, Kind, Sandbox, Step, Terminal, until};
use serde_json::{Value, json};

use crate::scene::{HOME, Scene, cluster, path};

/// Runs the commands under one heading of the install page.
fn follow(scene: &Scene, heading: &str) {
    let terminal = Terminal::on(&scene.node.plane);
    for step in Step::under_heading("docs/install.md", heading) {
        terminal.run(&step);
    }
}

fn our_condition(scene: &Scene, cluster: &str) -> Value {
    condition(
        &scene.api.get(Kind::RAY_CLUSTER, cluster),
        "raymesh.dev/Ready",
    )
    .clone()
}

#[track_caller]
fn assert_no_drift(scene: &Scene, source: &[&str]) {
    let diff = scene
        .node
        .plane
        .kubectl_command()
        .args(["diff", "--server-side"])
        .args(source)
        .output()
        .unwrap();
    assert!(
        diff.status.success(),
        "{}{}",
        String::from_utf8_lossy(&diff.stdout),
        String::from_utf8_lossy(&diff.stderr)
    );
}

#[test]
fn kustomize_installs_with_no_drift_and_the_least_permissions_and_is_removed() {
    Sandbox::node_test(|sandbox| {
        let mut scene = Scene::bare(sandbox);
        scene.start_kuberay();
        follow(&scene, "With kustomize");
        scene.await_webhook();
        for folder in ["deploy", "certs", "webhook-config"].map(path) {
            assert_no_drift(&scene, &["-k", &folder]);
        }

        let may = |what: &[&str]| {
            let mut ask = scene.node.plane.kubectl_command();
            ask.args([
                "auth",
                "can-i",
                "-n",
                HOME,
                "--as=system:serviceaccount:raymesh-system:raymesh",
            ])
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

        until(
            "the condition",
            || our_condition(&scene, "load"),
            Value::is_object,
        );
        follow(&scene, "Removal with kustomize");
        assert_eq!(our_condition(&scene, "load"), Value::Null);
    });
}

#[test]
fn helm_shows_no_drift_and_leaves_nothing_stale() {
    Sandbox::node_test(|sandbox| {
        let mut scene = Scene::bare(sandbox);
        scene.start_kuberay();
        follow(&scene, "With Helm");
        scene.await_webhook();
        for heading in ["Roll out by team", "Certificates", "Upgrade"] {
            follow(&scene, heading);
        }
        until(
            "the condition",
            || our_condition(&scene, "load"),
            Value::is_object,
        );
        let release = Chart::helm(&scene.node, &["get", "manifest", "raymesh"]);
        assert_no_drift(
            &scene,
            &["-f", &scene.sandbox.write("release.yaml", release)],
        );

        // KubeRay writes no status for this cluster, so raymesh's condition is the whole status.
        let mut invalid = cluster("invalid", 0);
        invalid["spec"]["workerGroupSpecs"][0]["minReplicas"] = 9.into();
        scene.api.create(Kind::RAY_CLUSTER, &invalid);
        until(
            "the condition",
            || our_condition(&scene, "invalid"),
            Value::is_object,
        );
        let status = scene.api.get(Kind::RAY_CLUSTER, "invalid")["status"].take();
        assert_eq!(
            status,
            json!({"conditions": [our_condition(&scene, "invalid")]})
        );

        follow(&scene, "Removal");
        let log = scene
            .node
            .plane
            .kubectl(&["logs", "-n", HOME, "job/raymesh-uninstall"]);
        assert!(
            log.contains("RayCluster ml/load runs at level mtls"),
            "{log}"
        );
        let left = [
            our_condition(&scene, "load"),
            our_condition(&scene, "invalid"),
            scene.api.get(Kind::RAY_MESH, "load"),
        ];
        let configurations = [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS]
            .map(|kind| scene.api.get(kind, "00-raymesh"));
        assert!(
            left.iter().chain(&configurations).all(Value::is_null),
            "{left:?} {configurations:?}"
        );
        assert!(
            scene.api.get(Kind::SERVICE, "load-mesh").is_object(),
            "running Pods need it"
        );
    });
}
