//! What Ray clusters cost the sidecars around them.

use rig::objects::{items, text};
use rig::{Istio, Kind, until};
use serde_json::{Value, json};

use crate::ghosts::{Ghosts, keep_off_the_node};
use crate::scene::{Scene, annotated, at_l7, cluster, with_workers};

pub fn other_sidecars_do_not_grow(scene: &Scene) {
    let bystander = scene.client(
        &scene.node.plane.mesh_namespace("other"),
        "bystander",
        json!({}),
    );
    let mut ghosts = Ghosts::of(scene);
    let mut real = at_l7(with_workers(cluster(), 1));
    keep_off_the_node(&mut real["spec"]["workerGroupSpecs"][0]);
    scene.api.create(Kind::RAY_CLUSTER, &real);
    let head = scene
        .node
        .ready_pods(&scene.api, "ray.io/node-type=head", 1)
        .remove(0);

    ghosts.appear(2, &[&head, &bystander]);
    assert_knows_no_mesh_service(scene, &bystander);
    let listeners = scene.sidecar(&head).listeners();
    assert!(
        listeners.contains(&"0.0.0.0_6380".to_owned()),
        "{listeners:?}"
    );

    scene.scale("demo", 20);
    ghosts.appear(21, &[&head]);
    assert_eq!(scene.sidecar(&head).listeners().len(), listeners.len());

    for number in 1..20 {
        let mut ghost = annotated(
            with_workers(cluster(), 0),
            "level",
            if number % 2 == 0 { "l7" } else { "mtls" },
        );
        ghost["metadata"]["name"] = format!("ghost-{number}").into();
        keep_off_the_node(&mut ghost["spec"]["headGroupSpec"]);
        scene.api.create(Kind::RAY_CLUSTER, &ghost);
    }
    until(
        "their rules",
        || scene.api.list(Kind::DESTINATION_RULE, "").len(),
        |count| *count == 40,
    );
    ghosts.appear(40, &[&head, &bystander]);
    assert!(
        scene
            .sidecar(&head)
            .admin("clusters")
            .contains("ghost-19-mesh.ml")
    );
    assert_knows_no_mesh_service(scene, &bystander);

    istioctl_analyze_is_content(scene);
}

fn assert_knows_no_mesh_service(scene: &Scene, pod: &Value) {
    let config = scene.sidecar(pod).admin("config_dump");
    assert!(
        config.contains("demo-head-svc.ml"),
        "it does not see the namespace at all"
    );
    assert!(!config.contains("-mesh.ml"));
    let listeners = scene.sidecar(pod).listeners();
    assert!(
        !listeners.iter().any(|name| name.ends_with("_6380")),
        "{listeners:?}"
    );
}

fn istioctl_analyze_is_content(scene: &Scene) {
    let output = Istio::istioctl(&scene.node.plane)
        .args(["analyze", "--namespace=ml", "--output=json", "--timeout=3m"])
        .output()
        .unwrap();
    let messages: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert!(
        !items(&messages).is_empty(),
        "it notes every sniffed port, so it cannot have looked"
    );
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
