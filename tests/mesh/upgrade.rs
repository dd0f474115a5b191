//! The first release is upgraded to this build under a running cluster.

use rig::{Chart, Kind, Sandbox, tools, until};
use serde_json::Value;

use crate::encryption::assert_all_mtls;
use crate::scene::{SHORT_DRAIN, Scene, Setup, annotated, cluster, ip, large};

const RELEASED: &str = "raymesh-3883d2d";

/// A new cluster with this spec would get the matcher alone, which is the furthest from what it has.
#[test]
fn a_running_cluster_keeps_its_connections() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup { istio: &[SHORT_DRAIN], ..Setup::default() });
        Chart::import_binary(&scene.node, "released", &tools::program(RELEASED, "raymesh"));
        Chart::install_from(
            &scene.node,
            &tools::file(RELEASED, "source/deploy"),
            &["replicas=1", "image.tag=released"],
        );
        scene.await_webhooks();
        let nodes = scene.launch(&annotated(large(cluster()), "level", "mtls"));
        let (head, worker) = (&nodes.head, &nodes.workers[0]);
        scene.await_reason("demo", "InPlace");
        scene.await_drains(&nodes);
        let (server, port) = scene.serve_banner(worker, &["0"]);
        let talk = scene.start_check(head, &["net.converse", ip(worker), &port]);
        let tasks = scene.start_check(head, &["work.steady_tasks"]);

        scene.install_raymesh(&["podNetworks={10.244.0.0/16}"]);
        let deployed = Chart::replicas(&scene.node, 1).remove(0);
        assert_ne!(deployed["spec"]["containers"][0]["image"], "raymesh:released");
        scene.scale("demo", 2);
        let three = scene.nodes("demo", 2);
        until("a chain for the new node", || scene.sidecar(head).peer_addresses().len(), |count| *count == 3);
        scene.await_drains(&three);
        scene.check(head, &["work.tasks"]);
        talk.stop();
        tasks.stop();
        server.stop();
        assert_eq!(scene.sidecar(head).outbound_listener()["filter_chain_matcher"], Value::Null);
        assert_eq!(scene.api.get(Kind::RAY_MESH, "demo")["status"]["findings"], Value::Null);
        assert_all_mtls(&scene, &three);
    });
}
