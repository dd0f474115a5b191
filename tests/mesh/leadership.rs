//! Workers that register while no controller writes, and that the head therefore cannot reach yet.

use std::time::{Duration, Instant};

use rig::objects::{name, text};
use rig::{Chart, Kind, until};
use serde_json::{Value, json};

use crate::scene::{Scene, cluster, ip, with_workers};

/// How long Ray lets a node be unreachable, unless the head is told otherwise.
const RAYS_PATIENCE: Duration = Duration::from_secs(17);

#[test]
fn a_worker_outlives_a_late_controller() {
    Scene::run(|scene| {
        scene.in_turn(&[
            (
                "killed leader",
                &a_worker_that_joins_as_the_leader_is_killed_lives,
            ),
            ("new cluster", &a_new_clusters_first_worker_lives),
        ]);
    });
}

/// Nobody can lead until the test ends the dead leader's Lease, so the worker is surely unreachable for
/// longer than Ray would allow.
fn a_worker_that_joins_as_the_leader_is_killed_lives(scene: &Scene) {
    let mut manifest = cluster();
    manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["nodeSelector"] =
        json!({"join": "now"});
    scene.api.create(Kind::RAY_CLUSTER, &manifest);
    let head = ready(scene, "ray.io/node-type=head");
    until(
        "the head's own address",
        || scene.sidecar(&head).peer_addresses(),
        |now| *now == [ip(&head)],
    );

    let home = scene.api.within(Chart::NAMESPACE);
    let set_lease_seconds = |seconds: u32| {
        home.patch(
            Kind::LEASE,
            "raymesh",
            &json!({"spec": {"leaseDurationSeconds": seconds}}),
        );
    };
    let renewed = || home.get(Kind::LEASE, "raymesh")["spec"]["renewTime"].take();
    let (leader, before) = (Chart::replicas(&scene.node, 1).remove(0), renewed());
    until(
        "a renewal, after which the next is seconds away",
        renewed,
        |now| *now != before,
    );
    set_lease_seconds(3600);
    Chart::kill(&leader);
    scene.api.patch(
        Kind::NODE,
        "rig",
        &json!({"metadata": {"labels": {"join": "now"}}}),
    );

    let worker = worker_past_rays_patience(scene);
    assert_eq!(scene.sidecar(&head).peer_addresses(), [ip(&head)]);

    set_lease_seconds(15);
    // A replica that saw the long Lease sleeps until its end.
    Chart::kill(&Chart::replicas(&scene.node, 1).remove(0));
    assert_joins(scene, &head, &worker);
}

/// Somebody else holds the Lease, so the webhooks admit the Pods and nothing is written for them.
fn a_new_clusters_first_worker_lives(scene: &Scene) {
    let home = scene.api.within(Chart::NAMESPACE);
    let lease = until(
        "the Lease",
        || home.get(Kind::LEASE, "raymesh"),
        Value::is_object,
    );
    Chart::scale(&scene.node, 0);
    let renewed = text(&lease["metadata"]["creationTimestamp"]).replace('Z', ".000000Z");
    let held = json!({"holderIdentity": "somebody-else", "renewTime": renewed, "leaseDurationSeconds": 7200});
    home.patch(Kind::LEASE, "raymesh", &json!({"spec": held}));
    Chart::scale(&scene.node, 1);
    scene.await_webhooks();

    // The head comes first, so that the worker's sidecar knows from its start that the GCS takes mTLS.
    let head = scene.launch(&with_workers(cluster(), 0)).head;
    scene.scale("demo", 1);
    let worker = worker_past_rays_patience(scene);
    for kind in [Kind::SERVICE, Kind::ENVOY_FILTER] {
        assert_eq!(scene.api.get(kind, "demo-mesh"), Value::Null);
    }

    home.delete(Kind::LEASE, "raymesh");
    // A replica that saw the long Lease may sleep until its end.
    Chart::kill(&Chart::replicas(&scene.node, 1).remove(0));
    assert_joins(scene, &head, &worker);
}

fn ready(scene: &Scene, selector: &str) -> Value {
    scene
        .node
        .ready_pods(&scene.api, &format!("ray.io/cluster=demo,{selector}"), 1)
        .remove(0)
}

/// Returns the worker once it has been registered for longer than Ray would wait to reach it.
fn worker_past_rays_patience(scene: &Scene) -> Value {
    let has_registered = || {
        let workers = scene.api.list(Kind::POD, "ray.io/group=cpu");
        workers
            .iter()
            .any(|pod| scene.node.logs(pod, "ray").contains("Ray runtime started"))
    };
    until("the worker to register", has_registered, |has| *has);
    let (registered, worker) = (
        Instant::now(),
        scene.api.list(Kind::POD, "ray.io/group=cpu").remove(0),
    );
    until(
        "Ray's patience to pass",
        || registered.elapsed(),
        |passed| *passed > RAYS_PATIENCE * 3 / 2,
    );
    worker
}

/// A worker that was declared dead would have restarted.
fn assert_joins(scene: &Scene, head: &Value, worker: &Value) {
    for pod in [head, worker] {
        until(
            "both addresses",
            || scene.sidecar(pod).peer_addresses().len(),
            |count| *count == 2,
        );
    }
    assert_eq!(scene.check(head, &["work.tasks"]), ip(worker));
    let now = ready(scene, "ray.io/group=cpu");
    assert_eq!(
        (
            name(&now),
            &now["status"]["containerStatuses"][0]["restartCount"]
        ),
        (name(worker), &json!(0))
    );
}
