//! The matcher as the only way to a node: with many nodes, beside neighbours, and with Pod networks.

use rig::objects::{protocols, text};
use rig::{Kind, until};
use serde_json::json;

use crate::encryption::assert_all_mtls;
use crate::ghosts::{Ghosts, keep_off_the_node, with_ghosts};
use crate::scene::{Nodes, Scene, at_l7, cluster, ip, named, with_workers};

#[test]
fn the_matcher_alone_reaches_every_node() {
    Scene::run(|scene| {
        scene.in_turn(&[
            (
                "neighbours",
                &it_works_beside_a_cluster_at_l7_and_services_on_its_ports,
            ),
            (
                "Pod networks",
                &with_pod_networks_a_worker_joins_with_no_write_to_istio,
            ),
            ("500 nodes", &a_worker_joins_500_nodes_and_runs_a_task),
        ]);
    });
}

fn a_worker_joins_500_nodes_and_runs_a_task(scene: &Scene) {
    scene.install_raymesh(&[]);
    let head = scene.launch(&with_workers(cluster(), 0)).head;
    scene.await_push(&[&head]);
    let listeners = scene.sidecar(&head).listeners();

    let groups = with_ghosts(with_workers(cluster(), 0), 499)["spec"]["workerGroupSpecs"].take();
    scene.api.patch(
        Kind::RAY_CLUSTER,
        "demo",
        &json!({"spec": {"workerGroupSpecs": groups}}),
    );
    Ghosts::of(scene).appear(500, &[&head]);
    until(
        "every address",
        || scene.sidecar(&head).peer_addresses().len(),
        |count| *count == 500,
    );

    scene.scale("demo", 1);
    let worker = scene
        .node
        .ready_pods(&scene.api, "ray.io/group=cpu", 1)
        .remove(0);
    assert_eq!(scene.check(&head, &["work.tasks"]), ip(&worker));
    assert_eq!(scene.sidecar(&head).listeners().len(), listeners.len());
    assert_eq!(scene.sidecar(&head).rejected_listener_updates(), 0);
}

/// Each of the neighbours gives the nodes a listener that would take some of Ray's calls from the matcher.
fn it_works_beside_a_cluster_at_l7_and_services_on_its_ports(scene: &Scene) {
    let mut neighbour = named("other", at_l7(with_workers(cluster(), 0)));
    keep_off_the_node(&mut neighbour["spec"]["headGroupSpec"]);
    scene.api.create(Kind::RAY_CLUSTER, &neighbour);
    scene.await_reason("other", "HeadNotReady");
    let tracing = json!({"metadata": {"name": "tracing"}, "spec": {"ports": [{"name": "grpc", "port": 15092}]}});
    scene.api.within("default").create(Kind::SERVICE, &tracing);

    // With a cluster IP, the head Service gives the head's own address no listener either.
    let mut manifest = cluster();
    manifest["spec"]["headGroupSpec"]["serviceType"] = "NodePort".into();
    let nodes = scene.launch(&manifest);
    let Nodes { head, workers } = &nodes;
    scene.await_reason("demo", "InPlace");
    scene.await_condition("demo", "UnpinnedPortsCovered", "PeerChains");
    let listed = protocols(&scene.api.get(Kind::SERVICE, "demo-mesh"));
    assert!(
        listed
            .values()
            .all(|protocol| ["http", "grpc"].contains(&protocol.as_str())),
        "{listed:?}"
    );
    scene.await_reclaimed(&nodes, "15092");

    scene.check(head, &["work.tasks"]);
    scene.check(head, &["work.large_objects"]);
    let get = |from, url: String| scene.check(from, &["net.get", &url]);
    assert!(get(&workers[0], format!("http://{}:8265/api/version", ip(head))).starts_with("200 "));
    assert!(
        get(
            head,
            format!("http://{}:52365/api/local_raylet_healthz", ip(&workers[0]))
        )
        .starts_with("200 ")
    );

    let scraper = scene.client(&scene.api, "scraper", json!({}));
    assert!(get(&scraper, "http://cpu-0.demo-mesh:8080/metrics".to_owned()).starts_with("200 "));
    assert_all_mtls(scene, &nodes);
}

/// The worker has another identity than the head, which sidecars learn of without any edit to the EnvoyFilter.
fn with_pod_networks_a_worker_joins_with_no_write_to_istio(scene: &Scene) {
    scene.install_raymesh(&["podNetworks={10.244.0.0/16,fd00::/48}"]);
    scene.api.create(
        Kind::SERVICE_ACCOUNT,
        &json!({"metadata": {"name": "worker"}}),
    );
    let mut manifest = with_workers(cluster(), 0);
    manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["serviceAccountName"] =
        "worker".into();
    let head = scene.launch(&manifest).head;
    scene.await_reason("demo", "InPlace");
    let versions = || {
        let kinds = [
            Kind::ENVOY_FILTER,
            Kind::DESTINATION_RULE,
            Kind::VIRTUAL_SERVICE,
        ];
        let objects = kinds.into_iter().flat_map(|kind| scene.api.list(kind, ""));
        Vec::from_iter(
            objects.map(|object| text(&object["metadata"]["resourceVersion"]).to_owned()),
        )
    };
    let before = versions();

    scene.scale("demo", 1);
    let nodes = scene.nodes("demo", 1);
    assert_eq!(scene.check(&head, &["work.tasks"]), ip(&nodes.workers[0]));
    assert_eq!(
        scene.sidecar(&head).peer_addresses(),
        ["10.244.0.0/16", "fd00::/48"]
    );
    assert_eq!(versions(), before);
    assert_all_mtls(scene, &nodes);
}
