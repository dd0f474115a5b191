//! How soon a cluster that STRICT has broken runs a task: adopted in place, and with its Pods restarted.

use std::time::Instant;

use rig::objects::name;
use rig::{Kind, Sandbox, until};
use serde_json::json;

use crate::figures::{Goal, Sample, goals, heading, in_turn, row};
use crate::scene::{Nodes, Scene, Setup, annotated, cluster, with_workers};

const ROUNDS: usize = 5;

pub fn run(sandbox: &Sandbox) {
    let istio = &["values.pilot.env.ENABLE_NATIVE_SIDECARS=true"];
    let scene = Scene::start(sandbox, &Setup::with_istio(istio));
    scene.install_raymesh(&["logLevel=info"]);
    let mut seconds = [Sample::default(), Sample::default()];
    for index in (0..ROUNDS).flat_map(|round| in_turn(2, round)) {
        let broken = start_broken(&scene);
        let started = Instant::now();
        let stop_declining = json!({"metadata": {"annotations": {"raymesh.dev/level": null}}});
        scene.api.patch(Kind::RAY_CLUSTER, "demo", &stop_declining);
        let head = if index == 0 {
            scene.await_reason("demo", "InPlace");
            broken.head
        } else {
            restart(&scene, &broken).head
        };
        scene.check(&head, &["work.tasks"]);
        seconds[index].add(started.elapsed().as_secs_f64());
        remove(&scene);
    }

    let [adopted, restarted] = &seconds;
    heading(&["", "Seconds until a task has run"]);
    row("adopted", &[adopted]);
    row("restarted", &[restarted]);
    goals(&[(
        "adopted, over restarted",
        adopted.over(restarted),
        Goal::AtMost(0.2),
    )]);
}

/// A stock cluster whose head has failed to reach its worker. At level `off` it is as without raymesh.
fn start_broken(scene: &Scene) -> Nodes {
    let head = scene
        .launch(&annotated(with_workers(cluster(), 0), "level", "off"))
        .head;
    scene.scale("demo", 1);
    let nodes = scene.nodes("demo", 1);
    let refused = || scene.sidecar(&head).passthrough_connections();
    until("a call in plaintext", refused, |count| *count > 0);
    nodes
}

fn restart(scene: &Scene, old: &Nodes) -> Nodes {
    for pod in old.all() {
        scene.api.delete(Kind::POD, name(pod));
    }
    let are_new = |nodes: &Nodes| {
        let mut pairs = nodes.all().zip(old.all());
        pairs.all(|(pod, earlier)| name(pod) != name(earlier))
    };
    until("new Pods", || scene.nodes("demo", 1), are_new)
}

fn remove(scene: &Scene) {
    let everything = ["delete", "rayclusters,pods", "--all", "--namespace=ml"];
    scene.node.plane.kubectl(&everything);
    let left = || scene.api.list(Kind::SERVICE, "").len();
    until("the Services to go", left, |count| *count == 0);
}
