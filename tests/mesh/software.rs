//! Software that takes a node's address for an IP, with no annotation of raymesh's.

use rig::objects::{items, label, text};
use rig::{Kind, until};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::scene::{
    RAY_WITH_LIGHTGBM, Scene, annotated, cluster, ip, named, on_ray, with_containers, with_workers,
};

fn naming_vllm(cluster: Value) -> Value {
    let variable = json!({"name": "VLLM_HOST_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
    with_containers(cluster, |ray| ray["env"] = json!([variable]))
}

#[test]
fn a_bundle_on_the_pod_ip_is_scheduled_unless_l7_is_forced() {
    Scene::run(|scene| {
        let nodes = scene.launch(&naming_vllm(cluster()));
        scene.await_reason("demo", "InPlace");
        assert_eq!(scene.check(&nodes.head, &["work.place_on", ip(&nodes.workers[0]), "90"]), "scheduled");
        assert_all_mtls(scene, &nodes);
        scene.api.delete(Kind::RAY_CLUSTER, "demo");

        let forced = annotated(named("forced", naming_vllm(cluster())), "level", "l7");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, forced.to_string()).unwrap();
        let applied = scene
            .node
            .plane
            .kubectl_command()
            .args(["apply", "-n", "ml", "-f"])
            .arg(file.path())
            .output()
            .unwrap();
        let warnings = String::from_utf8(applied.stderr).unwrap();
        assert!(
            applied.status.success() && warnings.contains("RM024") && warnings.contains("node:<Pod IP>"),
            "{warnings}"
        );

        let nodes = scene.nodes("forced", 1);
        let name = "cpu-0.forced-mesh.ml.svc.cluster.local";
        assert_eq!(scene.check(&nodes.head, &["work.place_on", name, "90"]), "scheduled");
        assert_eq!(scene.check(&nodes.head, &["work.place_on", ip(&nodes.workers[0]), "15"]), "pending");
    });
}

/// Only the RayJob's entry point names the library, and the RayCluster does not repeat that.
#[test]
fn a_ray_job_trains_lightgbm_across_two_workers() {
    Scene::run(|scene| {
        scene.import_ray(RAY_WITH_LIGHTGBM);
        let submitter = json!({"name": "submitter", "image": "rayproject/ray:2.61.0"});
        let job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "batch"}, "spec": {
            "entrypoint": "python /scripts/checks.py boost.train_lightgbm",
            "rayClusterSpec": on_ray(RAY_WITH_LIGHTGBM, with_workers(cluster(), 2))["spec"],
            "submitterPodTemplate": {"spec": {"restartPolicy": "Never", "containers": [submitter]}},
        }});
        scene.api.create(Kind::RAY_JOB, &job);
        let status = || scene.api.get(Kind::RAY_JOB, "batch")["status"].take();
        let started = until("its cluster", status, |status| status["rayClusterName"].is_string());
        let nodes = scene.nodes(text(&started["rayClusterName"]), 2);

        let ended = until("the job to end", status, |status| status["endTime"].is_string());
        assert_eq!(ended["jobStatus"], "SUCCEEDED", "{}", text(&ended["message"]));
        assert!(nodes.all().all(|pod| label(pod, "raymesh.dev/level") == "mtls"));
        assert_eq!(
            items(&scene.api.get(Kind::RAY_MESH, text(&started["rayClusterName"]))["status"]["findings"]),
            [Value::Null; 0]
        );
        assert_all_mtls(scene, &nodes);
    });
}
