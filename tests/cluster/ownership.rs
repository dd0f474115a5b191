//! An object is raymesh's if it has one of a cluster's own names and that cluster's uid controls it.
//! Labels decide nothing.

use rig::objects::{items, name, protocols};
use rig::{Api, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_pass, await_reason, cluster, controlled_by, existing,
    ignored_by_kuberay, peer_authentication, ready_cluster, with_sidecars,
};

/// One object of each kind that raymesh owns for the cluster `example`.
pub const OWNED: [(Kind, &str); 6] = [
    (Kind::SERVICE, "example-mesh"),
    (Kind::DESTINATION_RULE, "example-mesh"),
    (Kind::VIRTUAL_SERVICE, "example-mesh"),
    (Kind::ENVOY_FILTER, "example-mesh"),
    (Kind::AUTHORIZATION_POLICY, "example-mesh"),
    (Kind::RAY_MESH, "example"),
];

fn our_labels() -> Value {
    json!({"app.kubernetes.io/managed-by": "raymesh", "ray.io/cluster": "example"})
}

#[test]
fn a_label_makes_no_object_ours() {
    Sandbox::test(|sandbox| {
        Scene::with_istio(sandbox, &[]).side_by_side(&[
            ("policy", &a_labelled_policy_is_still_judged),
            ("service", &a_labelled_service_is_left_alone),
            ("copy", &|api| a_copy_of_our_rule_is_the_users(api, false)),
            ("owned-copy", &|api| {
                a_copy_of_our_rule_is_the_users(api, true);
            }),
            ("other-cluster", &another_clusters_service_is_not_patched),
        ]);
    });
}

#[test]
fn our_objects_keep_what_others_add_and_follow_the_clusters_uid() {
    Sandbox::test(|sandbox| {
        Scene::with_istio(sandbox, &["--default-access=namespace"]).side_by_side(&[
            ("additions", &the_additions_of_others_survive_an_update),
            ("recreated", &a_cluster_can_be_recreated_at_once),
        ]);
    });
}

fn a_labelled_policy_is_still_judged(api: &Api) {
    let stored = ready_cluster(api, 0);
    let labelled = json!({"name": "labelled", "labels": our_labels()});
    // raymesh makes no PeerAuthentication, so even its own name and owner do not make one its own.
    let owned = json!({"name": "example-mesh", "ownerReferences": [controlled_by(&stored)]});
    for metadata in [labelled, owned] {
        let mut policy = peer_authentication("DISABLE");
        policy["metadata"] = metadata;
        let policy = api.create(Kind::PEER_AUTHENTICATION, &policy);
        await_reason(api, "example", "MtlsTurnedOff");
        api.delete(Kind::PEER_AUTHENTICATION, name(&policy));
        await_reason(api, "example", "InPlace");
    }
}

fn a_labelled_service_is_left_alone(api: &Api) {
    let service = json!({
        "metadata": {"name": "example-mesh", "labels": our_labels()},
        "spec": {"clusterIP": "None", "ports": [{"port": 80}]},
    });
    let theirs = api.create(Kind::SERVICE, &service);
    api.create(Kind::RAY_CLUSTER, &ignored_by_kuberay(at_level("off", 0)));
    await_pass(api, "example");
    assert_eq!(api.get(Kind::SERVICE, "example-mesh"), theirs);

    // The clash of names is an error, so the edit would be denied unless it is ignored.
    let annotations = json!({"raymesh.dev/level": "l7", "raymesh.dev/ignore": "RM022"});
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"metadata": {"annotations": annotations}}),
    );
    await_reason(api, "example", "ServiceNameTaken");
    await_pass(api, "example");
    assert_eq!(api.get(Kind::SERVICE, "example-mesh"), theirs);
}

fn a_copy_of_our_rule_is_the_users(api: &Api, keeps_the_owner: bool) {
    let stored = ready_cluster(api, 0);
    let mut copy = existing(api, Kind::DESTINATION_RULE, "example-mesh");
    copy["metadata"] = json!({"name": "copy", "labels": copy["metadata"]["labels"]});
    if keeps_the_owner {
        copy["metadata"]["ownerReferences"] = json!([controlled_by(&stored)]);
    }
    copy["spec"]["trafficPolicy"]["tls"]["mode"] = "DISABLE".into();
    let theirs = api.create(Kind::DESTINATION_RULE, &copy);

    assert!(await_reason(api, "example", "MtlsTurnedOff").contains("/copy"));
    until(
        "our rule to yield",
        || api.get(Kind::DESTINATION_RULE, "example-mesh"),
        Value::is_null,
    );
    await_pass(api, "example");
    assert_eq!(api.get(Kind::DESTINATION_RULE, "copy"), theirs);
}

fn another_clusters_service_is_not_patched(api: &Api) {
    let stored = ready_cluster(api, 0);
    let other = api.create(Kind::RAY_CLUSTER, &ignored_by_kuberay(cluster("other", 0)));
    for (name, owner) in [("theirs", &other), ("ours", &stored)] {
        let service = json!({
            "metadata": {"name": name, "ownerReferences": [controlled_by(owner)]},
            "spec": {"selector": {"ray.io/cluster": "example"}, "ports": [{"name": "dashboard", "port": 8265}]},
        });
        api.create(Kind::SERVICE, &service);
    }
    await_pass(api, "example");
    await_pass(api, "other");
    assert_eq!(protocols(&api.get(Kind::SERVICE, "ours"))[&8265], "http");
    assert_eq!(protocols(&api.get(Kind::SERVICE, "theirs"))[&8265], "");
}

fn the_additions_of_others_survive_an_update(api: &Api) {
    let stored = ready_cluster(api, 0);
    let account = api.get(Kind::SERVICE_ACCOUNT, "default")["metadata"]["uid"].take();
    let second_owner =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": account});
    // Each edit also takes a label of ours away and spoils the contents, which forces an update.
    let metadata = json!({
        "labels": {"cost-center": "ml", "ray.io/cluster": null},
        "annotations": {"example.com/reviewed": "yes"},
        "ownerReferences": [controlled_by(&stored), second_owner],
    });
    let damage: [Value; OWNED.len()] = [
        json!({"spec": {"publishNotReadyAddresses": false}}),
        json!({"spec": {"exportTo": ["*"]}}),
        json!({"spec": {"exportTo": ["*"]}}),
        json!({"spec": {"configPatches": null}}),
        json!({"spec": {"action": "AUDIT"}}),
        json!({"status": {"level": "off"}}),
    ];
    await_pass(api, "example");
    let mut lost = Vec::new();
    for ((kind, name), mut edit) in OWNED.into_iter().zip(damage) {
        let contents = |object: &Value| json!([object["spec"], object["status"]["level"]]);
        let right = contents(&api.get(kind, name));
        edit["metadata"] = metadata.clone();
        assert_ne!(contents(&api.patch(kind, name, &edit)), right);

        let repaired = until(
            "its repair",
            || api.get(kind, name),
            |now| contents(now) == right,
        );
        let now = &repaired["metadata"];
        assert_eq!(now["labels"]["ray.io/cluster"], "example");
        let owners = items(&now["ownerReferences"]);
        let is_intact = now["labels"]["cost-center"] == "ml"
            && now["annotations"]["example.com/reviewed"] == "yes"
            && owners.contains(&second_owner)
            && owners.contains(&controlled_by(&stored));
        if !is_intact {
            lost.push(repaired["kind"].clone());
        }
    }
    assert!(lost.is_empty(), "an update took additions from {lost:?}");
}

/// The old cluster's mesh Service is still there when the new cluster is validated.
fn a_cluster_can_be_recreated_at_once(api: &Api) {
    let manifest = ignored_by_kuberay(with_sidecars(cluster("example", 0)));
    let await_objects_of = |stored: &Value| {
        for (kind, name) in OWNED {
            let owner = || api.get(kind, name)["metadata"]["ownerReferences"][0]["uid"].clone();
            until("an object of the new cluster", owner, |uid| {
                *uid == stored["metadata"]["uid"]
            });
        }
    };
    await_objects_of(&api.create(Kind::RAY_CLUSTER, &manifest));
    api.delete(Kind::RAY_CLUSTER, "example");
    await_objects_of(&api.create(Kind::RAY_CLUSTER, &manifest));

    // A finalizer keeps the garbage collector from winning the race.
    let set_finalizers = |finalizers: Value| {
        api.patch(
            Kind::SERVICE,
            "example-mesh",
            &json!({"metadata": {"finalizers": finalizers}}),
        );
    };
    set_finalizers(json!(["example.com/linger"]));
    api.delete(Kind::RAY_CLUSTER, "example");
    let stored = api.create(Kind::RAY_CLUSTER, &manifest);
    set_finalizers(Value::Null);
    await_objects_of(&stored);
}
