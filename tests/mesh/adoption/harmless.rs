//! Clusters that work without raymesh go on working with it.
//!
//! Each starts at level `off`, at which its Pods and Services are as they would be without raymesh.

use rig::objects::{condition, label, name, text};
use rig::{Kind, Pki, Sandbox, until};
use serde_json::{Value, json};

use super::permissive;
use crate::control::uids;
use crate::scene::{
    Background, Nodes, Scene, Setup, annotated, cluster, ip, users_chain, with_containers,
    with_workers,
};
use crate::verify::await_verdict;

/// In Ray's stock worker range, and taken by another Service's HTTP listener.
const COLLIDING: &str = "12345";

/// Istio's ports in that range which a sidecar leaves free, so that Ray may give them to a task.
const UNBOUND_OF_ISTIO: [&str; 3] = ["15002", "15008", "15053"];

#[test]
fn nothing_that_works_is_broken() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &permissive());
        scene.install_raymesh(&[]);
        scene.in_turn(&[
            ("hindrances, l7 and access", &hindrances),
            ("no sidecar", &a_node_without_a_sidecar),
            ("Ray's TLS", &|scene| rays_own_tls(sandbox, scene)),
            ("by hand", &set_up_by_hand),
            ("the last Pod", &accounts_collisions_and_the_last_pod),
        ]);
    });
}

/// Ray's calls, and one connection from the head to a worker, neither of which outlives a fault.
struct Load {
    calls: Background,
    connection: Background,
    server: Background,
}

impl Load {
    fn start(scene: &Scene, nodes: &Nodes) -> Self {
        let worker = &nodes.workers[0];
        // Under PERMISSIVE a sidecar waits for the first bytes of plaintext, so the client has to speak first.
        let server = scene.start_check(worker, &["net.serve_mirror", "7100"]);
        let connection = ["net.keep_mirroring", ip(worker), "7100"];
        Self {
            calls: scene.start_check(&nodes.head, &["work.steady_calls"]),
            connection: scene.start_check(&nodes.head, &connection),
            server,
        }
    }

    fn stop(self) {
        self.calls.stop();
        self.connection.stop();
        self.server.stop();
    }
}

fn launch_declined(scene: &Scene, cluster: Value) -> Nodes {
    scene.launch(&annotated(cluster, "level", "off"))
}

fn annotate(scene: &Scene, annotations: &Value) {
    let patch = json!({"metadata": {"annotations": annotations}});
    scene.api.patch(Kind::RAY_CLUSTER, "demo", &patch);
}

fn stop_declining(scene: &Scene) {
    annotate(scene, &json!({"raymesh.dev/level": null}));
}

fn adopt(scene: &Scene, nodes: &Nodes) {
    stop_declining(scene);
    scene.await_condition("demo", "Adopted", "InPlace");
    scene.await_drains(nodes);
}

#[track_caller]
fn await_ready_message(scene: &Scene, words: &str) {
    let ready = || condition(&scene.api.get(Kind::RAY_MESH, "demo"), "Ready").clone();
    until(words, ready, |ready| {
        text(&ready["message"]).contains(words)
    });
}

fn assert_nothing_is_made(scene: &Scene) {
    for kind in [Kind::SERVICE, Kind::ENVOY_FILTER, Kind::DESTINATION_RULE] {
        assert_eq!(scene.api.get(kind, "demo-mesh"), Value::Null);
    }
}

fn hindrances(scene: &Scene) {
    let (plane, api) = (&scene.node.plane, &scene.api);
    let istio = |group, kind, spec| {
        plane.apply("ml", &format!("{{apiVersion: {group}.istio.io/v1, kind: {kind}, metadata: {{name: mine}}, spec: {spec}}}"));
    };
    istio("security", "PeerAuthentication", "{mtls: {mode: DISABLE}}");
    let nodes = launch_declined(scene, cluster());
    let load = Load::start(scene, &nodes);
    stop_declining(scene);
    await_ready_message(scene, "PeerAuthentication ml/mine turns mTLS off");
    assert_nothing_is_made(scene);
    scene.await_drains(&nodes);
    load.stop();

    // The user's own changes drain connections, so the next load starts after them.
    api.create(Kind::ENVOY_FILTER, &users_chain(7777));
    istio(
        "networking",
        "DestinationRule",
        "{host: demo-mesh, trafficPolicy: {tls: {mode: DISABLE}}}",
    );
    await_ready_message(scene, "EnvoyFilter ml/users-chain");
    api.delete(Kind::PEER_AUTHENTICATION, "mine");
    scene.await_drains(&nodes);
    let load = Load::start(scene, &nodes);
    api.delete(Kind::ENVOY_FILTER, "users-chain");
    await_ready_message(scene, "DestinationRule ml/mine");
    assert_nothing_is_made(scene);

    let mutual = "{host: demo-mesh, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}";
    istio("networking", "DestinationRule", mutual);
    scene.await_condition("demo", "Adopted", "InPlace");
    annotate(
        scene,
        &json!({"raymesh.dev/level": "l7", "raymesh.dev/access": "namespace"}),
    );
    scene.await_condition("demo", "Isolated", "AwaitsStrict");
    annotate(
        scene,
        &json!({"raymesh.dev/level": "off", "raymesh.dev/access": null}),
    );
    scene.scale("demo", 2);
    let grown = scene.nodes("demo", 2);
    scene.await_drains(&grown);
    assert!(
        grown
            .all()
            .any(|pod| label(pod, "raymesh.dev/level") == "mtls")
    );
    assert_each_greets_each_over_mtls(scene, &grown);
    load.stop();
}

fn assert_each_greets_each_over_mtls(scene: &Scene, nodes: &Nodes) {
    for server in nodes.all() {
        let (_server, port) = scene.serve_banner(server, &["0"]);
        for client in nodes.all().filter(|&client| client != server) {
            assert_eq!(scene.greeting(client, server, &port), "greeted");
            assert!(!has_called_in_plaintext(scene, client, server, &port));
        }
    }
}

fn has_called_in_plaintext(scene: &Scene, client: &Value, server: &Value, port: &str) -> bool {
    let host = format!("PassthroughCluster::{}:{port}::", ip(server));
    scene.sidecar(client).admin("clusters").contains(&host)
}

fn a_node_without_a_sidecar(scene: &Scene) {
    let mut mixed = cluster();
    let mut outside = mixed["spec"]["workerGroupSpecs"][0].clone();
    outside["groupName"] = "outside".into();
    outside["template"]["metadata"] = json!({"labels": {"sidecar.istio.io/inject": "false"}});
    mixed["spec"]["workerGroupSpecs"]
        .as_array_mut()
        .unwrap()
        .push(outside);
    scene
        .api
        .create(Kind::RAY_CLUSTER, &annotated(mixed, "level", "off"));
    let mut nodes = scene.nodes("demo", 2);
    nodes
        .workers
        .sort_by_key(|pod| label(pod, "ray.io/group") != "outside");
    let load = Load::start(scene, &nodes);
    let outside = nodes.workers.remove(0);
    adopt(scene, &nodes);

    let tasks = scene.start_check(&nodes.head, &["work.steady_tasks"]);
    assert_each_greets_each_over_mtls(scene, &nodes);
    scene.check(&nodes.head, &["net.mirror", ip(&outside), "7100"]);
    assert_eq!(tasks.stop(), "2");
    load.stop();
}

fn rays_own_tls(sandbox: &Sandbox, scene: &Scene) {
    let addresses = Vec::from_iter((0..=255).map(|host| format!("10.244.0.{host}")));
    let mut names = vec![
        "localhost",
        "127.0.0.1",
        "demo-head-svc.ml.svc.cluster.local",
    ];
    names.extend(addresses.iter().map(String::as_str));
    let pki = Pki::new(sandbox.inner("ray-tls").folder(), &names);
    let files = [
        ("CA_CERT", &pki.ca),
        ("SERVER_CERT", &pki.cert),
        ("SERVER_KEY", &pki.key),
    ];
    let data =
        Value::from_iter(files.map(|(key, path)| (key, std::fs::read_to_string(path).unwrap())));
    scene.api.create(
        Kind::CONFIG_MAP,
        &json!({"metadata": {"name": "tls"}, "data": data}),
    );
    let mut env = vec![json!({"name": "RAY_USE_TLS", "value": "1"})];
    env.extend(
        files.map(
            |(key, _)| json!({"name": format!("RAY_TLS_{key}"), "value": format!("/tls/{key}")}),
        ),
    );
    let mut secured = with_containers(cluster(), |ray| {
        ray["env"] = env.clone().into();
        ray["volumeMounts"] = json!([{"name": "tls", "mountPath": "/tls"}]);
    });
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        secured.pointer_mut(group).unwrap()["template"]["spec"]["volumes"] =
            json!([{"name": "tls", "configMap": {"name": "tls"}}]);
    }
    let nodes = launch_declined(scene, secured);
    let load = Load::start(scene, &nodes);
    adopt(scene, &nodes);
    assert_eq!(
        scene.check(&nodes.head, &["work.tasks"]),
        ip(&nodes.workers[0])
    );
    assert!(scene.sidecar(&nodes.head).peer_chain_connections() > 0);
    assert!(!await_verdict(scene, 1, "(node manager)").contains("FAILED"));
    load.stop();
}

/// As Ray's Istio guide has it: pinned ports, and a headless Service that lists them.
fn set_up_by_hand(scene: &Scene) {
    let pins = json!({
        "node-manager-port": "6380", "object-manager-port": "6381", "runtime-env-agent-port": "6382",
        "dashboard-agent-grpc-port": "6383", "min-worker-port": "10002", "max-worker-port": "10012",
    });
    let mut pinned = cluster();
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        let params = pinned.pointer_mut(group).unwrap()["rayStartParams"].as_object_mut();
        params.unwrap().extend(pins.as_object().unwrap().clone());
    }
    let ports = (6380..=6383).chain(10002..=10012).chain([52365]);
    let ports =
        Value::from_iter(ports.map(|port| json!({"name": format!("tcp-{port}"), "port": port})));
    let spec = json!({
        "clusterIP": "None", "publishNotReadyAddresses": true,
        "selector": {"ray.io/cluster": "demo"}, "ports": ports,
    });
    scene.api.create(
        Kind::SERVICE,
        &json!({"metadata": {"name": "by-hand"}, "spec": spec}),
    );
    let nodes = launch_declined(scene, pinned);
    let load = Load::start(scene, &nodes);
    stop_declining(scene);
    await_ready_message(scene, "set up by hand");
    scene.await_drains(&nodes);
    assert_nothing_is_made(scene);
    load.stop();
}

/// With GCS fault tolerance the head can be replaced first, so that the last adopted Pod is a worker.
fn accounts_collisions_and_the_last_pod(scene: &Scene) {
    let api = &scene.api;
    let http = json!({"ports": [{"name": "http", "port": COLLIDING.parse::<u16>().unwrap()}]});
    api.create(
        Kind::SERVICE,
        &json!({"metadata": {"name": "search"}, "spec": http}),
    );
    api.create(
        Kind::SERVICE_ACCOUNT,
        &json!({"metadata": {"name": "workers"}}),
    );
    let mut tolerant = cluster();
    tolerant["spec"]["gcsFaultToleranceOptions"] = json!({"redisAddress": scene.start_redis()});
    tolerant["spec"]["workerGroupSpecs"][0]["template"]["spec"]["serviceAccountName"] =
        "workers".into();
    let old = launch_declined(scene, tolerant);
    let (head, worker) = (&old.head, &old.workers[0]);
    let ports = [&["net.serve_mirror", COLLIDING], &UNBOUND_OF_ISTIO[..]].concat();
    let _mirror = scene.start_check(worker, &ports);
    let older = scene.start_check(head, &["net.keep_mirroring", ip(worker), COLLIDING]);
    adopt(scene, &old);
    for port in UNBOUND_OF_ISTIO {
        scene.check(head, &["net.mirror", ip(worker), port]);
        let is_plaintext = has_called_in_plaintext(scene, head, worker, port);
        assert_eq!(is_plaintext, port == "15008");
    }

    scene.scale("demo", 2);
    let grown = scene.nodes("demo", 2);
    scene.await_drains(&grown);
    assert_each_greets_each_over_mtls(scene, &grown);
    let new = grown.workers.iter().find(|pod| name(pod) != name(worker));
    let new = new.unwrap();
    let _mirror = scene.start_check(new, &["net.serve_mirror", COLLIDING]);
    for (client, server) in [(head, new), (new, worker)] {
        scene.check(client, &["net.mirror", ip(server), COLLIDING]);
        assert!(!has_called_in_plaintext(scene, client, server, COLLIDING));
    }
    older.stop();

    api.delete(Kind::POD, name(head));
    let nodes = until(
        "a new head",
        || scene.nodes("demo", 2),
        |now| name(&now.head) != name(head),
    );
    scene.await_drains(&nodes);
    assert_eq!(uids(&nodes.workers), uids(&grown.workers));
    let (_server, port) = scene.serve_banner(new, &["0"]);
    let held = [
        scene.start_check(&nodes.head, &["net.converse", ip(new), &port]),
        scene.start_check(&nodes.head, &["net.keep_mirroring", ip(new), COLLIDING]),
    ];
    api.delete(Kind::POD, name(worker));
    let service = || api.get(Kind::SERVICE, "demo-mesh")["metadata"]["annotations"].take();
    until("the adoption to end", service, |annotations| {
        annotations["raymesh.dev/adopted"].is_null()
    });
    let nodes = scene.nodes("demo", 2);
    scene.await_drains(&nodes);
    for connection in held {
        connection.stop();
    }
    assert_each_greets_each_over_mtls(scene, &nodes);
    assert!(
        nodes
            .all()
            .all(|pod| scene.sidecar(pod).rejected_listener_updates() == 0)
    );
}

#[test]
fn a_worker_that_never_got_its_classic_sidecar_is_replaced_alone() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup::default());
        let head = scene.launch(&with_workers(cluster(), 0)).head;
        scene.scale("demo", 1);
        let workers = || scene.api.list(Kind::POD, "ray.io/node-type=worker").len();
        until("a worker", workers, |count| *count == 1);

        scene.install_raymesh(&[]);
        let ready = scene.await_reason("demo", "PodNotAdmitted");
        let (_, command) = text(&ready["message"]).split_once(": kubectl ").unwrap();
        scene
            .node
            .plane
            .kubectl(&Vec::from_iter(command.split(' ')));
        let nodes = scene.nodes("demo", 1);
        assert_eq!(uids([&nodes.head]), uids([&head]));
        assert_eq!(scene.check(&head, &["work.tasks"]), ip(&nodes.workers[0]));
    });
}
