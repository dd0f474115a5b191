//! The matcher leaves every other call as Istio would have it, and gives the peers' calls its telemetry.

use rig::objects::{items, name, named, text};
use rig::{Istio, Kind, eventually, until};
use serde_json::{Value, json};

use crate::scene::{Scene, Setup, cluster, ip, users_chain, with_workers};

const WITHOUT_SIDECAR: &str = "sidecar.istio.io/inject";

#[test]
fn other_calls_and_filters_are_left_alone() {
    Scene::run(|scene| {
        scene.in_turn(&[
            (
                "catch-all",
                &istios_catch_all_and_blackhole_still_take_their_calls,
            ),
            ("own chain", &a_users_own_chain_is_not_hidden),
            (
                "later chain",
                &a_users_later_chain_is_reported_until_it_has_a_name,
            ),
            ("telemetry", &a_call_to_a_peer_is_logged_and_counted),
        ]);
    });
}

/// A server outside the mesh that no Service declares, on 7000 for HTTP and on 7001 for a banner.
fn with_an_outsider(scene: &Scene, scenario: impl FnOnce(&Value)) {
    let outsider = scene.client(
        &scene.api,
        "outsider",
        json!({"labels": {WITHOUT_SIDECAR: "false"}}),
    );
    let (banner, _) = scene.serve_banner(&outsider, &["7001"]);
    let echo = scene.start_check(&outsider, &["net.serve_echo", "7000"]);
    scenario(&outsider);
    banner.stop();
    echo.stop();
}

fn lone_head(scene: &Scene) -> Value {
    let head = scene.launch(&with_workers(cluster(), 0)).head;
    until(
        "its own address",
        || scene.sidecar(&head).peer_addresses(),
        |now| *now == [ip(&head)],
    );
    head
}

fn istios_catch_all_and_blackhole_still_take_their_calls(scene: &Scene) {
    let head = lone_head(scene);
    assert!(scene.sidecar(&head).outbound_listener()["filter_chain_matcher"].is_object());
    with_an_outsider(scene, |outsider| {
        assert_eq!(scene.greeting(&head, outsider, "7001"), "greeted");
        assert_eq!(
            scene.check(&head, &["net.greeting", "127.0.0.1", "15001"]),
            "refused"
        );
        assert_eq!(
            scene
                .sidecar(&head)
                .counter("^tcp.BlackHoleCluster.downstream_cx_total"),
            1
        );

        let registry_only = json!({
            "apiVersion": "networking.istio.io/v1", "kind": "Sidecar", "metadata": {"name": "default"},
            "spec": {"outboundTrafficPolicy": {"mode": "REGISTRY_ONLY"}},
        });
        scene.node.plane.apply("ml", &registry_only.to_string());
        until(
            "the policy",
            || scene.greeting(&head, outsider, "7001"),
            |answer| answer == "refused",
        );
        // Under this policy a reclaimed listener has another default chain.
        assert_eq!(scene.sidecar(&head).rejected_listener_updates(), 0);
    });
}

#[test]
fn istios_chain_for_dynamic_dns_still_takes_http() {
    let istio = &["meshConfig.outboundTrafficPolicy.mode=ALLOW_ANY_DYNAMIC_DNS"];
    Scene::run_on(&Setup::with_istio(istio), |scene| {
        let head = lone_head(scene);
        with_an_outsider(scene, |outsider| {
            let url = format!("http://{}:7000/through-the-matcher", ip(outsider));
            assert!(scene.check(&head, &["net.get", &url]).starts_with("204"));
            // Only a chain that reads HTTP can log the path.
            let log = || scene.sidecar(&head).access_log();
            until("the request", log, |log| {
                log.iter().any(|line| line.path == "/through-the-matcher")
            });
        });
    });
}

fn a_users_own_chain_is_not_hidden(scene: &Scene) {
    scene.api.create(Kind::ENVOY_FILTER, &users_chain(7001));
    let nodes = scene.launch(&cluster());
    assert_eq!(
        scene.check(&nodes.head, &["work.tasks"]),
        ip(&nodes.workers[0])
    );
    with_an_outsider(scene, |outsider| {
        assert_eq!(scene.greeting(&nodes.head, outsider, "7001"), "refused");
    });
}

fn a_users_later_chain_is_reported_until_it_has_a_name(scene: &Scene) {
    let head = lone_head(scene);
    let mut filter = users_chain(7001);
    scene.api.create(Kind::ENVOY_FILTER, &filter);
    until(
        "a rejection",
        || scene.sidecar(&head).rejected_listener_updates(),
        |count| *count > 0,
    );
    scene.await_reason("demo", "ListenerRejected");

    filter["spec"]["configPatches"][0]["patch"]["value"]["name"] = "mine".into();
    scene.api.patch(Kind::ENVOY_FILTER, name(&filter), &filter);
    scene.await_reason("demo", "InPlace");
    scene.scale("demo", 1);
    let worker = scene.nodes("demo", 1).workers.remove(0);
    until(
        "its address",
        || scene.sidecar(&head).peer_addresses().len(),
        |count| *count == 2,
    );
    assert_eq!(scene.check(&head, &["work.tasks"]), ip(&worker));
}

fn a_call_to_a_peer_is_logged_and_counted(scene: &Scene) {
    let nodes = scene.launch(&cluster());
    let (head, worker) = (&nodes.head, &nodes.workers[0]);
    let (server, port) = scene.serve_banner(worker, &["0"]);
    let logged_call = |from: &Value| {
        assert_eq!(scene.greeting(from, worker, &port), "greeted");
        eventually("the call to be logged", || {
            let log = scene.node.logs(from, "istio-proxy");
            let line = log
                .lines()
                .find(|line| line.contains(&format!("\"{}:{port}\"", ip(worker))));
            line.map(str::to_owned).ok_or(log.clone())
        })
    };
    let line = logged_call(head);
    assert!(
        line.starts_with('[') && line.contains(" outbound|9||demo-mesh.ml.svc.cluster.local"),
        "{line}"
    );

    // A new setting is for new Pods, so the running ones' chains stay as they are.
    let chains = || scene.sidecar(head).outbound_listener()["filter_chains"].take();
    let before = chains();
    scene.install_raymesh(&["peerAccessLog=json"]);
    scene.scale("demo", 2);
    let third = scene
        .nodes("demo", 2)
        .workers
        .into_iter()
        .find(|pod| name(pod) != name(worker))
        .unwrap();
    until(
        "its address",
        || scene.sidecar(head).peer_addresses().len(),
        |count| *count == 3,
    );
    let line: Value = serde_json::from_str(&logged_call(&third)).unwrap();
    assert!(
        text(&line["upstream_cluster"]).starts_with("outbound|9||demo-mesh."),
        "{line}"
    );
    assert_eq!(chains(), before);
    server.stop();

    istiod_gives_the_chain_its_stats_filter(scene, head);
}

/// Upstream Envoy lacks that filter and rejects the listener, so this reads what istiod sends.
fn istiod_gives_the_chain_its_stats_filter(scene: &Scene, head: &Value) {
    let telemetry = json!({
        "apiVersion": "telemetry.istio.io/v1", "kind": "Telemetry", "metadata": {"name": "default"},
        "spec": {"metrics": [{"providers": [{"name": "prometheus"}]}]},
    });
    scene.node.plane.apply("ml", &telemetry.to_string());
    let filters = || {
        let path = format!("debug/config_dump?proxyID={}.ml", name(head));
        let dump: Value = serde_json::from_str(&Istio::monitoring(&scene.node, &path)).unwrap();
        let listeners = items(&dump["configs"])
            .iter()
            .map(|config| &config["dynamicListeners"]);
        let outbound = listeners
            .map(|list| named(list, "virtualOutbound"))
            .find(|found| found.is_object());
        let chain = named(
            &outbound.unwrap()["activeState"]["listener"]["filterChains"],
            "ray-peers",
        );
        Vec::from_iter(
            items(&chain["filters"])
                .iter()
                .map(|filter| text(&filter["name"]).to_owned()),
        )
    };
    until("the filter", filters, |names| {
        *names == ["istio.stats", "envoy.filters.network.tcp_proxy"]
    });
}
