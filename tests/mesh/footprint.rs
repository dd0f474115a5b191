//! What Ray clusters cost the sidecars around them.

use rig::objects::{items, text};
use rig::{Istio, Kind, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::{Scene, annotated, cluster, with_workers};

#[test]
fn other_sidecars_do_not_grow() {
    Scene::run(|scene| {
        let bystander = scene.client(&scene.node.plane.mesh_namespace("other"), "bystander", json!({}));
        let mut ghosts = Ghosts { scene, next_address: 1, next_marker: 1 };
        let mut real = with_workers(cluster(), 1);
        keep_off_the_node(&mut real["spec"]["workerGroupSpecs"][0]);
        real["spec"]["workerGroupSpecs"][0]["maxReplicas"] = 20.into();
        scene.api.create(Kind::RAY_CLUSTER, &real);
        let head = scene.node.ready_pods(&scene.api, "ray.io/node-type=head", 1).remove(0);

        ghosts.appear(2, &[&head, &bystander]);
        assert_knows_no_mesh_service(scene, &bystander);
        let listeners = scene.sidecar(&head).listeners();
        assert!(listeners.contains(&"0.0.0.0_6380".to_owned()), "{listeners:?}");

        scene.api.patch(
            Kind::RAY_CLUSTER,
            "demo",
            &json!([{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 20}]),
        );
        ghosts.appear(21, &[&head]);
        assert_eq!(scene.sidecar(&head).listeners().len(), listeners.len());

        for number in 1..20 {
            let mut ghost =
                annotated(with_workers(cluster(), 0), "level", if number % 2 == 0 { "l7" } else { "mtls" });
            ghost["metadata"]["name"] = format!("ghost-{number}").into();
            keep_off_the_node(&mut ghost["spec"]["headGroupSpec"]);
            scene.api.create(Kind::RAY_CLUSTER, &ghost);
        }
        until("their rules", || scene.api.list(Kind::DESTINATION_RULE, "").len(), |count| *count == 40);
        ghosts.appear(40, &[&head, &bystander]);
        assert!(scene.sidecar(&head).admin("clusters").contains("ghost-19-mesh.ml"));
        assert_knows_no_mesh_service(scene, &bystander);

        istioctl_analyze_is_content(scene);
    });
}

fn keep_off_the_node(group: &mut Value) {
    group["template"]["spec"]["nodeSelector"] = json!({"no-such": "node"});
}

/// Pods that never run, but that istiod takes for endpoints.
struct Ghosts<'a> {
    scene: &'a Scene<'a>,
    next_address: u32,
    next_marker: u32,
}

impl Ghosts<'_> {
    /// Waits for this many Ray Pods, gives each an address, and waits until these sidecars have heard.
    fn appear(&mut self, count: usize, sidecars: &[&Value]) {
        let api = &self.scene.api;
        until("the Pods", || api.list(Kind::POD, "ray.io/cluster").len(), |now| *now == count);
        for pod in api.list(Kind::POD, "ray.io/cluster").iter().filter(|pod| pod["status"]["podIP"].is_null())
        {
            pretend_running(api, pod, &format!("10.245.0.{}", self.next_address));
            self.next_address += 1;
        }
        let endpoints = || {
            let slices = api.list(Kind::ENDPOINT_SLICE, "app.kubernetes.io/managed-by=raymesh");
            slices.iter().map(|slice| items(&slice["endpoints"]).len()).sum::<usize>()
        };
        until("their endpoints", endpoints, |now| *now == count);

        // istiod pushes in order, so a sidecar that knows a later Service knows all before it.
        let marker = format!("marker-{}", self.next_marker);
        self.next_marker += 1;
        api.create(
            Kind::SERVICE,
            &json!({"metadata": {"name": marker}, "spec": {"ports": [{"name": "http", "port": 80}]}}),
        );
        for pod in sidecars {
            until(
                "a push",
                || {
                    self.scene
                        .sidecar(pod)
                        .admin("config_dump?resource=dynamic_route_configs")
                        .contains(&marker)
                },
                |known| *known,
            );
        }
    }
}

fn assert_knows_no_mesh_service(scene: &Scene, pod: &Value) {
    let config = scene.sidecar(pod).admin("config_dump");
    assert!(config.contains("demo-head-svc.ml"), "it does not see the namespace at all");
    assert!(!config.contains("-mesh.ml"));
    let listeners = scene.sidecar(pod).listeners();
    assert!(
        !listeners.iter().any(|name| name.ends_with("_6380") || name.ends_with("_10002")),
        "{listeners:?}"
    );
}

fn istioctl_analyze_is_content(scene: &Scene) {
    let output = Istio::istioctl(&scene.node.plane)
        .args(["analyze", "--namespace=ml", "--output=json", "--timeout=3m"])
        .output()
        .unwrap();
    let messages: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert!(!items(&messages).is_empty(), "it notes every sniffed port, so it cannot have looked");
    // It says this of every EnvoyFilter, whatever is in it.
    let is_general_caution = |message: &Value| {
        text(&message["message"]).contains("EnvoyFilter exposes internal implementation details")
    };
    let complaints: Vec<_> = items(&messages)
        .iter()
        .filter(|message| message["level"] != "Info" && !is_general_caution(message))
        .collect();
    assert!(complaints.is_empty(), "{complaints:#?}");
}
