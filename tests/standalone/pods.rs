//! Pods that need more than the usual.

use rig::Raymesh;
use rig::objects::{flags, hostname, items, label, named, ray_container};
use serde_json::{Value, json};

use crate::golden;

fn with(group: &str, pointer: &str, field: &str, value: Value) -> Value {
    let mut pod = golden::pod(group);
    pod.pointer_mut(pointer).unwrap()[field] = value;
    pod
}

#[test]
fn strangers_are_left_alone() {
    let raymesh = Raymesh::standalone(&[golden::cluster()]);
    for pod in [
        with(
            "headgroup",
            "/metadata/labels",
            "ray.io/node-type",
            json!("redis-cleanup"),
        ),
        with(
            "generated",
            "/metadata/ownerReferences/0",
            "kind",
            json!("Job"),
        ),
        with(
            "generated",
            "/metadata/labels",
            "raymesh.dev/skip",
            json!("true"),
        ),
        with(
            "generated",
            "/metadata/labels",
            "sidecar.istio.io/inject",
            json!("false"),
        ),
    ] {
        assert_eq!(
            raymesh.mutate(&pod).response,
            json!({"uid": "the-uid", "allowed": true})
        );
    }
    let pod = golden::pod("generated");
    assert_eq!(
        raymesh.review("/mutate", "Pod", &pod, &pod).object,
        pod,
        "an update was patched"
    );
}

#[test]
fn pod_ip_is_added_unless_it_is_there() {
    let raymesh = Raymesh::standalone(&[]);
    let admitted = raymesh.mutate(&golden::pod("generated")).object;
    assert_eq!(
        named(&ray_container(&admitted)["env"], "POD_IP")["valueFrom"]["fieldRef"]["fieldPath"],
        "status.podIP"
    );

    let mut pod = golden::pod("generated");
    pod["spec"]["containers"][0]["env"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"name": "POD_IP", "value": "mine"}));
    let admitted = raymesh.mutate(&pod).object;
    assert_eq!(
        items(&ray_container(&admitted)["env"])
            .iter()
            .filter(|variable| variable["name"] == "POD_IP")
            .count(),
        1
    );
}

#[test]
fn a_later_pass_mends_what_another_webhook_changed() {
    let raymesh = Raymesh::standalone(&[golden::at_l7()]);
    let mut pod = raymesh.mutate(&golden::pod("generated")).object;
    pod["spec"]["hostname"] = "renamed".into();
    let sidecar =
        json!({"name": "added", "ports": [{"containerPort": 6380}, {"containerPort": 15100}]});
    pod["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(sidecar);

    let mended = raymesh.mutate(&pod).object;
    assert_eq!(label(&mended, "raymesh.dev/hostname"), "renamed");
    let flags = flags(&mended);
    assert_eq!(
        flags["node-ip-address"],
        "renamed.forms-mesh.ml.svc.cluster.local"
    );
    assert_eq!(
        [
            &flags["node-manager-port"],
            &flags["min-worker-port"],
            &flags["object-manager-port"]
        ],
        ["6385", "15101", "7001"]
    );
    assert!(!mended.to_string().contains("port=6380"));
}

#[test]
fn a_name_that_is_held_is_not_given_again() {
    const INDEX: &str = "ray.io/worker-group-replica-index";

    let mut holder = Raymesh::standalone(&[golden::cluster()])
        .mutate(&golden::pod("generated"))
        .object;
    holder["metadata"]["name"] = "old".into();
    holder["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let raymesh = Raymesh::standalone(&[golden::cluster(), holder]);
    let mut unindexed = golden::pod("generated");
    unindexed["metadata"]["labels"]
        .as_object_mut()
        .unwrap()
        .remove(INDEX)
        .unwrap();
    assert_eq!(hostname(&raymesh.mutate(&unindexed).object), "generated-1");

    let indexed = |index| with("generated", "/metadata/labels", INDEX, json!(index));
    assert_eq!(
        hostname(&raymesh.mutate(&indexed("5")).object),
        "generated-5"
    );
    assert_eq!(
        hostname(&raymesh.mutate(&indexed("0")).object).len(),
        "generated-".len() + 5
    );
}

/// Live Pods and Services carry these, so they may never change.
#[test]
fn names_that_need_cleaning() {
    let mut pod = with(
        "generated",
        "/metadata/labels",
        "ray.io/group",
        json!("GPU_a"),
    );
    pod["metadata"]["ownerReferences"][0]["name"] = "1.big".into();
    let admitted = Raymesh::standalone_with(&[], &["--prefer-l7"])
        .mutate(&pod)
        .object;
    assert_eq!(
        flags(&admitted)["node-ip-address"],
        "gpu-a-mcfdqk-0.r1-big-vnsjqw-mesh.ml.svc.cluster.local"
    );
}

#[test]
fn a_hostname_is_never_shell() {
    let pod = with("generated", "/spec", "hostname", json!("x; touch owned"));
    let admitted = Raymesh::standalone(&[golden::at_l7()]).mutate(&pod).object;
    assert!(!ray_container(&admitted).to_string().contains("touch"));
}

#[test]
fn the_removed_flag_is_added_only_on_the_tags_word() {
    for (image, expected) in [
        ("rayproject/ray:2.44.1", Some("6384")),
        ("rayproject/ray:2.46.0", None),
        ("acme/ray:2.9.0", None),
    ] {
        let mut cluster = golden::cluster();
        cluster["spec"]["rayVersion"] = "2.9.0".into();
        cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["image"] =
            image.into();
        let raymesh = Raymesh::standalone(&[cluster]);
        let port = |group| {
            flags(
                &raymesh
                    .mutate(&with(group, "/spec/containers/0", "image", json!(image)))
                    .object,
            )
            .remove("dashboard-grpc-port")
        };
        assert_eq!(port("headgroup").as_deref(), expected, "{image}");
        assert_eq!(port("generated"), None);
    }
}
