//! The level that a cluster gets, and what that does to a Pod.

use rig::Raymesh;
use rig::objects::{flags, hostname, label};
use serde_json::{Value, json};

use crate::golden;

const HEAD: &str = "/spec/headGroupSpec";
const WORKERS: &str = "/spec/workerGroupSpecs/0";

fn edited(edits: &[(&str, &str, Value)]) -> Value {
    let mut cluster = golden::cluster();
    for (parent, field, value) in edits {
        cluster.pointer_mut(parent).unwrap()[field] = value.clone();
    }
    cluster
}

fn namespace(metadata: &Value) -> Value {
    let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    namespace["metadata"]["name"] = "ml".into();
    namespace
}

fn level(facts: &[Value]) -> String {
    let pod = golden::pod("after-a-command");
    let admitted = Raymesh::standalone(facts).mutate(&pod).object;
    if admitted == pod { "off".to_owned() } else { label(&admitted, "raymesh.dev/level").to_owned() }
}

#[test]
fn the_namespace_decides_first() {
    for (metadata, expected) in [
        (json!({"labels": {"istio-injection": "enabled"}}), "l7"),
        (json!({"labels": {"istio.io/dataplane-mode": "ambient"}}), "plain"),
        (json!({}), "off"),
        (json!({"annotations": {"raymesh.dev/level": "mtls"}}), "mtls"),
        (json!({"labels": {"istio.io/rev": "a"}, "annotations": {"raymesh.dev/level": "off"}}), "off"),
    ] {
        assert_eq!(level(&[namespace(&metadata), golden::cluster()]), expected, "{metadata}");
    }
}

#[test]
fn auto_steps_down_where_a_name_cannot_work() {
    let pod = format!("{WORKERS}/template/spec");
    let ray = format!("{HEAD}/template/spec/containers/0");
    let worker_ray = format!("{pod}/containers/0");
    let autoscaling = ("/spec", "enableInTreeAutoscaling", json!(true));
    let image = |image: &str| (ray.as_str(), "image", json!(image));
    let env = |name: &str| (ray.as_str(), "env", json!([{"name": name, "value": "1"}]));
    let address = |address: &str| (WORKERS, "rayStartParams", json!({"node-ip-address": address}));
    let tpu = (worker_ray.as_str(), "resources", json!({"limits": {"google.com/tpu": 4}}));
    for (edits, expected) in [
        (vec![autoscaling.clone()], "l7"),
        (vec![autoscaling.clone(), image("rayproject/ray:2.47.1")], "mtls"),
        (vec![autoscaling.clone(), image("acme/ray:7")], "mtls"),
        (vec![autoscaling.clone(), image("acme/ray:7"), ("/spec", "rayVersion", json!(""))], "mtls"),
        (vec![autoscaling.clone(), ("/spec", "autoscalerOptions", json!({"version": "v1"}))], "mtls"),
        (vec![autoscaling, image("rayproject/ray:2.46.0"), env("RAY_enable_autoscaler_v2")], "l7"),
        (vec![env("RAY_USE_TLS")], "mtls"),
        (vec![("/spec", "tlsOptions", json!({"enabled": true}))], "mtls"),
        (vec![address("$MY_POD_IP")], "mtls"),
        (vec![(&pod, "subdomain", json!("mine"))], "mtls"),
        (vec![(&pod, "hostname", json!("mine"))], "l7"),
        (vec![(&pod, "hostname", json!("mine")), (WORKERS, "replicas", json!(2))], "mtls"),
        (vec![tpu.clone()], "mtls"),
        (
            vec![
                tpu,
                ("/metadata", "annotations", json!({"raymesh.dev/level": "l7"})),
                (WORKERS, "numOfHosts", json!(4)),
            ],
            "mtls",
        ),
        (vec![(&pod, "hostNetwork", json!(true))], "off"),
        (vec![address("$(hostname --fqdn)")], "off"),
        (vec![env("RAY_USE_TLS"), ("/metadata", "annotations", json!({"raymesh.dev/level": "l7"}))], "mtls"),
    ] {
        assert_eq!(level(&[edited(&edits)]), expected, "{edits:?}");
    }
}

#[test]
fn a_hand_made_service_turns_it_off() {
    let service = |cluster_ip| {
        let spec = json!({"clusterIP": cluster_ip, "selector": {"ray.io/cluster": "forms"}, "ports": [{"port": 6380}]});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "mine", "namespace": "ml"}, "spec": spec})
    };
    let cluster = edited(&[(HEAD, "rayStartParams", json!({"node-manager-port": "6380"}))]);
    assert_eq!(level(&[cluster.clone(), service("None")]), "off");
    assert_eq!(level(&[cluster, service("10.96.0.9")]), "l7");
}

#[test]
fn a_living_pod_holds_its_level() {
    let mut head = Raymesh::standalone(&[golden::annotated(&[("level", "mtls")])])
        .mutate(&golden::pod("headgroup"))
        .object;
    assert_eq!(level(&[golden::cluster(), head.clone()]), "mtls");
    head["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert_eq!(level(&[golden::cluster(), head]), "l7");
}

#[test]
fn each_level_adds_its_own_flags() {
    let pod = golden::pod("after-a-command");
    let added = |level| {
        let admitted = Raymesh::standalone(&[golden::annotated(&[("level", level)])]).mutate(&pod).object;
        assert_eq!(hostname(&admitted), "after-a-command-0");
        let mut added = flags(&admitted);
        added.retain(|flag, _| !flags(&pod).contains_key(flag));
        added
    };
    let plain = added("plain");
    assert_eq!(Vec::from_iter(plain.values()), ["14999", "10002"]);
    let (mtls, mut l7) = (added("mtls"), added("l7"));
    assert!(l7.remove("node-ip-address").is_some());
    assert_eq!(Vec::from_iter(mtls.keys()), Vec::from_iter(l7.keys()));
    assert_eq!(mtls["node-manager-port"], "6380");
}

#[test]
fn the_default_level_comes_from_its_flag() {
    let raymesh = Raymesh::standalone_with(&[golden::cluster()], &["--default-level=mtls"]);
    assert_eq!(label(&raymesh.mutate(&golden::pod("headgroup")).object, "raymesh.dev/level"), "mtls");
    assert!(Raymesh::run(&["check", "--default-level=auto", "-"], b"").stderr.contains("expected l7, mtls"));
}
