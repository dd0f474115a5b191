//! What people do with Ray, at both levels and on two versions. The newer one has token auth on.

use rig::{Kind, until};
use serde_json::Value;

use crate::encryption::{assert_all_mtls, assert_methods_are_named, assert_plaintext_is_refused};
use crate::scene::{
    NEWEST_RAY, Nodes, OLDER_RAY, Scene, at_l7, at_level, cluster, ip, on_ray, with_token,
};
use crate::token::{assert_token_is_enforced, authorization};

#[test]
fn everything_works_on_each_ray_at_each_level() {
    Scene::run(|scene| {
        scene.import_ray(OLDER_RAY);
        scene.in_turn(&[
            ("newest at mtls", &|scene| newest_ray(scene, "mtls")),
            ("newest at l7", &|scene| newest_ray(scene, "l7")),
            ("older at mtls", &|scene| {
                _ = everything(scene, OLDER_RAY, cluster());
            }),
            ("older at l7", &|scene| {
                assert_methods_are_named(scene, &everything(scene, OLDER_RAY, at_l7(cluster())).0);
            }),
        ]);
    });
}

fn newest_ray(scene: &Scene, level: &str) {
    let (nodes, client) = everything(scene, NEWEST_RAY, at_level(level, with_token(cluster())));
    let worker = ip(&nodes.workers[0]);
    if level == "l7" {
        assert_methods_are_named(scene, &nodes);
    } else {
        assert_metrics(|| scrape(scene, &nodes.head, worker));
    }
    assert_plaintext_is_refused(scene, &nodes);

    // A sidecar that is no node's routes this port by host name.
    assert!(scrape(scene, &client, worker).starts_with("503"));
    assert_metrics(|| scrape(scene, &client, "cpu-0.demo-mesh.ml.svc.cluster.local"));
    a_scraper_with_certificates_reaches_every_port(scene, &nodes, &format!("monitoring-{level}"));
}

/// Returns the nodes, and a client Pod in the mesh.
fn everything(scene: &Scene, version: &str, cluster: Value) -> (Nodes, Value) {
    let nodes = scene.launch(&on_ray(version, cluster));
    scene.await_reason("demo", "InPlace");
    scene.check(&nodes.head, &["work.everything"]);

    let client = scene.ray_client(&nodes.head);
    scene.check(&client, &["work.submit_job", "http://demo-head-svc:8265"]);
    scene.check(
        &client,
        &["work.through_ray_client", "ray://demo-head-svc:10001"],
    );
    if version == NEWEST_RAY {
        assert_token_is_enforced(scene, &client, &nodes.head, "demo-head-svc");
    }
    assert_all_mtls(scene, &nodes);
    assert_eq!(scene.sidecar(&client).passthrough_connections(), 0);
    (nodes, client)
}

fn scrape(scene: &Scene, from: &Value, host: &str) -> String {
    scene.check(
        from,
        &[
            "net.get",
            &format!("http://{host}:8080/metrics"),
            &authorization(scene, from),
        ],
    )
}

#[track_caller]
fn assert_metrics(scrape: impl FnMut() -> String) {
    until("metrics", scrape, |answer| {
        answer.starts_with("200") && answer.contains("# TYPE")
    });
}

/// The set-up of `docs/operations.md`, from another namespace.
fn a_scraper_with_certificates_reaches_every_port(scene: &Scene, nodes: &Nodes, namespace: &str) {
    let monitoring = scene.node.plane.mesh_namespace(namespace);
    monitoring.create(Kind::POD, &rig::objects::yaml(include_str!("scraper.yaml")));
    let scraper = scene
        .node
        .ready_pods(&monitoring, "app=scraper", 1)
        .remove(0);
    let token = authorization(scene, &nodes.head);
    for (pod, port) in [
        (&nodes.workers[0], 8080),
        (&nodes.head, 8080),
        (&nodes.head, 44217),
        (&nodes.head, 44227),
    ] {
        let url = format!("https://{}:{port}/metrics", ip(pod));
        assert_metrics(|| {
            scene.check(
                &scraper,
                &["net.get_with_certificate", "/etc/istio-certs", &url, &token],
            )
        });
    }
}
