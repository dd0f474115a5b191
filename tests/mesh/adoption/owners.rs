//! The clusters of a RayService and of a RayJob.

use rig::objects::{condition, text};
use rig::{Kind, Sandbox, until};
use serde_json::json;

use super::permissive;
use crate::scene::{Scene, cluster};
use crate::serving::{await_serving, start_upgrade};

const GO_AHEAD: &str = "/tmp/go-ahead";

#[test]
fn a_service_fails_no_request_and_a_job_completes() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &permissive());
        let api = &scene.api;
        let service = json!({
            "serveConfigV2": serve_config(1),
            "rayClusterConfig": cluster()["spec"],
            "rayClusterDeletionDelaySeconds": 10,
        });
        let job = json!({
            "entrypoint": format!("python /scripts/checks.py work.tasks_after {GO_AHEAD}"),
            "rayClusterSpec": cluster()["spec"],
            "shutdownAfterJobFinishes": true,
        });
        for (kind, word, name, spec) in [
            (Kind::RAY_SERVICE, "RayService", "shop", service),
            (Kind::RAY_JOB, "RayJob", "batch", job),
        ] {
            let metadata = json!({"name": name});
            api.create(kind, &json!({"apiVersion": "ray.io/v1", "kind": word, "metadata": metadata, "spec": spec}));
        }
        let client = scene.client(api, "client", json!({}));
        let serving = await_serving(&scene, "");
        let job = || api.get(Kind::RAY_JOB, "batch")["status"].take();
        let running = until("the job to run", job, |job| job["jobStatus"] == "RUNNING");
        let working = text(&running["rayClusterName"]);
        let url = "http://shop-serve-svc:8000/";
        let answer = || scene.check(&client, &["net.get", url]);
        until("an answer", answer, |answer| answer.starts_with("200"));
        let requests = scene.start_check(&client, &["net.steady_requests", url]);
        let held = ["net.requests_on_one_connection", "shop-serve-svc", "8000"];
        let held = scene.start_check(&client, &held);

        scene.install_raymesh(&[]);
        for cluster in [serving.as_str(), working] {
            scene.await_condition(cluster, "Adopted", "InPlace");
            scene.await_reason(cluster, "InPlace");
            scene.await_drains(&scene.nodes(cluster, 1));
        }
        let head = scene.nodes(working, 1).head;
        scene.node.exec(&head, "ray", &["touch", GO_AHEAD]).unwrap();
        let ended = until("the job to end", job, |job| job["endTime"].is_string());
        assert_eq!(
            [&ended["jobDeploymentStatus"], &ended["jobStatus"]],
            ["Complete", "SUCCEEDED"]
        );
        let submitter = api.get(Kind::JOB, "batch");
        assert_eq!(condition(&submitter, "Complete")["status"], "True");
        assert!(submitter["status"]["failed"].is_null());

        grow(&scene, &serving);
        held.stop();

        start_upgrade(&scene);
        let next = await_serving(&scene, &serving);
        let left = || {
            api.list(Kind::POD, &format!("ray.io/cluster={serving}"))
                .len()
        };
        until("the adopted Pods to go", left, |count| *count == 0);
        let answered = requests.stop();
        for cluster in [serving, next] {
            assert!(answered.contains(&format!("{cluster}-mesh")), "{answered}");
        }
    });
}

/// Adds a patched worker, and a replica on it. KubeRay passes no change of `replicas` on to a running cluster.
fn grow(scene: &Scene, cluster: &str) {
    let patch = json!([
        {"op": "replace", "path": "/spec/rayClusterConfig/workerGroupSpecs/0/replicas", "value": 2},
        {"op": "replace", "path": "/spec/serveConfigV2", "value": serve_config(2)},
    ]);
    scene.scale(cluster, 2);
    let has_joined = |head| scene.check(head, &["work.workers_alive"]).contains(' ');
    let head = scene.api.list(
        Kind::POD,
        &format!("ray.io/cluster={cluster},ray.io/node-type=head"),
    );
    until("the new worker", || has_joined(&head[0]), |&it| it);
    scene.api.patch(Kind::RAY_SERVICE, "shop", &patch);
    scene.await_drains(&scene.nodes(cluster, 2));
}

/// Each replica gets a node of its own, since a worker with none has no proxy and never becomes ready.
fn serve_config(replicas: u32) -> String {
    let answer = json!({"name": "answer", "num_replicas": replicas, "max_replicas_per_node": 1});
    let shop = json!({"name": "shop", "import_path": "shop:app", "deployments": [answer]});
    json!({"applications": [shop]}).to_string()
}
