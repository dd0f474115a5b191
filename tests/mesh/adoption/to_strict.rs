//! From PERMISSIVE to STRICT under load, with Istio's own time for a drain.

use rig::objects::{items, text};
use rig::{Kind, Sandbox, until};
use serde_json::{Value, json};

use super::NATIVE_SIDECARS;
use crate::control::uids;
use crate::scene::{RAY_WITH_TORCH, Scene, Setup, cluster, ip, on_ray, with_workers};
use crate::verify::{await_verdict, raymesh};

/// The policy of `docs/adoption.md`, which keeps one cluster PERMISSIVE while its long work ends.
const NOT_YET: &str =
    "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: demo-not-yet},
    spec: {selector: {matchLabels: {ray.io/cluster: demo}}, mtls: {mode: PERMISSIVE}}}";

#[test]
fn no_short_call_fails_and_long_ones_can_be_spared() {
    Sandbox::node_test(|sandbox| {
        let setup = Setup {
            mtls_mode: "PERMISSIVE",
            ..Setup::with_istio(&[NATIVE_SIDECARS])
        };
        let scene = Scene::start(sandbox, &setup);
        scene.import_ray(RAY_WITH_TORCH);
        let stock = on_ray(RAY_WITH_TORCH, cluster());
        let nodes = scene.launch(&with_workers(stock, 2));
        let (head, worker) = (&nodes.head, &nodes.workers[0]);
        let mut gloo = scene.start_check(head, &["train.steady_gloo"]);
        let [spared_call, long_call] =
            [(); 2].map(|()| scene.start_check(head, &["work.long_call"]));
        let mut calls = scene.start_check(head, &["work.steady_calls"]);
        await_verdict(&scene, 1, "opens new connections");

        scene.install_raymesh(&[]);
        scene.await_reason("demo", "InPlace");
        scene.await_drains(&nodes);
        println!("{}", await_verdict(&scene, 1, "still open in plaintext"));
        let (_server, port) = scene.serve_banner(worker, &["0"]);
        let mut over_mtls = scene.start_check(head, &["net.converse", ip(worker), &port]);

        scene.node.plane.apply("ml", NOT_YET);
        let strict = json!({"spec": {"mtls": {"mode": "STRICT"}}});
        let mesh = scene.api.within("istio-system");
        mesh.patch(Kind::PEER_AUTHENTICATION, "default", &strict);
        scene.await_drains(&nodes);
        for load in [&mut gloo, &mut calls, &mut over_mtls] {
            load.assert_running();
        }
        assert_eq!(spared_call.stop(), "returned");
        await_verdict(&scene, 1, "still open in plaintext");

        scene.api.delete(Kind::PEER_AUTHENTICATION, "demo-not-yet");
        scene.await_drains(&nodes);
        await_verdict(&scene, 0, "no plaintext connection to another node");
        let evidence = raymesh(&scene, &["verify", "demo", "--output=json"]).stdout;
        let evidence: Value = serde_json::from_str(&evidence).unwrap();
        assert_eq!(evidence["plaintextBetweenNodes"], json!([]));
        let outcomes = items(&evidence["connections"]).iter();
        assert!(outcomes.map(|it| text(&it["outcome"])).eq(["mtls"; 10]));

        println!("{} rounds of calls", calls.stop());
        assert_eq!(uids(scene.nodes("demo", 2).all()), uids(nodes.all()));
        assert_eq!([gloo.stop(), long_call.stop()], ["broke", "failed"]);
        until(
            "Istio to close mTLS too",
            || over_mtls.has_ended(),
            |&it| it,
        );
    });
}
