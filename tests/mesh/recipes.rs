//! The commands of `docs/recipes.md`, in a mesh that allows no other egress.

use rig::objects::name;
use rig::{Step, Terminal, until};
use serde_json::{Value, json};

use crate::parts::Checks;
use crate::scene::{Nodes, RAY_WITH_LIBRARIES, SHORT_DRAIN, Scene, Setup, cluster, ip, on_ray};

const ALLOWED: [&str; 2] = ["packages.example.com", "bucket.store.example.com"];
const UNLISTED: &str = "other.example.com";

#[test]
fn each_works_as_written() {
    let istio = &[
        SHORT_DRAIN,
        "meshConfig.outboundTrafficPolicy.mode=REGISTRY_ONLY",
    ];
    Scene::run_on(&Setup::with_istio(istio), |scene| {
        scene.import_ray(RAY_WITH_LIBRARIES);
        let outside = scene.client(&scene.api.within("default"), "outside", json!({}));
        let _server = scene.start_check(&outside, &["net.serve_tls", "443"]);
        let mut manifest = on_ray(RAY_WITH_LIBRARIES, cluster());
        // This stands in for public DNS.
        manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["hostAliases"] =
            json!([{"ip": ip(&outside), "hostnames": [ALLOWED[0], ALLOWED[1], UNLISTED]}]);
        let nodes = &scene.launch(&manifest);
        Checks::together(|checks| {
            checks.run("a node's Pod", || {
                assert_eq!(scene.check(&nodes.head, &["work.hostnames"]), "cpu-0 head");
                let printed = follow(scene, "Find a node's Pod");
                assert!(printed.contains(name(&nodes.workers[0])), "{printed}");
            });
            checks.run("egress", || egress(scene, nodes));
            checks.run("TensorBoard", || tensorboard(scene, nodes));
        });
    });
}

/// Runs the commands under a heading, and returns what they printed.
fn follow(scene: &Scene, heading: &str) -> String {
    let terminal = Terminal::on(&scene.node.plane);
    let steps = Step::under_heading("docs/recipes.md", heading);
    steps.iter().map(|step| terminal.run(step)).collect()
}

fn egress(scene: &Scene, nodes: &Nodes) {
    let from_a_task = |host| scene.check(&nodes.head, &["work.download", host]);
    assert_eq!(ALLOWED.map(from_a_task), ["refused"; 2]);
    follow(scene, "Allow egress under `REGISTRY_ONLY`");
    scene.await_drains(nodes);
    assert_eq!(ALLOWED.map(from_a_task), ["204"; 2]);
    assert_eq!(from_a_task(UNLISTED), "refused");
    scene.await_reason("demo", "InPlace");
}

fn tensorboard(scene: &Scene, nodes: &Nodes) {
    let (head, worker) = (&nodes.head, &nodes.workers[0]);
    let notebooks = scene.node.plane.mesh_namespace("notebooks");
    let notebook = scene.client(&notebooks, "notebook", json!({}));
    let _board = scene.start_check(head, &["libraries.tensorboard"]);
    let get = |from: &Value, host: &str| {
        let url = format!("http://{host}:6006/data/environment");
        scene.check(from, &["net.get", &url])
    };
    until(
        "TensorBoard",
        || get(worker, ip(head)),
        |answer| answer.starts_with("200"),
    );
    assert_eq!(get(&notebook, ip(head)), "refused");
    let (_server, port) = scene.serve_banner(head, &["0"]);
    let talk = scene.start_check(worker, &["net.converse", ip(head), &port]);

    follow(scene, "Reach another port, such as TensorBoard's");
    scene.await_push(&[&notebook]);
    scene.await_drains(nodes);
    let answer = get(&notebook, "demo-tensorboard.ml");
    assert!(
        answer.starts_with("200") && answer.contains("data_location"),
        "{answer}"
    );
    talk.stop();
    scene.check(head, &["work.tasks"]);
}
