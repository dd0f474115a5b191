//! What the controller owns and reports.

use rig::objects::{condition, protocols, text};
use rig::{Api, Kind, KubeRay, Sandbox, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_l7, await_event, await_pass, await_reason, cluster, existing, finding_codes,
    pod_called, pods,
};

#[test]
fn the_mesh_service_is_restored() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::start(sandbox, KubeRay::V1_8);
        let api = scene.api.clone();
        api.create(Kind::RAY_CLUSTER, &at_l7(cluster("example", 1)));
        pods(&api, "example", 2);
        let essence = |service: &Value| {
            let (meta, spec) = (&service["metadata"], &service["spec"]);
            json!([
                meta["labels"],
                meta["annotations"],
                meta["ownerReferences"],
                spec["clusterIP"],
                spec["selector"],
                spec["ports"],
                spec["publishNotReadyAddresses"]
            ])
        };
        let right = essence(&existing(&api, Kind::SERVICE, "example-mesh"));
        let restored = || {
            _ = until(
                "it to be restored",
                || essence(&api.get(Kind::SERVICE, "example-mesh")),
                |now| *now == right,
            );
        };

        for edit in [
            json!([{"op": "remove", "path": "/spec/ports/0"}, {"op": "add", "path": "/spec/ports/-", "value": {"name": "x", "port": 1}}]),
            json!([{"op": "replace", "path": "/spec/ports/1/appProtocol", "value": "tcp"}]),
            json!({"spec": {"publishNotReadyAddresses": false, "selector": {"ray.io/cluster": null, "extra": "x"}}}),
            json!({"metadata": {"annotations": null, "labels": null}}),
            json!({"metadata": {"ownerReferences": null, "labels": {"ray.io/headless-worker-svc": "example"}}}),
            json!({"spec": {"type": "ExternalName", "externalName": "example.com", "clusterIP": null, "clusterIPs": null}}),
        ] {
            assert_ne!(
                essence(&api.patch(Kind::SERVICE, "example-mesh", &edit)),
                right
            );
            restored();
        }

        // The other replica takes over.
        scene
            .replicas
            .retain(|replica| replica.metric(&["raymesh_leader"]) == 0.0);
        assert_eq!(scene.replicas.len(), 1);
        api.delete(Kind::MUTATING_WEBHOOKS, "00-raymesh");
        api.delete(Kind::SERVICE, "example-mesh");
        restored();

        api.delete(Kind::RAY_CLUSTER, "example");
        for (kind, name) in [(Kind::SERVICE, "example-mesh"), (Kind::RAY_MESH, "example")] {
            until(
                "it to go with its cluster",
                || api.get(kind, name),
                Value::is_null,
            );
        }
    });
}

#[test]
fn the_status_follows_the_head_and_then_rests() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        let api = scene
            .plane
            .namespace("asked", json!({"annotations": {"raymesh.dev/level": "l7"}}));
        let mut manifest = cluster("example", 2);
        manifest["spec"]["headGroupSpec"]["serviceType"] = "NodePort".into();
        api.create(Kind::RAY_CLUSTER, &manifest);
        let all = pods(&api, "example", 3);
        let service_ip =
            existing(&api, Kind::SERVICE, "example-head-svc")["spec"]["clusterIP"].take();
        let fqdn = "head.example-mesh.asked.svc.cluster.local";
        await_reason(&api, "example", "HeadNotReady");
        assert_eq!(
            api.get(Kind::RAY_MESH, "example")["status"]["head"],
            json!({"serviceIP": service_ip, "fqdn": fqdn})
        );

        pretend_running(&api, &pod_called(&all, "head"), "10.244.0.10");
        await_reason(&api, "example", "InPlace");
        let status = api.get(Kind::RAY_MESH, "example")["status"].take();
        assert_eq!(
            status["head"],
            json!({"podIP": "10.244.0.10", "serviceIP": service_ip, "fqdn": fqdn})
        );
        assert_eq!(
            status["nodes"],
            json!({"total": 3, "admitted": 3, "ready": 1})
        );
        let table = scene.plane.kubectl(&["get", "-n", "asked", "raymesh"]);
        let row: Vec<&str> = table
            .lines()
            .nth(1)
            .unwrap()
            .split_whitespace()
            .take(6)
            .collect();
        assert_eq!(
            row,
            [
                "example",
                "l7",
                "10.244.0.10",
                text(&service_ip),
                "3",
                "True"
            ]
        );

        let both = |cluster: &Value| {
            ["raymesh.dev/Ready", "HeadPodReady"]
                .map(|type_| condition(cluster, type_)["status"].clone())
        };
        until(
            "our condition beside KubeRay's",
            || both(&api.get(Kind::RAY_CLUSTER, "example")),
            |both| *both == ["True", "True"],
        );
        assert_eq!(
            api.get(Kind::RAY_CLUSTER, "example")["metadata"]["generation"],
            1
        );
        for kind in ["raycluster", "raymesh"] {
            await_event(&scene, "asked", &format!("{kind}/example"), "InPlace");
        }

        api.patch(
            Kind::RAY_MESH,
            "example",
            &json!({"status": {"level": "off"}}),
        );
        until(
            "the edit to be undone",
            || api.get(Kind::RAY_MESH, "example")["status"].take(),
            |now| *now == status,
        );
        api.delete(Kind::RAY_MESH, "example");
        let mut restored = existing(&api, Kind::RAY_MESH, "example")["status"].take();
        // Only `Ready` has a copy on the RayCluster, which keeps its time.
        for other in 1..=2 {
            restored["conditions"][other]["lastTransitionTime"] =
                status["conditions"][other]["lastTransitionTime"].clone();
        }
        assert_eq!(restored, status);
        // The pass that restored it has yet to record its Event.
        await_pass(&api, "example");
        an_idle_pass_writes_nothing(&scene, &api);
    });
}

fn an_idle_pass_writes_nothing(scene: &Scene, api: &Api) {
    let before = scene.plane.raymesh_requests().len();
    let passes = || {
        scene
            .replicas
            .iter()
            .map(|replica| replica.metric(&["raymesh_reconciles_total"]))
            .sum::<f64>()
    };
    let passes_before = passes();
    api.patch(
        Kind::NAMESPACE,
        "asked",
        &json!({"metadata": {"labels": {"unrelated": "change"}}}),
    );
    scene.let_time_pass();
    assert!(
        passes() > passes_before,
        "nothing made the controller look again"
    );
    let writes: Vec<_> = scene
        .plane
        .raymesh_requests()
        .split_off(before)
        .into_iter()
        .filter(rig::Request::is_write)
        .collect();
    assert!(
        !writes.is_empty() && writes.iter().all(|write| write.resource == "leases"),
        "{writes:?}"
    );
}

#[test]
fn somebody_elses_service_is_left_alone() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        scene.install_raymesh_with(&["--enforcement=warn"]);
        let api = &scene.api;
        let theirs = api.create(
            Kind::SERVICE,
            &json!({"metadata": {"name": "example-mesh"}, "spec": {"ports": [{"port": 80}]}}),
        );
        api.create(Kind::RAY_CLUSTER, &cluster("example", 0));
        await_reason(api, "example", "ServiceNameTaken");
        assert_eq!(finding_codes(api, "example")[0], "RM022");
        assert_eq!(api.get(Kind::SERVICE, "example-mesh"), theirs);

        api.delete(Kind::SERVICE, "example-mesh");
        assert!(protocols(&existing(api, Kind::SERVICE, "example-mesh")).contains_key(&6380));
    });
}
