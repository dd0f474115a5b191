//! What a running sidecar was admitted with stays: its connect retries, and its EnvoyFilter.

use rig::objects::name;
use rig::{Kind, until};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::parts::Checks;
use crate::scene::{Nodes, SHORT_DRAIN, Scene, Setup, annotated, cluster, ip, transport};
use crate::verify::await_verdict;

/// It lies in the ephemeral range, so no Service declares it.
const PORT: &str = "40000";
/// The last of a node's worker ports, which Ray has not handed out.
const CLOSED_WORKER_PORT: &str = "19999";

/// The mesh Service lists this port as HTTP.
const RECLAIMED_PORT: &str = "8000";

#[test]
fn running_pods_keep_their_retries_and_their_filter() {
    Scene::run_on(&Setup::with_istio(&[SHORT_DRAIN]), |scene| {
        let nodes = &scene.launch(&cluster());
        let (head, worker) = (&nodes.head, &nodes.workers[0]);
        let _mirror = scene.start_check(worker, &["net.serve_mirror", RECLAIMED_PORT]);
        Checks::together(|checks| {
            checks.run("a reclaimed port", || {
                scene.await_reclaimed(nodes, RECLAIMED_PORT);
                scene.check(head, &["net.mirror", ip(worker), RECLAIMED_PORT]);
            });
            checks.run("a closed worker port fails at once", || {
                let closed = format!("{}:{CLOSED_WORKER_PORT}", ip(worker));
                assert_eq!(
                    scene.check(head, &["net.grpc_status", &closed]),
                    "UNAVAILABLE"
                );
            });
            checks.run("crashes", || {
                assert_eq!(scene.check(head, &["work.crashes"]), ip(worker));
            });
            checks.run("retries", || {
                only_pods_admitted_with_retries_have_them(scene, nodes);
            });
            checks.run("every call was mTLS", || {
                assert_all_mtls(scene, &scene.nodes("demo", 2));
            });
            checks.run("EnvoyFilters off", || {
                turning_envoy_filters_off_changes_nothing(scene, nodes);
            });
        });
    });
}

fn only_pods_admitted_with_retries_have_them(scene: &Scene, nodes: &Nodes) {
    let (head, first) = (&nodes.head, &nodes.workers[0]);
    let (server, port) = scene.serve_banner(first, &["0"]);
    let to_first = scene.start_check(head, &["net.converse", ip(first), &port]);

    ask_for_retries(scene, "false");
    scene.scale("demo", 2);
    let nodes = scene.nodes("demo", 2);
    let second = nodes
        .workers
        .iter()
        .find(|pod| name(pod) != name(first))
        .unwrap();
    scene.await_drains(&nodes);
    let (second_server, port) = scene.serve_banner(second, &["0"]);
    let to_second = scene.start_check(head, &["net.converse", ip(second), &port]);

    // Neither edit reaches a running sidecar, so neither ends a connection.
    ask_for_retries(scene, "true");
    assert_eq!(connect_before_it_listens(scene, head, first), "greeted");
    assert_eq!(connect_before_it_listens(scene, head, second), "refused");
    let table = await_verdict(scene, 0, "Verified");
    for (pod, callers) in [(first, "callers wait for it"), (second, "callers are lost")] {
        let says_so = |row: &str| row.starts_with(name(pod)) && row.contains(callers);
        assert!(table.lines().any(says_so), "{table}");
    }
    scene.await_drains(&nodes);
    for background in [to_first, to_second, server, second_server] {
        background.stop();
    }
}

fn turning_envoy_filters_off_changes_nothing(scene: &Scene, nodes: &Nodes) {
    let (head, worker) = (&nodes.head, &nodes.workers[0]);
    let objects = || {
        [Kind::SERVICE, Kind::ENVOY_FILTER].map(|kind| {
            let object = scene.api.get(kind, "demo-mesh");
            json!({"uid": object["metadata"]["uid"], "spec": object["spec"]})
        })
    };
    let (server, port) = scene.serve_banner(worker, &["0"]);
    let traffic = [
        scene.start_check(head, &["net.converse", ip(worker), &port]),
        scene.start_check(head, &["net.keep_mirroring", ip(worker), RECLAIMED_PORT]),
        scene.start_check(head, &["work.steady_tasks"]),
    ];
    let before = objects();

    scene.install_raymesh(&["envoyFilters=false"]);
    assert_eq!(
        scene.await_reason("demo", "EnvoyFilterFrozen")["status"],
        "False"
    );
    scene.await_drains(nodes);
    assert_eq!(objects(), before);
    scene.check(head, &["work.tasks"]);
    assert_eq!(scene.greeting(head, worker, &port), "greeted");
    for background in traffic {
        background.stop();
    }
    server.stop();

    scene.scale("demo", 3);
    let workers = until(
        "a new Pod",
        || scene.api.list(Kind::POD, "ray.io/group=cpu"),
        |pods| pods.len() == 3,
    );
    for pod in &workers {
        assert_eq!(transport(pod), transport(head));
    }
    let counted = || scene.api.get(Kind::RAY_MESH, "demo")["status"]["nodes"]["total"].take();
    until("the controller to count it", counted, |total| *total == 4);
    assert_eq!(objects(), before);
}

fn ask_for_retries(scene: &Scene, value: &str) {
    scene.api.patch(
        Kind::RAY_CLUSTER,
        "demo",
        &annotated(json!({}), "retry-connect", value),
    );
}

pub fn connect_before_it_listens(scene: &Scene, from: &Value, to: &Value) -> String {
    let client = scene.start_check(from, &["net.connect_early", ip(to), PORT]);
    let (server, _) = scene.serve_banner(to, &[PORT]);
    let outcome = client.stop();
    server.stop();
    outcome
}
