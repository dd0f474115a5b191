//! Connect retries, for a client that connects before its server listens.

use rig::objects::name;
use rig::{Kind, Sandbox};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::scene::{SHORT_DRAIN, Scene, Setup, annotated, cluster, ip};

/// It lies in the ephemeral range, so no Service declares it.
const PORT: &str = "40000";

#[test]
fn a_late_server_is_reached_on_the_pods_that_were_admitted_with_retries() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup { istio: &[SHORT_DRAIN], ..Setup::default() });
        scene.install_raymesh(&[]);
        let nodes = scene.launch(&annotated(annotated(cluster(), "level", "mtls"), "retry-connect", "true"));
        let (head, first) = (&nodes.head, &nodes.workers[0]);
        assert_eq!(scene.check(head, &["work.crashes"]), ip(first));
        let (server, port) = scene.serve_banner(first, &["0"]);
        let to_first = scene.start_check(head, &["net.converse", ip(first), &port]);

        ask_for_retries(&scene, "false");
        scene.scale("demo", 2);
        let nodes = scene.nodes("demo", 2);
        let second = nodes.workers.iter().find(|pod| name(pod) != name(first)).unwrap();
        scene.await_drains(&nodes);
        let (second_server, port) = scene.serve_banner(second, &["0"]);
        let to_second = scene.start_check(head, &["net.converse", ip(second), &port]);

        // Neither edit reaches a running sidecar, so neither ends a connection.
        ask_for_retries(&scene, "true");
        assert_eq!(connect_before_it_listens(&scene, head, first), "greeted");
        assert_eq!(connect_before_it_listens(&scene, head, second), "refused");
        scene.await_drains(&nodes);
        for background in [to_first, to_second, server, second_server] {
            background.stop();
        }
        assert_all_mtls(&scene, &nodes);
    });
}

fn ask_for_retries(scene: &Scene, value: &str) {
    scene.api.patch(Kind::RAY_CLUSTER, "demo", &annotated(json!({}), "retry-connect", value));
}

fn connect_before_it_listens(scene: &Scene, from: &Value, to: &Value) -> String {
    let client = scene.start_check(from, &["net.connect_early", ip(to), PORT]);
    let (server, _) = scene.serve_banner(to, &[PORT]);
    let outcome = client.stop();
    server.stop();
    outcome
}
