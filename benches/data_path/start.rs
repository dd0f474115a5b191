//! The time from a cluster's creation to its first task, and what that waits for.

use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use rig::objects::{named, text};
use rig::{Kind, Sandbox, eventually, until};
use serde_json::Value;

use super::contest::{NO_MESH, Results, UNTUNED, enter, scene, untuned};
use crate::figures::{Goal, goals};
use crate::scene::{Scene, cluster};

/// Each but the last is read from the Pods' status, in whole seconds.
const MOMENTS: [&str; 5] = [
    "The head's Ray starts, s",
    "The wait for the GCS starts",
    "It ends",
    "The worker's Ray starts",
    "A task has run",
];

pub fn run(sandbox: &Sandbox) {
    let mut scene = scene(sandbox);
    enter(&mut scene, "outside", false);
    let contenders = [
        ("outside", cluster()),
        ("ml", untuned(cluster())),
        ("ml", cluster()),
    ];
    let results = Results::of(&[NO_MESH, UNTUNED, "tuned"], &MOMENTS, |index| {
        let (namespace, cluster) = &contenders[index];
        scene.api = scene.api.within(namespace);
        let moments = start(&scene, cluster);
        remove(&scene, namespace);
        moments
    });
    let over_no_mesh = |name| results.ratios(name, NO_MESH).remove(MOMENTS.len() - 1);
    goals(&[
        (
            "untuned, over no mesh",
            over_no_mesh(UNTUNED),
            Goal::AtMost(1.15),
        ),
        (
            "tuned, over no mesh",
            over_no_mesh("tuned"),
            Goal::AtMost(1.15),
        ),
    ]);
}

fn start(scene: &Scene, cluster: &Value) -> Vec<f64> {
    let started = Instant::now();
    let created = scene.api.create(Kind::RAY_CLUSTER, cluster);
    let pod = |node_type| {
        let selector = format!("ray.io/node-type={node_type}");
        scene
            .api
            .list(Kind::POD, &selector)
            .pop()
            .unwrap_or_default()
    };
    let ray_started = |pod: &Value| {
        pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"].clone()
    };
    let head = until("the head", || pod("head"), |it| ray_started(it).is_string());
    // `ray start` writes this file last. One shell waits for it, since each call costs the node CPU.
    let wait = "until [ -e /tmp/ray/ray_current_cluster ]; do sleep 0.1; done";
    eventually("Ray", || scene.node.exec(&head, "ray", &["sh", "-c", wait]));
    scene.check(&head, &["speed.first_task"]);
    let seconds = started.elapsed().as_secs_f64();

    let worker = until(
        "the worker",
        || pod("worker"),
        |it| ray_started(it).is_string(),
    );
    let wait = named(&worker["status"]["initContainerStatuses"], "wait-gcs-ready");
    let wait = &wait["state"]["terminated"];
    let time = |value: &Value| text(value).parse::<Timestamp>().unwrap();
    let since_creation = |value: &Value| {
        let duration = time(value).duration_since(time(&created["metadata"]["creationTimestamp"]));
        duration.as_secs_f64()
    };
    vec![
        since_creation(&ray_started(&head)),
        since_creation(&wait["startedAt"]),
        since_creation(&wait["finishedAt"]),
        since_creation(&ray_started(&worker)),
        seconds,
    ]
}

fn remove(scene: &Scene, namespace: &str) {
    let everything = [
        "delete",
        "rayclusters,pods",
        "--all",
        "--now",
        "--namespace",
        namespace,
    ];
    scene.node.plane.kubectl(&everything);
    let left = || [Kind::POD, Kind::SERVICE].map(|kind| scene.api.list(kind, "").len());
    until("the cluster to go", left, |counts| *counts == [0, 0]);
}
