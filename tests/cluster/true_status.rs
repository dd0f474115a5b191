//! A cluster is not Ready while raymesh cannot know, or knows better.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rig::objects::{condition, name};
use rig::platform::set_in_destination_rules;
use rig::rights::forbid;
use rig::{Api, Kind, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, await_coverage, await_pass, await_peers, await_reason, cluster, grpc_service, names,
    peer_authentication, ready_cluster, run_pods, scale, versions, with_sidecars,
};

/// The sum of a metric over the replicas.
fn metric(scene: &Scene, parts: &[&str]) -> f64 {
    let of_replica = |replica: &Raymesh| replica.metric(parts);
    scene.replicas.iter().map(of_replica).sum()
}

#[test]
fn a_policy_that_may_not_be_read_at_start_up_is_unknown() {
    Sandbox::test(|sandbox| {
        let (group, resource) = ("security.istio.io", "peerauthentications");
        let mut scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api.clone();
        api.create(Kind::PEER_AUTHENTICATION, &peer_authentication("DISABLE"));
        api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
        run_pods(api, "example", 1);
        await_reason(api, "example", "MtlsTurnedOff");

        forbid(&scene.plane, group, resource, true);
        scene.restart_raymesh_with(&[]);
        let ready = || condition(&api.get(Kind::RAY_MESH, "example"), "Ready")["reason"].clone();
        let reason = until("a new reason", ready, |reason| reason != "MtlsTurnedOff");
        assert_eq!(reason, "CacheStale");
        assert!(await_coverage(api, "example", "CacheStale").contains(resource));
        await_pass(api, "example");
        assert_eq!(names(api, Kind::DESTINATION_RULE), [""; 0]);
        // The alert needs the lag to outlast the retries, which come at least each 8 s.
        let lag = || scene.replicas[0].metric(&["raymesh_cache_stale_seconds", resource]);
        until("the lag to grow", lag, |seconds| *seconds > 12.0);

        forbid(&scene.plane, group, resource, false);
        await_reason(api, "example", "MtlsTurnedOff");
        until("the lag to end", lag, |seconds| *seconds == 0.0);
    });
}

#[test]
fn an_unknown_or_missing_kind_takes_nothing_from_a_running_cluster() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api.clone();
        api.create(Kind::SERVICE, &grpc_service("search", [50051]));
        ready_cluster(api, 1);
        await_pass(api, "example");
        assert!(
            api.get(Kind::ENVOY_FILTER, "example-mesh")
                .to_string()
                .contains("50051")
        );
        let before = versions(api);

        forbid(&scene.plane, "networking.istio.io", "serviceentries", true);
        scene.restart_raymesh_with(&[]);
        await_reason(api, "example", "CacheStale");
        await_pass(api, "example");
        assert_eq!(versions(api), before);
        forbid(&scene.plane, "networking.istio.io", "serviceentries", false);
        await_reason(api, "example", "InPlace");

        scene
            .plane
            .kubectl(&["delete", "crd", "destinationrules.networking.istio.io"]);
        assert!(await_reason(api, "example", "CrdMissing").contains("destinationrules"));
        await_coverage(api, "example", "CrdMissing");
        let not_ready = || metric(&scene, &["raymesh_cluster_not_ready", "CrdMissing"]);
        until("the metric", not_ready, |count| *count == 1.0);
    });
}

#[test]
fn a_deletion_or_a_changed_object_makes_ready_false() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        scene.side_by_side(&[
            ("deleted", &|api| being_deleted(&scene, api)),
            ("webhook", &|api| changed_by_a_webhook(&scene, api)),
            ("fight", &|api| changed_by_a_controller(&scene, api)),
        ]);
    });
}

fn being_deleted(scene: &Scene, api: &Api) {
    ready_cluster(api, 1);
    let finalizers = |list: Value| {
        api.patch(
            Kind::RAY_CLUSTER,
            "example",
            &json!({"metadata": {"finalizers": list}}),
        )
    };
    finalizers(json!(["example.com/linger"]));
    api.delete(Kind::RAY_CLUSTER, "example");
    await_reason(api, "example", "Deleting");
    let copy =
        || condition(&api.get(Kind::RAY_CLUSTER, "example"), "raymesh.dev/Ready")["status"].clone();
    until("the RayCluster's condition", copy, |status| {
        status == "False"
    });

    for pod in api.list(Kind::POD, "") {
        api.delete(Kind::POD, name(&pod));
    }
    await_peers(api, 0);
    api.delete(Kind::SERVICE, "example-mesh");
    await_pass(api, "example");
    assert_eq!(api.get(Kind::SERVICE, "example-mesh"), Value::Null);
    assert_eq!(
        api.get(Kind::RAY_MESH, "example")["status"]["head"]["podIP"],
        Value::Null
    );
    assert_eq!(
        metric(
            scene,
            &["raymesh_cluster_not_ready", r#"namespace="deleted""#]
        ),
        0.0
    );
}

fn changed_by_a_webhook(scene: &Scene, api: &Api) {
    set_in_destination_rules(&scene.plane, api, "tls", &json!({"mode": "DISABLE"}));
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
    run_pods(api, "example", 1);
    let message = await_reason(api, "example", "ObjectChanged");
    assert!(
        message.contains("spec.trafficPolicy.tls.mode of DestinationRule"),
        "{message}"
    );
    await_pass(api, "example");
    await_coverage(api, "example", "ObjectChanged");

    api.delete(Kind::MUTATING_WEBHOOKS, &api.namespace);
    await_reason(api, "example", "InPlace");
    let rule = api.get(Kind::DESTINATION_RULE, "example-mesh");
    assert_eq!(rule["spec"]["trafficPolicy"]["tls"]["mode"], "ISTIO_MUTUAL");
}

/// The other controller keeps a field in the EnvoyFilter, which must still get a new node.
fn changed_by_a_controller(scene: &Scene, api: &Api) {
    ready_cluster(api, 0);
    await_pass(api, "example");
    let is_fighting = AtomicBool::new(true);
    let reverts = || {
        let mut writes = scene.plane.raymesh_requests();
        writes.retain(|write| {
            write.namespace == api.namespace && write.resource == "envoyfilters" && write.is_write()
        });
        writes
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let edit = || {
                api.patch(
                    Kind::ENVOY_FILTER,
                    "example-mesh?fieldManager=tuner",
                    &json!({"spec": {"priority": 7}}),
                );
                is_fighting.load(Relaxed)
            };
            until("the end of the fight", edit, |goes_on| !goes_on);
        });
        let message = await_reason(api, "example", "ObjectChanged");
        assert!(
            message.starts_with("tuner keeps changing spec.priority of EnvoyFilter example-mesh"),
            "{message}"
        );
        let count = reverts().len();
        let later = until("more reverts", reverts, |writes| writes.len() >= count + 2);
        let gap = later[count + 1]
            .received
            .duration_since(later[count].received);
        assert!(gap.as_secs() >= 3, "{gap}");

        scale(api, "example", 1);
        run_pods(api, "example", 2);
        await_peers(api, 2);
        is_fighting.store(false, Relaxed);
    });
    assert!(
        scene
            .replicas
            .iter()
            .any(|replica| replica.log().contains("tuner keeps changing"))
    );
}
