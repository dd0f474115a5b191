//! What the operator, a webhook or Istio's own settings do to Pods, and no template shows.

use std::time::Duration;

use rig::objects::{condition, label, text};
use rig::{Kind, KubeRay, Sandbox, until};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::scene::{Scene, Setup, cluster, ip, with_workers};

/// How often KubeRay has the kubelet probe a node.
const READINESS_PERIOD: Duration = Duration::from_secs(5);

#[test]
fn pods_that_only_the_operators_default_labels_put_in_the_mesh_run_tasks() {
    let kuberay = KubeRay::V1_8.with_config("defaultPodLabels: {sidecar.istio.io/inject: 'true'}");
    runs_tasks_in_an_unlabelled_namespace(&Setup {
        kuberay,
        ..Setup::default()
    });
}

#[test]
fn pods_that_the_mesh_injects_by_default_run_tasks() {
    let istio = &["values.sidecarInjectorWebhook.enableNamespacesByDefault=true"];
    runs_tasks_in_an_unlabelled_namespace(&Setup::with_istio(istio));
}

fn runs_tasks_in_an_unlabelled_namespace(setup: &Setup) {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, setup);
        scene.install_raymesh(&[]);
        scene.api.patch(
            Kind::NAMESPACE,
            "ml",
            &json!({"metadata": {"labels": {"istio-injection": null}}}),
        );
        let nodes = scene.launch(&cluster());
        assert_eq!(
            scene.check(&nodes.head, &["work.tasks"]),
            ip(&nodes.workers[0])
        );
        scene.await_reason("demo", "InPlace");
        scene.await_condition("demo", "UnpinnedPortsCovered", "PeerChains");
        assert_all_mtls(&scene, &nodes);
        // The stamp shows that the Namespace's label was gone by then.
        let stamp = text(&nodes.head["metadata"]["annotations"]["raymesh.dev/stamp"]);
        assert!(stamp.contains("membership"), "{stamp}");
    });
}

/// An edit to the template stands in for a webhook, since the head holds the level either way. The level
/// is the fleet's preference, because a cluster that asks for `l7` itself is refused such an edit.
pub fn a_worker_that_comes_with_another_subdomain_joins_at_l7(scene: &Scene) {
    scene.install_raymesh(&["preferL7=true"]);
    scene.launch(&with_workers(cluster(), 0));
    let subdomain = json!([{"op": "add", "path": "/spec/workerGroupSpecs/0/template/spec/subdomain", "value": "peers"}]);
    scene.api.patch(Kind::RAY_CLUSTER, "demo", &subdomain);
    scene.scale("demo", 1);
    let nodes = scene.nodes("demo", 1);
    let worker = &nodes.workers[0];
    assert_eq!(
        (
            label(worker, "raymesh.dev/level"),
            text(&worker["spec"]["subdomain"])
        ),
        ("l7", "peers")
    );
    let name = format!(
        "{}.demo-mesh.ml.svc.cluster.local",
        ip(worker).replace('.', "-")
    );
    assert_eq!(scene.check(&nodes.head, &["work.tasks"]), name);
    assert_all_mtls(scene, &nodes);
}

#[test]
fn probes_that_the_mesh_does_not_rewrite_are_named_in_the_status() {
    let istio = &["values.sidecarInjectorWebhook.rewriteAppHTTPProbe=false"];
    Scene::run_on(&Setup::with_istio(istio), |scene| {
        scene
            .api
            .create(Kind::RAY_CLUSTER, &with_workers(cluster(), 0));
        assert!(
            text(&scene.await_reason("demo", "ProbesRefused")["message"]).contains("port 52365")
        );

        // What the status foretells: Ray answers inside its Pod, and the kubelet is still refused.
        let head = || scene.api.list(Kind::POD, "ray.io/node-type=head").remove(0);
        let health = || {
            let answer =
                scene.try_check(&head(), &["net.get", "http://127.0.0.1:52365/api/healthz"]);
            answer.unwrap_or_else(|failure| failure)
        };
        until("Ray to be healthy", health, |answer| {
            answer.starts_with("200")
        });
        std::thread::sleep(3 * READINESS_PERIOD);
        assert_eq!(condition(&head(), "Ready")["status"], "False");
        let is_a_failed_probe = |event: &Value| {
            event["reason"] == "Unhealthy" && text(&event["message"]).contains(":52365")
        };
        assert!(
            scene
                .api
                .list(Kind::EVENT, "")
                .iter()
                .any(is_a_failed_probe)
        );
    });
}
