//! A RayJob with token auth, from start to clean-up, with each kind of sidecar and in each order of the webhooks.

use rig::objects::{condition, name, named, text};
use rig::{Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{Scene, Setup, cluster, with_token};
use crate::token::assert_token_is_enforced;

/// The job waits for this file on its head, so that its cluster stays until the scenario has examined it.
const GO_AHEAD: &str = "/tmp/go-ahead";

/// When the API server first calls raymesh for a Pod.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    BeforeIstio,
    AfterIstio,
}

#[test]
fn native_sidecars_before_istio() {
    run_job(Order::BeforeIstio, &[], "auto", "initContainers");
}

#[test]
fn native_sidecars_after_istio() {
    run_job(
        Order::AfterIstio,
        &["values.pilot.env.ENABLE_NATIVE_SIDECARS=true"],
        "auto",
        "initContainers",
    );
}

#[test]
fn classic_sidecars_before_istio() {
    run_job(
        Order::BeforeIstio,
        &["meshConfig.defaultConfig.holdApplicationUntilProxyStarts=true"],
        "never",
        "containers",
    );
}

#[test]
fn classic_sidecars_after_istio() {
    run_job(Order::AfterIstio, &[], "never", "containers");
}

fn ray_job(redis: &str) -> Value {
    let mut cluster = with_token(cluster())["spec"].take();
    cluster["gcsFaultToleranceOptions"] = json!({"redisAddress": redis});
    let submitter = json!({"name": "submitter", "image": "rayproject/ray:2.61.0"});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "batch"}, "spec": {
        "entrypoint": format!("python /scripts/checks.py work.tasks_after {GO_AHEAD}"),
        "shutdownAfterJobFinishes": true,
        "rayClusterSpec": cluster,
        "submitterPodTemplate": {"spec": {"restartPolicy": "Never", "containers": [submitter]}},
    }})
}

/// Renames Istio's webhook configurations to sort before the chart's, since the API server calls them by name.
fn call_istio_first(scene: &Scene) {
    let injectors = scene
        .api
        .list(Kind::MUTATING_WEBHOOKS, "app=sidecar-injector");
    assert!(!injectors.is_empty());
    for injector in &injectors {
        let metadata = json!({"name": format!("0-{}", name(injector)), "labels": injector["metadata"]["labels"]});
        let renamed = json!({"metadata": metadata, "webhooks": injector["webhooks"]});
        scene.api.create(Kind::MUTATING_WEBHOOKS, &renamed);
        scene.api.delete(Kind::MUTATING_WEBHOOKS, name(injector));
    }
}

fn run_job(
    order: Order,
    istio: &'static [&'static str],
    native_sidecars: &str,
    proxy_is_among: &str,
) {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup::with_istio(istio));
        if order == Order::AfterIstio {
            call_istio_first(&scene);
        }
        scene.install_raymesh(&[&format!("nativeSidecars={native_sidecars}")]);
        let configurations = scene.api.list(Kind::MUTATING_WEBHOOKS, "");
        let first = configurations.iter().map(name).min().unwrap();
        assert_eq!(
            first.contains("raymesh"),
            order == Order::BeforeIstio,
            "{first} is called first"
        );

        let api = &scene.api;
        api.create(Kind::RAY_JOB, &ray_job(scene.start_redis()));
        let status = || api.get(Kind::RAY_JOB, "batch")["status"].take();
        let cluster = text(
            &until("its cluster", status, |status| {
                status["rayClusterName"].is_string()
            })["rayClusterName"],
        )
        .to_owned();
        let nodes = scene.nodes(&cluster, 1);
        for pod in nodes.all() {
            assert!(
                named(&pod["spec"][proxy_is_among], "istio-proxy").is_object(),
                "{pod}"
            );
        }
        assert_token_is_enforced(
            &scene,
            &nodes.workers[0],
            &nodes.head,
            &format!("{cluster}-head-svc"),
        );
        scene
            .node
            .exec(&nodes.head, "ray", &["touch", GO_AHEAD])
            .unwrap();

        // Had KubeRay given up on the submitter after five minutes, it would give that as the reason.
        let ended = until("the job to end", status, |status| {
            status["endTime"].is_string()
        });
        assert_eq!(
            [
                &ended["jobDeploymentStatus"],
                &ended["jobStatus"],
                &ended["reason"]
            ],
            [&json!("Complete"), &json!("SUCCEEDED"), &Value::Null]
        );
        let submitter = api.get(Kind::JOB, "batch");
        assert_eq!(condition(&submitter, "Complete")["status"], "True");
        assert_eq!(submitter["status"]["failed"], Value::Null);

        until(
            "the cluster to go",
            || api.get(Kind::RAY_CLUSTER, &cluster),
            Value::is_null,
        );
        let is_clean_up =
            |event: &Value| text(&event["involvedObject"]["name"]).ends_with("-redis-cleanup");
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
        let scene = Scene::start(
            sandbox,
            &Setup {
                operator_in_mesh: false,
                ..Setup::default()
            },
        );
        scene.install_raymesh(&[]);
        scene
            .api
            .create(Kind::RAY_JOB, &ray_job(scene.start_redis()));
        let status = || scene.api.get(Kind::RAY_JOB, "batch")["status"].take();
        let cluster = until("its cluster", status, |status| {
            status["rayClusterName"].is_string()
        })["rayClusterName"]
            .take();
        assert!(
            text(&scene.await_reason(text(&cluster), "OperatorOutsideMesh")["message"])
                .contains("ray-system/kuberay-operator")
        );

        // What the status foretells.
        let operator = scene.api.within("ray-system").list(Kind::POD, "").remove(0);
        until(
            "the operator to be refused",
            || {
                scene
                    .node
                    .logs(&operator, "operator")
                    .contains("connection reset by peer")
            },
            |refused| *refused,
        );
    });
}
