//! Peer chains, on plain sockets, while nodes and their addresses come and go.

use rig::objects::{hostname, name};
use rig::{Chart, Kind, pretend_running_on, until};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::ghosts::keep_off_the_node;
use crate::scene::{Nodes, SHORT_DRAIN, Scene, Setup, at_level, cluster, ip, named, with_workers};

#[test]
fn nodes_and_addresses_come_and_go() {
    Scene::run_on(&Setup::with_istio(&[SHORT_DRAIN]), |scene| {
        scene.in_turn(&[
            ("any port at mtls", &|scene| {
                any_port_is_reached_and_stays_so(scene, "mtls", "50051");
            }),
            ("any port at l7", &|scene| {
                any_port_is_reached_and_stays_so(scene, "l7", "50052");
            }),
            ("an address at mtls", &|scene| {
                an_address_changes_hands(scene, "mtls");
            }),
            ("an address at l7", &|scene| {
                an_address_changes_hands(scene, "l7");
            }),
        ]);
    });
}

fn any_port_is_reached_and_stays_so(scene: &Scene, level: &str, taken_port: &str) {
    let nodes = scene.launch(&at_level(level, cluster()));
    let worker = &nodes.workers[0];
    // The kernel may pick the last two as well: the head's metrics port, and another Service's.
    let (server, random_port) = scene.serve_banner(worker, &["0", "44217", taken_port]);
    assert_eq!(scene.greeting(&nodes.head, worker, &random_port), "greeted");
    assert_eq!(scene.greeting(&nodes.head, worker, "44217"), "greeted");

    let stranger = scene.client(
        &scene.api,
        "stranger",
        json!({"labels": {"sidecar.istio.io/inject": "false"}}),
    );
    let url = format!("http://{}:{random_port}/", ip(worker));
    assert_eq!(scene.check(&stranger, &["net.get", &url]), "refused");

    let talk = scene.start_check(&nodes.head, &["net.converse", ip(worker), &random_port]);
    a_third_node_joins_and_leaves(scene, &nodes);
    restart_raymesh(scene);
    a_third_node_joins_and_leaves(scene, &nodes);
    a_service_takes_the_port(scene, &nodes, taken_port);
    scene.await_drains(&nodes);
    talk.stop();
    server.stop();
    assert_all_mtls(scene, &nodes);
}

#[track_caller]
fn await_chains<'a>(scene: &Scene, on: &Value, addresses: impl IntoIterator<Item = &'a str>) {
    let mut wanted = Vec::from_iter(addresses);
    wanted.sort_unstable();
    until(
        "the chains",
        || scene.sidecar(on).peer_addresses(),
        |now| *now == wanted,
    );
    assert_eq!(scene.sidecar(on).rejected_listener_updates(), 0);
}

fn a_third_node_joins_and_leaves(scene: &Scene, nodes: &Nodes) {
    scene.scale("demo", 2);
    let three = scene.nodes("demo", 2);
    await_chains(scene, &nodes.head, three.all().map(ip));
    let third = three
        .workers
        .iter()
        .find(|pod| hostname(pod) == "cpu-1")
        .unwrap();
    let one_less = json!([
        {"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 1},
        {"op": "add", "path": "/spec/workerGroupSpecs/0/scaleStrategy", "value": {"workersToDelete": [name(third)]}},
    ]);
    scene.api.patch(Kind::RAY_CLUSTER, "demo", &one_less);
    await_chains(scene, &nodes.head, nodes.all().map(ip));
}

fn restart_raymesh(scene: &Scene) {
    Chart::scale(&scene.node, 0);
    Chart::scale(&scene.node, 1);
    scene.await_webhooks();
}

/// Every sidecar gets a listener for it, which comes before the chains. It waits for the client to speak, even
/// once it is reclaimed.
fn a_service_takes_the_port(scene: &Scene, nodes: &Nodes, port: &str) {
    let ports = [json!({"name": "grpc", "port": port.parse::<u16>().unwrap()})];
    let service = json!({"metadata": {"generateName": "unrelated-"}, "spec": {"ports": ports}});
    scene.api.within("default").create(Kind::SERVICE, &service);
    scene.await_reclaimed(nodes, port);
    assert_eq!(
        scene.check(&nodes.head, &["net.echo", ip(&nodes.workers[0]), port]),
        "echoed"
    );
}

fn an_address_changes_hands(scene: &Scene, level: &str) {
    let sized = |name, workers| named(name, at_level(level, with_workers(cluster(), workers)));
    let first = scene.launch(&sized("demo", 1));
    let other = scene.launch(&sized("other", 0)).head;
    let address = ip(&first.workers[0]);
    let take_over = |from: &str, to: &str| {
        scene.scale(from, 0);
        let loser = scene.nodes(from, 0).head;
        await_chains(scene, &loser, [ip(&loser)]);
        scene.node.hand_out_next(address);
        scene.scale(to, 1);
        let Nodes { head, workers } = scene.nodes(to, 1);
        assert_eq!(ip(&workers[0]), address);
        for pod in [&head, &workers[0]] {
            await_chains(scene, pod, [ip(&head), address]);
        }
        let (server, port) = scene.serve_banner(&workers[0], &["0"]);
        assert_eq!(scene.greeting(&head, &workers[0], &port), "greeted");
        server.stop();
    };
    take_over("demo", "demo");
    take_over("demo", "other");

    // A lost node's Pods keep their addresses in the API, while the network hands them out again.
    let mut lost = sized("", 2)["spec"]["workerGroupSpecs"][0].take();
    lost["groupName"] = "lost".into();
    keep_off_the_node(&mut lost);
    for cluster in ["demo", "other"] {
        let patch = json!([{"op": "add", "path": "/spec/workerGroupSpecs/-", "value": lost}]);
        scene.api.patch(Kind::RAY_CLUSTER, cluster, &patch);
    }
    let ghosts = until(
        "the Pods",
        || scene.api.list(Kind::POD, "ray.io/group=lost"),
        |pods| pods.len() == 4,
    );
    for ghost in &ghosts {
        pretend_running_on(&scene.api, ghost, &[address, "fd00::7"]);
    }
    for head in [&first.head, &other] {
        await_chains(scene, head, [ip(head), address, "fd00::7"]);
    }
    a_second_chain_would_be_rejected(scene, &other);
}

/// The control for every count of rejections above.
fn a_second_chain_would_be_rejected(scene: &Scene, head: &Value) {
    let mut copy = scene.api.get(Kind::ENVOY_FILTER, "other-mesh");
    copy["metadata"] = json!({"name": "copy"});
    scene.api.create(Kind::ENVOY_FILTER, &copy);
    until(
        "a rejection",
        || scene.sidecar(head).rejected_listener_updates(),
        |count| *count > 0,
    );
}
