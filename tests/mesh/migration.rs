//! A Namespace leaves sidecar mode under a running cluster, as in the first step of a migration.
//!
//! Istio reads these labels only when a Pod is created. Running Pods keep their sidecars, and so they
//! still need all that raymesh made for them.

use std::collections::BTreeMap;

use rig::objects::{condition, items, name, text};
use rig::{Kind, eventually};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::scene::{
    Background, Nodes, SHORT_DRAIN, Scene, Setup, annotated, at_level, cluster, ip,
};

/// A port that the cluster declares, so that its mesh Service lists it.
const PINNED_PORT: &str = "7000";

const INJECTION: &str = "istio-injection";
const DATA_PLANE: &str = "istio.io/dataplane-mode";

#[test]
fn relabelling_the_namespace_harms_nothing() {
    Scene::run_on(&Setup::with_istio(&[SHORT_DRAIN]), |scene| {
        scene.in_turn(&[
            ("mtls", &|scene| relabelling_harms_nothing(scene, "mtls")),
            ("l7", &|scene| relabelling_harms_nothing(scene, "l7")),
        ]);
    });
}

fn relabelling_harms_nothing(scene: &Scene, level: &str) {
    let nodes = scene.launch(&annotated(
        at_level(level, cluster()),
        "protocols",
        &format!("{PINNED_PORT}=tcp"),
    ));
    scene.await_reason("demo", "InPlace");
    scene.await_condition("demo", "UnpinnedPortsCovered", "PeerChains");
    scene.await_drains(&nodes);

    let objects = mesh_objects(scene);
    let mut traffic = Traffic::start(scene, &nodes);
    // The second step changes no condition, so nothing shows when raymesh has acted on it.
    // The fourth reaches the same labels in one edit, with a change of status to wait for.
    let steps = [
        (json!({INJECTION: null}), "NextPodLacksSidecar"),
        (json!({DATA_PLANE: "ambient"}), "NextPodLacksSidecar"),
        (json!({INJECTION: "enabled", DATA_PLANE: null}), "InPlace"),
        (
            json!({INJECTION: null, DATA_PLANE: "ambient"}),
            "NextPodLacksSidecar",
        ),
        (json!({INJECTION: "enabled", DATA_PLANE: null}), "InPlace"),
    ];
    for (labels, reason) in steps {
        println!("Labelling the Namespace with {labels}");
        scene.api.patch(
            Kind::NAMESPACE,
            "ml",
            &json!({"metadata": {"labels": labels}}),
        );
        eventually(reason, || {
            traffic.assert_running();
            let ready = condition(&scene.api.get(Kind::RAY_MESH, "demo"), "Ready").clone();
            if ready["reason"] == reason {
                Ok(())
            } else {
                Err(ready.to_string())
            }
        });
        scene.await_drains(&nodes);

        traffic.assert_running();
        assert_eq!(
            scene.greeting(&nodes.head, &nodes.workers[0], &traffic.random_port),
            "greeted"
        );
        assert_eq!(mesh_objects(scene), objects);
        assert_status(&scene.api.get(Kind::RAY_MESH, "demo"), level, reason);
    }
    traffic.stop();
    assert_all_mtls(scene, &nodes);
}

/// Tasks that are never retried, and two held connections from the head to the worker.
struct Traffic {
    clients: Vec<Background>,
    server: Background,
    random_port: String,
}

impl Traffic {
    fn start(scene: &Scene, nodes: &Nodes) -> Self {
        let worker = &nodes.workers[0];
        let (server, random_port) = scene.serve_banner(worker, &["0", PINNED_PORT]);
        let clients = vec![
            scene.start_check(&nodes.head, &["work.steady_tasks"]),
            scene.start_check(&nodes.head, &["net.converse", ip(worker), PINNED_PORT]),
            scene.start_check(&nodes.head, &["net.converse", ip(worker), &random_port]),
        ];
        Self {
            clients,
            server,
            random_port,
        }
    }

    fn assert_running(&mut self) {
        for client in &mut self.clients {
            client.assert_running();
        }
    }

    fn stop(self) {
        for client in self.clients {
            client.stop();
        }
        self.server.stop();
    }
}

/// Returns the uid, generation and spec of each Istio object and Service in the namespace, by kind and name.
fn mesh_objects(scene: &Scene) -> BTreeMap<String, Value> {
    let mut objects = BTreeMap::new();
    for (kind_name, kind) in [
        ("DestinationRule", Kind::DESTINATION_RULE),
        ("VirtualService", Kind::VIRTUAL_SERVICE),
        ("EnvoyFilter", Kind::ENVOY_FILTER),
        ("Service", Kind::SERVICE),
    ] {
        let listed = scene.api.list(kind, "");
        assert!(!listed.is_empty(), "there is no {kind_name}");
        for object in &listed {
            let metadata = &object["metadata"];
            let state = json!({"uid": metadata["uid"], "generation": metadata["generation"], "spec": object["spec"]});
            objects.insert(format!("{kind_name} {}", name(object)), state);
        }
    }
    objects
}

/// Asserts that the status tells both what the running Pods have and what the next Pod would lack.
fn assert_status(mesh: &Value, level: &str, reason: &str) {
    assert_eq!(mesh["status"]["level"], level, "{mesh}");
    let covered = condition(mesh, "UnpinnedPortsCovered");
    assert_eq!(
        [&covered["status"], &covered["reason"]],
        ["True", "PeerChains"],
        "{mesh}"
    );

    let ready = condition(mesh, "Ready");
    let finding = items(&mesh["status"]["findings"])
        .iter()
        .find(|finding| finding["code"] == "RM075");
    assert_eq!(ready["reason"], reason, "{mesh}");
    if reason == "InPlace" {
        assert_eq!(ready["status"], "True", "{mesh}");
        assert_eq!(finding, None);
    } else {
        assert_eq!(ready["status"], "False", "{mesh}");
        assert!(
            finding.is_some_and(|finding| text(&finding["message"]).contains("sidecar")),
            "{mesh}"
        );
    }
}
