//! Pods that are replaced, on a cluster whose DNS caches for 30 s.

use rig::objects::{hostname, items, label, name, named};
use rig::{Dns, Kind, eventually, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, Setup, advertised, annotated, at_l7, at_level, cluster, ip, with_containers,
};

/// Each part's cluster has another name, so that no part finds the last one's answers in the cache.
#[test]
fn pods_are_replaced_behind_a_caching_dns() {
    let setup = Setup {
        dns: Dns::Cached,
        ..Setup::default()
    };
    Scene::run_on(&setup, |scene| {
        scene.in_turn(&[
            ("stable name", &a_stable_name_passes_through_five_workers),
            ("unique name", &a_unique_name_never_waits),
            ("dashed IP", &a_dashed_ip_follows_the_address),
            ("new head at mtls", &|scene| {
                workers_come_back_to_a_new_head(scene, "mtls");
            }),
            ("new head at l7", &|scene| {
                workers_come_back_to_a_new_head(scene, "l7");
            }),
        ]);
    });
}

/// A cluster at `l7` whose head checks a new node as early as Ray does by itself. With raymesh's delay, the
/// cache would have expired before the first check.
fn impatient(name: &str) -> Value {
    let delay = json!([{"name": "RAY_health_check_initial_delay_ms", "value": "5000"}]);
    crate::scene::named(
        name,
        at_l7(with_containers(cluster(), |ray| ray["env"] = delay.clone())),
    )
}

fn a_stable_name_passes_through_five_workers(scene: &Scene) {
    let mut nodes = scene.launch(&impatient("stable"));
    for _ in 0..5 {
        let worker = replace(scene, &nodes.head, &nodes.workers[0]);
        assert_eq!(hostname(&worker), "cpu-0");
        assert!(waits(&worker));
        nodes.workers[0] = worker;
    }
}

fn a_unique_name_never_waits(scene: &Scene) {
    let nodes = scene.launch(&annotated(impatient("unique"), "names", "unique"));
    let worker = replace(scene, &nodes.head, &nodes.workers[0]);
    assert_ne!(hostname(&worker), hostname(&nodes.workers[0]));
    assert!(!nodes.all().chain([&worker]).any(waits));
}

fn a_dashed_ip_follows_the_address(scene: &Scene) {
    let nodes = scene.launch(&annotated(impatient("dashed"), "names", "dashed-ip"));
    assert_eq!(
        hostname(&replace(scene, &nodes.head, &nodes.workers[0])),
        ""
    );
}

fn workers_come_back_to_a_new_head(scene: &Scene, level: &str) {
    let mut cluster = crate::scene::named(level, at_level(level, cluster()));
    cluster["spec"]["gcsFaultToleranceOptions"] = json!({"redisAddress": scene.start_redis()});
    let before = scene.launch(&cluster);
    let workers = scene.check(&before.head, &["work.workers_alive"]);

    scene.api.delete(Kind::POD, name(&before.head));
    until(
        "the head to go",
        || scene.api.get(Kind::POD, name(&before.head)),
        Value::is_null,
    );
    let after = scene.nodes(level, 1);
    assert_ne!(ip(&after.head), ip(&before.head));
    assert_eq!(
        scene.check(&after.head, &["work.tasks"]),
        advertised(&before.workers[0])
    );
    assert_eq!(
        scene.check(&after.head, &["work.workers_alive"]),
        workers,
        "the worker is a new Ray node"
    );
    assert_never_restarted(scene, &before.workers[0]);
}

/// Deletes a worker, and returns its replacement once that has done work and outlived the old Ray node.
fn replace(scene: &Scene, head: &Value, old: &Value) -> Value {
    scene.check(head, &["work.tasks"]);
    assert_never_restarted(scene, old);
    scene.api.delete(Kind::POD, name(old));
    until(
        "the worker to go",
        || scene.api.get(Kind::POD, name(old)),
        Value::is_null,
    );

    let cluster = label(head, "ray.io/cluster");
    let new = scene.nodes(cluster, 1).workers.remove(0);
    assert_ne!(ip(&new), ip(old));
    let host = Some(hostname(&new).to_owned())
        .filter(|name| !name.is_empty())
        .unwrap_or(ip(&new).replace('.', "-"));
    assert_eq!(
        scene.check(head, &["work.tasks"]),
        format!("{host}.{cluster}-mesh.ml.svc.cluster.local")
    );
    until(
        "one worker to be left",
        || scene.check(head, &["work.workers_alive"]),
        |alive| alive.split(' ').count() == 1,
    );

    // A node that the head cannot find by name is killed at its fifth health check.
    eventually("the head to check the new worker", || {
        let log = scene.sidecar(&new).access_log();
        let checks = log
            .iter()
            .filter(|line| line.path == "/grpc.health.v1.Health/Check" && line.flags == "-")
            .count();
        (checks > 0)
            .then_some(())
            .ok_or("no health check has arrived".to_owned())
    });
    assert_never_restarted(scene, &new);
    new
}

fn assert_never_restarted(scene: &Scene, pod: &Value) {
    let now = scene.api.get(Kind::POD, name(pod));
    let statuses = items(&now["status"]["containerStatuses"]);
    assert!(
        !statuses.is_empty()
            && statuses
                .iter()
                .all(|status| status["restartCount"] == 0 && status["state"]["running"].is_object()),
        "{now}"
    );
}

fn waits(pod: &Value) -> bool {
    named(&pod["spec"]["initContainers"], "raymesh-dns-wait").is_object()
}
