//! Real libraries across two Pods, and the one setting that XGBoost needs.

use rig::objects::{items, name, text};
use rig::{Kind, until};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::parts::Checks;
use crate::scene::{
    Nodes, RAY_WITH_LIBRARIES, Scene, annotated, cluster, ip, named, on_ray, with_workers,
};
use crate::verify::raymesh;

const SIDECARS_ADDRESS: &str = "127.0.0.6";

fn two_workers() -> Value {
    on_ray(RAY_WITH_LIBRARIES, with_workers(cluster(), 2))
}

fn keeping(nodes: &str) -> Value {
    annotated(two_workers(), "keep-source-address", nodes)
}

#[test]
fn all_but_xgboost_run_unannotated() {
    Scene::run(|scene| {
        scene.import_ray(RAY_WITH_LIBRARIES);
        let nodes = &scene.launch(&two_workers());
        scene.await_reason("demo", "InPlace");
        Checks::together(|checks| {
            for program in [
                "boost.train_lightgbm",
                "libraries.rllib",
                "libraries.scikit_learn",
                "libraries.collective",
                "libraries.torch_rpc",
                "libraries.torchrun",
                "libraries.arrow_flight",
            ] {
                checks.run(program, || _ = scene.check(&nodes.head, &[program]));
            }
            checks.run("every call was mTLS", || assert_all_mtls(scene, nodes));
            checks.run("XGBoost fails as the manual says", || {
                assert_fails(scene, nodes, "boost.train_xgboost", "XGCommunicatorInit");
                assert_tracker_fails_on_a_worker(scene, nodes);
                assert_eq!(seeing_their_callers(scene), [""; 0]);
                let warnings = scene.warnings(&named("xgboost", two_workers()));
                assert!(warnings.contains("RM099"), "{warnings}");
            });
        });
    });
}

#[test]
fn xgboost_trains_where_the_source_address_is_kept() {
    Scene::run(|scene| {
        scene.import_ray(RAY_WITH_LIBRARIES);
        scene.in_turn(&[
            ("head", &on_the_head),
            ("all", &on_every_node),
            ("Pod Security", &pod_security_is_foreseen),
        ]);
    });
}

/// The annotation comes to a running cluster, whose status then names the head that lacks it.
fn on_the_head(scene: &Scene) {
    let old = scene.launch(&two_workers());
    let asking = annotated(json!({}), "keep-source-address", "head");
    scene.api.patch(Kind::RAY_CLUSTER, "demo", &asking);
    let findings = || scene.api.get(Kind::RAY_MESH, "demo")["status"]["findings"].to_string();
    until("RM098", findings, |now| {
        now.contains("RM098") && now.contains(name(&old.head))
    });

    let pods = "--selector=ray.io/cluster=demo";
    scene
        .node
        .plane
        .kubectl(&["delete", "pods", "--namespace=ml", pods]);
    let nodes = scene.nodes("demo", 2);
    until("no finding", findings, |now| now == "null");
    assert_eq!(seeing_their_callers(scene), [name(&nodes.head)]);
    scene.check(&nodes.head, &["boost.train_xgboost"]);
    scene.check(&nodes.head, &["boost.train_lightgbm"]);
    assert_tracker_fails_on_a_worker(scene, &nodes);
}

fn on_every_node(scene: &Scene) {
    let nodes = scene.launch(&annotated(keeping("all"), "access", "namespace"));
    scene.await_condition("demo", "Isolated", "Namespace");
    assert_eq!(seeing_their_callers(scene).len(), 3);
    for program in [
        "boost.train_xgboost",
        "boost.track_on_a_worker",
        "programs.a_client_waits_for_a_port",
        "programs.a_dead_owner_is_reported",
    ] {
        println!("{program}: {}", scene.check(&nodes.head, &[program]));
    }
    let dashboard = ["net.get", "http://demo-head-svc.ml:8265/api/version"];
    let stranger = scene.client(
        &scene.node.plane.mesh_namespace("other"),
        "stranger",
        json!({}),
    );
    scene.await_push(&[&stranger]);
    let denials = || scene.sidecar(&nodes.head).policy_denials();
    let before = denials();
    let answer = scene.check(&stranger, &dashboard);
    assert!(!answer.starts_with("200") && denials() > before, "{answer}");
    assert!(
        scene
            .check(&nodes.workers[0], &dashboard)
            .starts_with("200")
    );
    assert_all_mtls(scene, &nodes);
    assert_fails(scene, &nodes, "boost.train_lightgbm", "Binding port");
}

/// The API server is the judge of what Pod Security refuses.
fn pod_security_is_foreseen(scene: &Scene) {
    assert_eq!(scene.warnings(&keeping("head")), "");
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    scene.api.patch(
        Kind::NAMESPACE,
        "ml",
        &json!({"metadata": {"labels": labels}}),
    );
    until(
        "the warning",
        || scene.warnings(&keeping("head")),
        |now| now.contains("RM098") && now.contains("Pod Security `baseline`"),
    );
    for (mode, is_refused) in [("TPROXY", true), ("REDIRECT", false)] {
        let pod = json!({
            "metadata": {"name": "probe", "annotations": {"sidecar.istio.io/interceptionMode": mode}},
            "spec": {"containers": [{"name": "probe", "image": "none"}]},
        });
        // Without Istio's CNI plugin, `istio-init` is refused in either mode.
        let refusal = scene
            .api
            .call("POST", Kind::POD, "?dryRun=All", &pod)
            .unwrap_err();
        assert_eq!(refusal.contains("istio-proxy"), is_refused, "{refusal}");
    }
}

/// The Pods on which `verify` finds that a server sees its caller's address.
fn seeing_their_callers(scene: &Scene) -> Vec<String> {
    let ran = raymesh(scene, &["verify", "demo", "--output=json"]);
    assert_eq!(ran.status, 0, "{}{}", ran.stdout, ran.stderr);
    let evidence: Value = serde_json::from_str(&ran.stdout).unwrap();
    let servers = items(&evidence["servers"]);
    assert_eq!(servers.len(), 3, "{evidence}");
    let mut pods = Vec::new();
    for server in servers {
        assert!(
            server["lateServer"] == "held" && server["isHeardFirst"] == true,
            "{server}"
        );
        if server["keepsSourceAddress"] == true {
            let caller = scene.api.get(Kind::POD, text(&server["from"]));
            assert_eq!(server["sourceAddress"], ip(&caller));
            pods.push(text(&server["pod"]).to_owned());
        } else {
            assert_eq!(server["sourceAddress"], SIDECARS_ADDRESS);
        }
    }
    pods
}

fn assert_tracker_fails_on_a_worker(scene: &Scene, nodes: &Nodes) {
    let error = format!("Failed to connect to {SIDECARS_ADDRESS}");
    assert_fails(scene, nodes, "boost.track_on_a_worker", &error);
}

#[track_caller]
fn assert_fails(scene: &Scene, nodes: &Nodes, program: &str, error: &str) {
    let output = scene.try_check(&nodes.head, &[program]).unwrap_err();
    assert!(output.contains(error), "{output}");
}
