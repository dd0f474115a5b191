//! The level that a cluster gets, and what that does to a Pod.

use rig::Raymesh;
use rig::objects::{flags, hostname, label, text};
use rig::verdicts::codes;
use serde_json::{Value, json};

use crate::golden;
use crate::manifests::{self, annotated, at_l7, cluster, findings, head, owner, rendered};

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
    level_under(&[], facts)
}

fn level_under(flags: &[&str], facts: &[Value]) -> String {
    let pod = golden::pod("after-a-command");
    let admitted = Raymesh::standalone_with(facts, flags).mutate(&pod).object;
    if admitted == pod {
        "off".to_owned()
    } else {
        label(&admitted, "raymesh.dev/level").to_owned()
    }
}

#[test]
fn the_namespace_decides_first() {
    for (metadata, expected) in [
        (json!({"labels": {"istio-injection": "enabled"}}), "mtls"),
        (
            json!({"labels": {"istio.io/dataplane-mode": "ambient"}}),
            "plain",
        ),
        (json!({}), "off"),
        (
            json!({"annotations": {"raymesh.dev/level": "mtls"}}),
            "mtls",
        ),
        (json!({"annotations": {"raymesh.dev/level": "l7"}}), "l7"),
        (
            json!({"labels": {"istio.io/rev": "a"}, "annotations": {"raymesh.dev/level": "off"}}),
            "off",
        ),
    ] {
        assert_eq!(
            level(&[namespace(&metadata), golden::cluster()]),
            expected,
            "{metadata}"
        );
    }
}

#[test]
fn a_preference_for_l7_steps_down_only_where_a_name_cannot_work() {
    let pod = format!("{WORKERS}/template/spec");
    let ray = format!("{HEAD}/template/spec/containers/0");
    let worker_ray = format!("{pod}/containers/0");
    let autoscaling = ("/spec", "enableInTreeAutoscaling", json!(true));
    let image = |image: &str| (ray.as_str(), "image", json!(image));
    let env = |name: &str| (ray.as_str(), "env", json!([{"name": name, "value": "1"}]));
    let address = |address: &str| {
        (
            WORKERS,
            "rayStartParams",
            json!({"node-ip-address": address}),
        )
    };
    let tpu = (
        worker_ray.as_str(),
        "resources",
        json!({"limits": {"google.com/tpu": 4}}),
    );
    for (edits, expected) in [
        (vec![autoscaling.clone()], "l7"),
        (
            vec![autoscaling.clone(), image("rayproject/ray:2.47.1")],
            "mtls",
        ),
        (vec![autoscaling.clone(), image("acme/ray:7")], "l7"),
        (
            vec![
                autoscaling.clone(),
                image("acme/ray:7"),
                ("/spec", "rayVersion", json!("")),
            ],
            "mtls",
        ),
        (
            vec![
                autoscaling.clone(),
                ("/spec", "autoscalerOptions", json!({"version": "v1"})),
            ],
            "mtls",
        ),
        (
            vec![
                autoscaling,
                image("rayproject/ray:2.46.0"),
                env("RAY_enable_autoscaler_v2"),
            ],
            "l7",
        ),
        (vec![env("RAY_USE_TLS")], "mtls"),
        (
            vec![("/spec", "tlsOptions", json!({"enabled": true}))],
            "mtls",
        ),
        (vec![address("$MY_POD_IP")], "mtls"),
        (vec![(&pod, "subdomain", json!("mine"))], "mtls"),
        (vec![(&pod, "hostname", json!("mine"))], "l7"),
        (
            vec![
                (&pod, "hostname", json!("mine")),
                (WORKERS, "replicas", json!(2)),
            ],
            "mtls",
        ),
        (vec![tpu.clone()], "l7"),
        (vec![tpu.clone(), (WORKERS, "numOfHosts", json!(4))], "mtls"),
        (
            vec![
                tpu,
                (
                    "/metadata",
                    "annotations",
                    json!({"raymesh.dev/level": "l7"}),
                ),
                (WORKERS, "numOfHosts", json!(4)),
            ],
            "mtls",
        ),
        (vec![(&pod, "hostNetwork", json!(true))], "off"),
        (vec![address("$(hostname --fqdn)")], "off"),
        (
            vec![
                env("RAY_USE_TLS"),
                (
                    "/metadata",
                    "annotations",
                    json!({"raymesh.dev/level": "l7"}),
                ),
            ],
            "mtls",
        ),
    ] {
        assert_eq!(
            level_under(&["--prefer-l7"], &[edited(&edits)]),
            expected,
            "{edits:?}"
        );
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
    assert_eq!(level(&[cluster, service("10.96.0.9")]), "mtls");
}

#[test]
fn a_living_pod_holds_its_level() {
    let mut head = Raymesh::standalone(&[golden::at_l7()])
        .mutate(&golden::pod("headgroup"))
        .object;
    assert_eq!(level(&[golden::cluster(), head.clone()]), "l7");
    head["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert_eq!(level(&[golden::cluster(), head]), "mtls");
}

#[test]
fn each_level_adds_its_own_flags() {
    let pod = golden::pod("after-a-command");
    let added = |level| {
        let admitted = Raymesh::standalone(&[golden::annotated(&[("level", level)])])
            .mutate(&pod)
            .object;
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

/// Returns the level of the first manifest, and the reason for it.
fn decision(manifests: &[Value], flags: &[&str]) -> [String; 2] {
    let objects = rendered(manifests, flags);
    let status = &objects
        .iter()
        .find(|object| object["kind"] == "RayMesh")
        .unwrap()["status"];
    ["level", "levelReason"].map(|field| text(&status[field]).to_owned())
}

fn namespace_at(level: &str) -> Value {
    let namespace = manifests::namespace("{istio-injection: enabled}");
    annotated(namespace, &format!("{{raymesh.dev/level: {level}}}"))
}

#[test]
fn the_flag_caps_a_preference_and_annotations_override_both() {
    let stock = || vec![cluster("{}")];
    let at_mtls = annotated(cluster("{}"), "{raymesh.dev/level: mtls}");
    for (flags, manifests, expected) in [
        (&[][..], stock(), "mtls"),
        (&["--default-level=l7"], stock(), "mtls"),
        (&["--default-level=plain"], stock(), "plain"),
        (&["--prefer-l7"], stock(), "l7"),
        (&["--prefer-l7=true"], stock(), "l7"),
        (&["--prefer-l7=false"], stock(), "mtls"),
        (&["--prefer-l7", "--default-level=mtls"], stock(), "mtls"),
        (&["--prefer-l7"], vec![at_mtls.clone()], "mtls"),
        (
            &["--prefer-l7"],
            vec![cluster("{}"), namespace_at("mtls")],
            "mtls",
        ),
        (&["--default-level=plain"], vec![at_l7(cluster("{}"))], "l7"),
        (
            &["--default-level=plain"],
            vec![cluster("{}"), namespace_at("l7")],
            "l7",
        ),
        (&[], vec![at_mtls, namespace_at("l7")], "mtls"),
    ] {
        assert_eq!(
            decision(&manifests, flags)[0],
            expected,
            "{flags:?} {manifests:?}"
        );
    }
    assert!(
        Raymesh::run(&["check", "--default-level=auto", "-"], b"")
            .stderr
            .contains("expected l7, mtls")
    );

    let example = rig::generated::repository_file("examples/raycluster.yaml");
    let output = Raymesh::command(&["render"])
        .arg(example)
        .env("RAYMESH_PREFER_L7", "true")
        .output()
        .unwrap();
    assert!(
        output
            .stdout
            .starts_with(b"# RayCluster example: level l7,"),
        "{output:?}"
    );
}

#[test]
fn an_obstacle_is_named_under_a_preference_and_refused_only_if_the_resource_asks() {
    let unseen_start =
        "{template: {metadata: {annotations: {ray.io/overwrite-container-cmd: 'true'}}}}";
    for (resource, obstacle, advice) in [
        (
            cluster("{enableInTreeAutoscaling: true, autoscalerOptions: {version: v1}}"),
            "autoscaler",
            None,
        ),
        (cluster("{tlsOptions: {enabled: true}}"), "TLS", None),
        (
            head("{template: {spec: {subdomain: mine}}}", "{}"),
            "subdomain",
            None,
        ),
        (
            head(unseen_start, "{command: [/start.sh]}"),
            "start",
            Some("RM030"),
        ),
    ] {
        for (manifests, flags) in [
            (vec![resource.clone()], &["--prefer-l7"][..]),
            (vec![resource.clone(), namespace_at("l7")], &[]),
        ] {
            let [level, reason] = decision(&manifests, flags);
            assert!(
                level == "mtls" && reason.contains(obstacle),
                "{level}, because {reason}"
            );
            assert_eq!(
                codes(&findings(&manifests, flags)),
                Vec::from_iter(advice),
                "{obstacle}"
            );
        }
        if advice.is_none() {
            assert_eq!(
                codes(&findings(&[at_l7(resource)], &[])),
                ["RM020"],
                "{obstacle}"
            );
        }
    }
}

#[test]
fn software_and_hardware_choose_no_level() {
    for (resource, at_l7) in [
        (cluster("{}"), None),
        (head("{}", "{image: vllm/vllm-openai}"), Some("RM024")),
        (
            owner(
                "RayJob",
                &cluster("{}"),
                "{entrypoint: python train_lightgbm.py}",
            ),
            Some("RM024"),
        ),
        (
            head("{}", "{resources: {limits: {nvidia.com/gpu: 1}}}"),
            None,
        ),
        (head("{}", "{resources: null}"), None),
    ] {
        let manifests = [resource];
        assert_eq!(
            decision(&manifests, &[]),
            ["mtls", "the Pods get Istio sidecars"]
        );
        assert_eq!(
            decision(&manifests, &["--prefer-l7"])[0],
            "l7",
            "{manifests:?}"
        );
        assert_eq!(
            codes(&findings(&manifests, &["--prefer-l7"])),
            Vec::from_iter(at_l7)
        );
    }
}
