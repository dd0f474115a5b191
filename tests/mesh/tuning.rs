//! Istio's stock sidecars, which raymesh sizes for Ray.

use rig::objects::{items, name, named, ray_container, text};
use rig::{EnvoyProcess, Kind, until};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::parts::Checks;
use crate::scene::{Nodes, Scene, Setup, annotated, cluster, ip, on_large_nodes, with_containers};

const CONNECTIONS: &str = "RAY_object_manager_client_connection_num";

/// Connects to the first are retried. The second is a worker port, where they are not.
const PORTS: [&str; 2] = ["40000", "19999"];

#[test]
fn a_large_nodes_sidecar_has_threads_and_serves_slow_readers() {
    Scene::run_on(&Setup::with_stock_sidecars(&[]), |scene| {
        let nodes = &scene.launch(&on_large_nodes(cluster()));
        Checks::together(|checks| {
            checks.run("threads", || a_transfer_spreads(scene, nodes));
            let worker = &nodes.workers[0];
            let upload = ["streams.upload_early", ip(worker), PORTS[0]];
            let early = scene.start_check(&nodes.head, &upload);
            let _server = scene.start_check(worker, &["streams.serve_streams", PORTS[0], PORTS[1]]);
            checks.run("uploads that waited for their server", || {
                assert_eq!(early.stop(), "90");
            });
            for port in PORTS {
                checks.run(&format!("every byte arrives on port {port}"), || {
                    let call = ["streams.every_byte_arrives", ip(worker), port];
                    assert_eq!(scene.check(&nodes.head, &call), "36");
                });
            }
            checks.run("every call was mTLS", || assert_all_mtls(scene, nodes));
            checks.run("stalled readers", || buffers_are_bounded(scene, nodes));
        });
    });
}

#[test]
fn what_others_have_set_is_kept() {
    Scene::run_on(&Setup::with_stock_sidecars(&[]), |scene| {
        scene.in_turn(&[
            ("classic sidecars with a request", &classic_with_a_request),
            ("a user's own values", &own_values),
            ("a quota", &under_a_quota),
            ("a LimitRange", &under_a_limit_range),
        ]);
    });
}

fn a_transfer_spreads(scene: &Scene, nodes: &Nodes) {
    let envoys = Vec::from_iter(nodes.all().map(EnvoyProcess::of));
    let before = Vec::from_iter(envoys.iter().map(EnvoyProcess::workers_seconds));
    scene.check(&nodes.head, &["speed.objects"]);
    for (envoy, before) in envoys.iter().zip(before) {
        let used = envoy.workers_seconds_since(&before);
        assert_eq!(used.len(), 8);
        // One of 16 connections is a sixteenth of the work. The kernel picks each one's thread at
        // random, and picks fewer than four about once in 100,000 times.
        let total: f64 = used.iter().sum();
        let busy = used.iter().filter(|&&seconds| seconds > total / 40.0);
        assert!(busy.count() >= 4, "{used:?}");
    }
}

/// A node opens at most 256 connections to its peers' object managers, and gets as many.
fn buffers_are_bounded(scene: &Scene, nodes: &Nodes) {
    let call = ["streams.stall", ip(&nodes.workers[0]), PORTS[1], "256"];
    scene.check(&nodes.head, &call);
    let peaks = Vec::from_iter(nodes.all().map(|pod| EnvoyProcess::of(pod).peak_mib()));
    println!("the sender's Envoy and the receiver's took {peaks:.0?} MiB");
    assert!(peaks[0] < 256.0 && peaks[1] < 512.0, "{peaks:?}");
    let restarts = |pod: &Value| {
        let status = &scene.api.get(Kind::POD, name(pod))["status"];
        named(&status["initContainerStatuses"], "istio-proxy")["restartCount"].clone()
    };
    assert_eq!(Vec::from_iter(nodes.all().map(restarts)), [0, 0]);
}

fn classic_with_a_request(scene: &Scene) {
    let classic = json!({"sidecar.istio.io/nativeSidecar": "false"});
    let cluster = with_pod_annotations(on_large_nodes(cluster()), [&classic, &classic]);
    let nodes = scene.launch(&annotated(cluster, "sidecar-cpu", "1500m"));
    for pod in nodes.all() {
        let expected = json!({
            "requests": {"cpu": "1500m", "memory": "128Mi"}, "limits": {"cpu": "8", "memory": "1Gi"},
        });
        let proxy = named(&pod["spec"]["containers"], "istio-proxy");
        assert_eq!(proxy["resources"], expected);
        assert_eq!((threads(pod), connections(pod)), (8, Some("16")));
        assert_eq!(pod["status"]["qosClass"], "Burstable");
    }
    scene.check(&nodes.head, &["speed.objects"]);
    scene.await_reason("demo", "InPlace");
    assert_eq!(findings(scene), [""; 0]);
}

fn own_values(scene: &Scene) {
    let resources = json!({
        "sidecar.istio.io/proxyCPU": "100m", "sidecar.istio.io/proxyCPULimit": "3",
        "sidecar.istio.io/proxyMemory": "128Mi", "sidecar.istio.io/proxyMemoryLimit": "1Gi",
    });
    let concurrency = json!({"proxy.istio.io/config": "concurrency: 1"});
    let mut cluster = with_pod_annotations(on_large_nodes(cluster()), [&resources, &concurrency]);
    let mut second = on_large_nodes(crate::scene::cluster())["spec"]["workerGroupSpecs"][0].take();
    second["groupName"] = "own-variable".into();
    second["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": CONNECTIONS, "value": "5"}]);
    let groups = cluster["spec"]["workerGroupSpecs"].as_array_mut().unwrap();
    groups.push(second);
    scene.api.create(Kind::RAY_CLUSTER, &cluster);

    let nodes = scene.nodes("demo", 2);
    let seen = Vec::from_iter(
        nodes
            .all()
            .map(|pod| (cpu(pod), threads(pod), connections(pod))),
    );
    let expected = [
        (["100m", "3"], 3, None),
        (["100m", "2"], 1, None),
        (["100m", "8"], 8, Some("5")),
    ];
    assert_eq!(seen, expected);

    // One EnvoyFilter selects all three, and changes only the listeners of the marked ones.
    let buffers = |pod| {
        let listener = scene.sidecar(pod).outbound_listener();
        listener["per_connection_buffer_limit_bytes"].as_u64()
    };
    let seen = Vec::from_iter(nodes.all().map(buffers));
    assert_eq!(seen, [None, Some(262_144), Some(262_144)]);
}

/// The quota is exactly what the Pods need without raymesh.
fn under_a_quota(scene: &Scene) {
    let hard = json!({"limits.cpu": "132", "requests.cpu": "2200m"});
    let quota = json!({"metadata": {"name": "team"}, "spec": {"hard": hard}});
    scene.api.create(Kind::RESOURCE_QUOTA, &quota);
    let cluster = with_containers(on_large_nodes(cluster()), |ray| {
        ray["resources"]["requests"]["cpu"] = "1".into();
    });
    let nodes = scene.launch(&annotated(cluster, "sidecar-cpu", "auto"));
    for pod in nodes.all() {
        assert_eq!((cpu(pod), threads(pod)), (["100m", "2"], 2));
    }
    assert_eq!(
        scene.api.get(Kind::RESOURCE_QUOTA, "team")["status"]["used"],
        hard
    );
    until("a finding", || findings(scene), |codes| codes == &["RM103"]);
    scene.check(&nodes.head, &["work.tasks"]);
    scene.api.delete(Kind::RESOURCE_QUOTA, "team");
}

/// Ray's own container and Istio's stock sidecar just pass it.
fn under_a_limit_range(scene: &Scene) {
    let limits = json!([{"type": "Container", "maxLimitRequestRatio": {"cpu": "20"}}]);
    let range = json!({"metadata": {"name": "team"}, "spec": {"limits": limits}});
    scene.api.create(Kind::LIMIT_RANGE, &range);
    let cluster = with_containers(on_large_nodes(cluster()), |ray| {
        ray["resources"]["requests"]["cpu"] = "3200m".into();
    });
    let nodes = scene.launch(&cluster);
    for pod in nodes.all() {
        assert_eq!(
            (cpu(pod), threads(pod)),
            (["100m", "2"], 2),
            "{}",
            name(pod)
        );
    }
    scene.check(&nodes.head, &["work.tasks"]);
    scene.api.delete(Kind::LIMIT_RANGE, "team");
}

fn with_pod_annotations(mut cluster: Value, [head, workers]: [&Value; 2]) -> Value {
    let spec = &mut cluster["spec"];
    spec["headGroupSpec"]["template"]["metadata"]["annotations"] = head.clone();
    spec["workerGroupSpecs"][0]["template"]["metadata"]["annotations"] = workers.clone();
    cluster
}

/// The request and the limit of a native sidecar.
fn cpu(pod: &Value) -> [&str; 2] {
    let resources = &named(&pod["spec"]["initContainers"], "istio-proxy")["resources"];
    ["requests", "limits"].map(|list| text(&resources[list]["cpu"]))
}

fn threads(pod: &Value) -> usize {
    EnvoyProcess::of(pod).workers_seconds().len()
}

fn connections(pod: &Value) -> Option<&str> {
    let mut env = items(&ray_container(pod)["env"]).iter();
    Some(text(&env.rfind(|it| it["name"] == CONNECTIONS)?["value"]))
}

fn findings(scene: &Scene) -> Vec<String> {
    let mesh = scene.api.get(Kind::RAY_MESH, "demo");
    let findings = items(&mesh["status"]["findings"]).iter();
    Vec::from_iter(findings.map(|finding| text(&finding["code"]).to_owned()))
}
