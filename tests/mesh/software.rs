//! Software that takes a node's address for an IP, at the level that breaks it.

use serde_json::{Value, json};

use crate::scene::{Scene, at_l7, cluster, ip, with_containers};

fn naming_vllm(cluster: Value) -> Value {
    let variable =
        json!({"name": "VLLM_HOST_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
    with_containers(cluster, |ray| ray["env"] = json!([variable]))
}

/// `defaults` shows that the same bundle is scheduled at `mtls`.
pub fn a_hint_warns_and_chooses_nothing(scene: &Scene) {
    let warnings = scene.warnings(&at_l7(naming_vllm(cluster())));
    assert!(
        warnings.contains("RM024") && warnings.contains("node:<Pod IP>"),
        "{warnings}"
    );

    scene.install_raymesh(&["preferL7=true"]);
    let nodes = scene.launch(&naming_vllm(cluster()));
    let name = "cpu-0.demo-mesh.ml.svc.cluster.local";
    assert_eq!(
        scene.check(&nodes.head, &["work.place_on", name, "90"]),
        "scheduled"
    );
    assert_eq!(
        scene.check(&nodes.head, &["work.place_on", ip(&nodes.workers[0]), "15"]),
        "pending"
    );
}
