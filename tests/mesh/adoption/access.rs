//! `raymesh.dev/access` on Pods that started without raymesh.

use rig::objects::name;
use rig::{Kind, Sandbox, eventually};
use serde_json::json;

use super::permissive;
use crate::scene::{Scene, annotated, cluster, ip};

const STRICT: &str =
    "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: default},
    spec: {mtls: {mode: STRICT}}}";

/// Neighbours in Ray's stock worker range. Istio's sidecar does not capture the second.
const GUARDED: &str = "15007";
const UNGUARDED: &str = "15008";

#[test]
fn strangers_are_refused_and_the_status_names_the_port_that_stays_open() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &permissive());
        let nodes = scene.launch(&annotated(cluster(), "access", "namespace"));
        let worker = &nodes.workers[0];
        let elsewhere = scene.node.plane.mesh_namespace("other");
        let [stranger, neighbour] =
            [&elsewhere, &scene.api].map(|api| scene.client(api, "client", json!({})));
        let dashboard = ["net.get", "http://demo-head-svc.ml:8265/api/version"];
        let gets_in = |caller| scene.check(caller, &dashboard).starts_with("200");

        scene.install_raymesh(&[]);
        scene.await_condition("demo", "Isolated", "AwaitsStrict");
        scene.await_push(&[&stranger, &neighbour]);
        assert!(gets_in(&stranger));

        scene.node.plane.apply("ml", STRICT);
        scene.await_condition("demo", "Isolated", "AdoptedPods");
        scene.await_drains(&nodes);
        assert_eq!([gets_in(&stranger), gets_in(&neighbour)], [false, true]);
        assert!(scene.sidecar(&nodes.head).policy_denials() > 0);
        assert_eq!(scene.check(&nodes.head, &["work.tasks"]), ip(worker));

        let server = scene.start_check(worker, &["net.serve_mirror", GUARDED, UNGUARDED]);
        let call = |caller, port| scene.try_check(caller, &["net.mirror", ip(worker), port]);
        eventually("a node to be let in", || call(&nodes.head, GUARDED));
        call(&stranger, GUARDED).unwrap_err();
        call(&stranger, UNGUARDED).unwrap();
        server.stop();

        for pod in nodes.all() {
            scene.api.delete(Kind::POD, name(pod));
        }
        scene.await_condition("demo", "Isolated", "Namespace");
    });
}
