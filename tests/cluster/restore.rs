//! A cluster's objects come back without their owner references.

use rig::objects::{items, name, protocols, text};
use rig::{Api, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::ownership::OWNED;
use crate::scene::{
    Scene, await_pass, await_peers, await_reason, cluster, existing, finding_codes, names, peers,
    pods, ready_cluster, run_pods, scale, with_sidecars,
};

/// The kinds in Velero's order: Pods and Services early, and custom resources by name.
const KINDS: [Kind; 8] = [
    Kind::POD,
    Kind::SERVICE,
    Kind::AUTHORIZATION_POLICY,
    Kind::DESTINATION_RULE,
    Kind::ENVOY_FILTER,
    Kind::RAY_CLUSTER,
    Kind::RAY_MESH,
    Kind::VIRTUAL_SERVICE,
];

type Backup = Vec<(Kind, Value)>;

/// A namespace's objects, as Velero submits them: with no status, owner or server-set metadata.
fn back_up(api: &Api) -> Backup {
    let mut backup = Vec::new();
    for kind in KINDS {
        for mut object in api.list(kind, "") {
            let meta = object["metadata"].take();
            object["metadata"] = json!({"name": meta["name"], "labels": meta["labels"], "annotations": meta["annotations"]});
            object["metadata"]["labels"]["velero.io/restore-name"] = "nightly".into();
            object.as_object_mut().unwrap().remove("status");
            backup.push((kind, object));
        }
    }
    backup
}

fn restore(api: &Api, backup: &Backup) {
    for (kind, object) in backup {
        // Velero skips an object that a controller has already made again.
        if let Err(error) = api.call("POST", *kind, "", object) {
            assert!(error.contains("AlreadyExists"), "{error}");
        }
    }
}

fn delete_everything(api: &Api) {
    api.delete(Kind::RAY_CLUSTER, "example");
    // The garbage collector may not know the CRDs yet, and a reconcile in flight may add an object.
    let left = || {
        for kind in KINDS {
            for name in names(api, kind) {
                _ = api.call("DELETE", kind, &format!("/{name}"), &Value::Null);
            }
        }
        KINDS.map(|kind| names(api, kind)).concat()
    };
    until("the namespace to be empty", left, Vec::is_empty);
}

/// Sees that the cluster `example` is whole, and can grow.
fn works(api: &Api) {
    run_pods(api, "example", 2);
    await_reason(api, "example", "InPlace");
    let uid = api.get(Kind::RAY_CLUSTER, "example")["metadata"]["uid"].take();
    let for_the_head =
        [Kind::DESTINATION_RULE, Kind::VIRTUAL_SERVICE].map(|kind| (kind, "example-mesh-head"));
    for (kind, name) in OWNED.into_iter().chain(for_the_head) {
        let owner = || api.get(kind, name)["metadata"]["ownerReferences"][0]["uid"].take();
        until("an object of the new cluster", owner, |owner| *owner == uid);
    }
    scale(api, "example", 2);
    run_pods(api, "example", 3);
    await_peers(api, 3);
    await_pass(api, "example");
    await_reason(api, "example", "InPlace");
    assert_eq!(
        api.get(Kind::RAY_MESH, "example")["status"]["nodes"]["total"],
        3
    );
    assert_eq!(finding_codes(api, "example"), [""; 0]);
}

fn is_a_pod(object: &Value) -> bool {
    !items(&object["spec"]["containers"]).is_empty()
}

#[test]
fn a_restored_cluster_works_with_no_step_from_the_user() {
    Sandbox::test(|sandbox| {
        let from_a_backup = |api: &Api, has_pods: bool| {
            ready_cluster(api, 1);
            await_pass(api, "example");
            let mut backup = back_up(api);
            backup.retain(|(_, object)| has_pods || !is_a_pod(object));
            let before = names(api, Kind::POD);
            delete_everything(api);
            restore(api, &backup);
            pods(api, "example", 2);
            assert_eq!(names(api, Kind::POD) == before, has_pods);
            works(api);
        };
        Scene::with_istio(sandbox, &["--default-access=namespace"]).side_by_side(&[
            ("with-pods", &|api| from_a_backup(api, true)),
            ("without-pods", &|api| from_a_backup(api, false)),
            ("look-alike", &a_strangers_look_alike_is_not_taken_over),
        ]);
    });
}

#[test]
fn orphans_keep_running_and_are_taken_up_by_a_namesake() {
    Sandbox::test(|sandbox| {
        let flags = ["--default-access=namespace"];
        let mut scene = Scene::with_istio(sandbox, &flags);
        let api = &scene.api.clone();
        ready_cluster(api, 1);
        await_peers(api, 2);
        let uids = || {
            OWNED[..5]
                .iter()
                .map(|&(kind, name)| api.get(kind, name)["metadata"]["uid"].take())
                .collect::<Vec<_>>()
        };
        let before = uids();
        await_the_garbage_collector(api);

        scene.plane.kubectl(&[
            "delete",
            "raycluster/example",
            "--namespace=ml",
            "--cascade=orphan",
        ]);
        until(
            "the status to go",
            || api.get(Kind::RAY_MESH, "example"),
            Value::is_null,
        );
        assert_eq!(peers(api, "example").len(), 2);
        // A new replica remembers nothing of the objects' owner.
        scene.restart_raymesh_with(&flags);
        api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 1)));
        works(api);
        assert_eq!(uids(), before);
    });
}

/// The garbage collector looks for new CRDs each 30 s, and orphans only the kinds that it knows.
fn await_the_garbage_collector(api: &Api) {
    let gone = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone", "controller": true});
    let metadata = json!({"name": "probe", "ownerReferences": [gone]});
    api.create(
        Kind::RAY_MESH,
        &json!({"apiVersion": "raymesh.dev/v1alpha1", "kind": "RayMesh", "metadata": metadata}),
    );
    until(
        "its collection",
        || api.get(Kind::RAY_MESH, "probe"),
        Value::is_null,
    );
}

/// The look-alikes have the names and labels of restored objects, but nothing that raymesh recorded.
fn a_strangers_look_alike_is_not_taken_over(api: &Api) {
    ready_cluster(api, 1);
    await_pass(api, "example");
    let mut backup = back_up(api);
    delete_everything(api);
    backup.retain(|(_, object)| {
        is_a_pod(object) || ["example-mesh", "example-head-svc"].contains(&name(object))
    });
    for (_, object) in &mut backup {
        object["metadata"]["annotations"] = Value::Null;
        if name(object) == "example-head-svc" {
            for port in object["spec"]["ports"].as_array_mut().unwrap() {
                port["appProtocol"] = "tcp".into();
            }
        }
    }
    restore(api, &backup);
    run_pods(api, "example", 2);
    let stored = || {
        Vec::from_iter(
            backup
                .iter()
                .map(|(kind, object)| api.get(*kind, name(object))),
        )
    };
    let before = stored();

    let mut manifest = with_sidecars(cluster("example", 1));
    let denial = api
        .call("POST", Kind::RAY_CLUSTER, "", &manifest)
        .unwrap_err();
    assert!(denial.contains("RM022"), "{denial}");
    manifest["metadata"]["annotations"] = json!({"raymesh.dev/ignore": "RM022"});
    api.create(Kind::RAY_CLUSTER, &manifest);
    existing(api, Kind::RAY_MESH, "example");
    await_pass(api, "example");
    assert_eq!(stored(), before);
    assert_eq!(
        protocols(&api.get(Kind::SERVICE, "example-head-svc"))[&8265],
        "tcp"
    );
    let status = api.get(Kind::RAY_MESH, "example")["status"].take();
    assert_eq!(
        (
            text(&status["conditions"][0]["status"]),
            &status["nodes"]["total"]
        ),
        ("False", &json!(0))
    );
}
