//! A RayJob from start to clean-up, with each kind of sidecar and in each order of the webhooks.

use rig::objects::{condition, named, text};
use rig::{Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{Scene, Setup, cluster, without_token};

const BEFORE_ISTIO: &str = "00-raymesh";
const AFTER_ISTIO: &str = "zz-raymesh";

#[test]
fn native_sidecars_before_istio() {
    run_job(BEFORE_ISTIO, &[], "auto", "initContainers");
}

#[test]
fn native_sidecars_after_istio() {
    run_job(AFTER_ISTIO, &["values.pilot.env.ENABLE_NATIVE_SIDECARS=true"], "auto", "initContainers");
}

#[test]
fn classic_sidecars_before_istio() {
    run_job(
        BEFORE_ISTIO,
        &["meshConfig.defaultConfig.holdApplicationUntilProxyStarts=true"],
        "never",
        "containers",
    );
}

#[test]
fn classic_sidecars_after_istio() {
    run_job(AFTER_ISTIO, &[], "never", "containers");
}

fn ray_job(redis: &str) -> Value {
    let mut cluster = without_token(cluster())["spec"].take();
    cluster["gcsFaultToleranceOptions"] = json!({"redisAddress": redis});
    let env = &cluster["headGroupSpec"]["template"]["spec"]["containers"][0]["env"];
    let submitter = json!({"name": "submitter", "image": "rayproject/ray:2.61.0", "env": env});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "batch"}, "spec": {
        "entrypoint": "python /scripts/checks.py work.tasks",
        "shutdownAfterJobFinishes": true,
        "rayClusterSpec": cluster,
        "submitterPodTemplate": {"spec": {"restartPolicy": "Never", "containers": [submitter]}},
    }})
}

fn run_job(configuration: &str, istio: &'static [&'static str], native_sidecars: &str, proxy_is_among: &str) {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup { istio, ..Setup::default() });
        let _raymesh = scene.install_raymesh_as(
            configuration,
            &["--dns-cache-seconds=0", "--native-sidecars", native_sidecars],
        );
        let api = &scene.api;
        api.create(Kind::RAY_JOB, &ray_job(scene.start_redis()));
        let status = || api.get(Kind::RAY_JOB, "batch")["status"].take();
        let cluster = text(
            &until("its cluster", status, |status| status["rayClusterName"].is_string())["rayClusterName"],
        )
        .to_owned();
        for pod in scene.nodes(&cluster, 1).all() {
            assert!(named(&pod["spec"][proxy_is_among], "istio-proxy").is_object(), "{pod}");
        }

        // Had KubeRay given up on the submitter after five minutes, it would give that as the reason.
        let ended = until("the job to end", status, |status| status["endTime"].is_string());
        assert_eq!(
            [&ended["jobDeploymentStatus"], &ended["jobStatus"], &ended["reason"]],
            [&json!("Complete"), &json!("SUCCEEDED"), &Value::Null]
        );
        let submitter = api.get(Kind::JOB, "batch");
        assert_eq!(condition(&submitter, "Complete")["status"], "True");
        assert_eq!(submitter["status"]["failed"], Value::Null);

        until("the cluster to go", || api.get(Kind::RAY_CLUSTER, &cluster), Value::is_null);
        let is_clean_up = |event: &Value| text(&event["involvedObject"]["name"]).ends_with("-redis-cleanup");
        let reasons: Vec<Value> = api
            .list(Kind::EVENT, "")
            .into_iter()
            .filter(is_clean_up)
            .map(|mut event| event["reason"].take())
            .collect();
        assert!(reasons.contains(&json!("Completed")), "{reasons:?}");
    });
}

#[test]
fn an_operator_outside_the_mesh_is_named_in_the_status() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup { operator_in_mesh: false, ..Setup::default() });
        let _raymesh = scene.install_raymesh(&[]);
        scene.api.create(Kind::RAY_JOB, &ray_job(scene.start_redis()));
        let status = || scene.api.get(Kind::RAY_JOB, "batch")["status"].take();
        let cluster =
            until("its cluster", status, |status| status["rayClusterName"].is_string())["rayClusterName"]
                .take();
        assert!(
            text(&scene.await_reason(text(&cluster), "OperatorOutsideMesh")["message"])
                .contains("ray-system/kuberay-operator")
        );

        // What the status foretells.
        let operator = scene.api.within("ray-system").list(Kind::POD, "").remove(0);
        until(
            "the operator to be refused",
            || scene.node.logs(&operator, "operator").contains("connection reset by peer"),
            |refused| *refused,
        );
    });
}
