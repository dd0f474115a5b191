//! Replicas that restart, die and stay away.

use std::collections::BTreeSet;
use std::time::Instant;

use rig::objects::{condition, name, text};
use rig::{Chart, Kind, until};
use serde_json::{Value, json};

use crate::scene::{HOME, Scene, admit, cluster};

#[test]
fn a_rolling_restart_and_a_ca_rotation_fail_no_admission() {
    Scene::run(|scene| {
        let kubectl = |arguments: &[&str]| {
            scene
                .node
                .plane
                .kubectl(&[arguments, &["-n", HOME]].concat())
        };
        let failures = scene.under_load(|| {
            kubectl(&["rollout", "restart", "deployment/raymesh"]);
            kubectl(&["rollout", "status", "deployment/raymesh"]);
            scene.replicas();
        });
        assert_eq!(failures, [""; 0]);

        let authority = || kubectl(&["get", "secret", "raymesh-ca", "-o", "jsonpath={.data}"]);
        let old = authority();
        let failures = scene.under_load(|| {
            kubectl(&["patch", "secret", "raymesh-ca", "-p", r#"{"data": null}"#]);
            for replica in scene.replicas() {
                until("a new leaf", || scene.node.logs(&replica, "raymesh").matches("signed a new certificate").count(), |count| *count == 2);
            }
            // With the old CA gone from the bundle the API server connects anew, and so tries the new leaves.
            let new: Value = serde_json::from_str(&authority()).unwrap();
            let only_new = json!([{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": new["ca.crt"]}]);
            scene.api.patch(Kind::MUTATING_WEBHOOKS, "00-raymesh", &only_new);
            (0..100).for_each(|_| admit(&scene.api).unwrap());
        });
        assert_eq!(failures, [""; 0]);
        assert_ne!(authority(), old);
    });
}

#[test]
fn the_other_replica_takes_over_from_a_killed_leader() {
    Scene::run(|scene| {
        let lease = || scene.home.get(Kind::LEASE, "raymesh")["spec"].take();
        let before = until("a leader", lease, |lease| {
            lease["holderIdentity"].is_string()
        });
        let holds =
            |lease: &Value, pod: &Value| text(&lease["holderIdentity"]).starts_with(name(pod));
        let mut replicas = scene.replicas();
        let leader = replicas.remove(replicas.iter().position(|pod| holds(&before, pod)).unwrap());
        let other = replicas.remove(0);

        // The leader's Pod is deleted after the kill, and the cordon keeps its replacement off the node.
        // Otherwise a restarted leader could take the Lease again, and the other replica would go untested.
        let kubectl = |arguments: &[&str]| scene.node.plane.kubectl(arguments);
        kubectl(&["cordon", "rig"]);
        scene.api.create(Kind::RAY_CLUSTER, &cluster("busy", 100));
        Chart::kill(&leader);
        kubectl(&["delete", "pod", name(&leader), "--namespace", HOME, "--now"]);
        until("the other replica to hold the Lease", lease, |now| {
            holds(now, &other)
        });

        let expected: BTreeSet<String> = (0..100)
            .map(|number| format!("cpu-{number}"))
            .chain(["head".to_owned()])
            .collect();
        assert_eq!(BTreeSet::from_iter(scene.hostnames("busy", 101)), expected);
        until(
            "its status",
            || scene.api.get(Kind::RAY_MESH, "busy")["status"]["nodes"]["total"].take(),
            |total| *total == 101,
        );
    });
}

#[test]
fn with_every_replica_down_only_meshed_ray_pods_wait() {
    Scene::run(|scene| {
        let (plane, api) = (&scene.node.plane, &scene.api);
        Chart::scale(&scene.node, 0);
        assert!(admit(api).unwrap_err().contains("failed calling webhook"));

        api.create(Kind::POD, &json!({"metadata": {"name": "ordinary"}, "spec": {"containers": [{"name": "a", "image": "none"}]}}));
        let outside = plane.namespace("outside", json!({}));
        outside.create(Kind::RAY_CLUSTER, &cluster("free", 1));
        until(
            "Pods outside the mesh",
            || outside.list(Kind::POD, "").len(),
            |count| *count == 2,
        );
        api.patch(
            Kind::RAY_CLUSTER,
            "load",
            &json!([{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 2}]),
        );
        until(
            "KubeRay to fail",
            || condition(&api.get(Kind::RAY_CLUSTER, "load"), "ReplicaFailure")["status"].clone(),
            |status| status == "True",
        );

        // Each failure doubles KubeRay's back-off, from 5 ms. After 18 it is the full 17 minutes.
        for attempt in 0..20 {
            let failures = || scene.operator_log().matches("Reconciler error").count();
            let before = failures();
            api.patch(
                Kind::RAY_CLUSTER,
                "load",
                &json!({"metadata": {"labels": {"attempt": attempt.to_string()}}}),
            );
            until("another failure", failures, |now| *now > before);
        }
        Chart::scale(&scene.node, 1);
        let returned = Instant::now();
        scene.hostnames("load", 3);
        println!(
            "Pods were created {:?} after the replica was ready",
            returned.elapsed()
        );
        assert!(
            api.get(Kind::SERVICE, "load-mesh")["metadata"]["annotations"]["raymesh.dev/woken-at"]
                .is_string()
        );
    });
}
