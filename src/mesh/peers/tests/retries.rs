use serde_json::{Value, json};

use crate::model::istio::sidecar::{RAY_PORTS, RETRY_CONNECT, RETRY_CONNECT_KEY};
use crate::scenario::{AMBIENT, OWNED, Scenario, group_with, head_with};

fn asking(value: &str) -> String {
    format!("metadata: {{annotations: {{raymesh.dev/retry-connect: '{value}'}}}}")
}

fn has_the_patch(scenario: &Scenario) -> bool {
    scenario
        .manifests()
        .iter()
        .any(|object| object.to_string().contains(RETRY_CONNECT_KEY))
}

fn next_sidecar_is_marked(scenario: &Scenario) -> bool {
    let mut pod = scenario.new_pod("worker");
    pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
    scenario.admit(&pod).to_string().contains(RETRY_CONNECT)
}

#[test]
fn every_cluster_but_a_ray_services_gets_them_unless_the_annotation_says_otherwise() {
    let owned_by = |kind| {
        format!(
            "metadata: {{ownerReferences: {}}}",
            OWNED.replace("RayCluster", kind)
        )
    };
    for (edit, second_edit, expected, codes) in [
        (String::new(), String::new(), true, ""),
        (owned_by("RayJob"), String::new(), true, ""),
        (owned_by("RayService"), String::new(), false, ""),
        (owned_by("RayService"), asking("true"), true, ""),
        (String::new(), asking("no"), true, "RM021"),
        (
            head_with("{env: [{name: PACKAGES, value: lightgbm}]}"),
            asking("false"),
            false,
            "RM025",
        ),
    ] {
        let mut scenario = Scenario::new(&edit);
        scenario.edit(&second_edit);
        let outcome = (
            has_the_patch(&scenario),
            next_sidecar_is_marked(&scenario),
            scenario.codes(),
        );
        assert_eq!(
            outcome,
            (expected, expected, codes.to_owned()),
            "{edit} {second_edit}"
        );
    }
}

#[test]
fn a_sidecar_is_told_which_ports_are_rays() {
    let scenario = Scenario::new(&group_with(
        "{rayStartParams: {node-manager-port: '7000', worker-port-list: '20005,20001'}}",
    ));
    let spared = r#"{"RAYMESH_FIXED_PORTS":[6381,6382,6383,7000,52365],"RAYMESH_WORKER_PORTS":[20001,20005]}"#;
    let mut pod = scenario.new_pod("worker");
    pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
    let pod = scenario.admit(&pod);
    let env = pod["spec"]["initContainers"][0]["env"].as_array().unwrap();
    let value = |name| {
        env.iter()
            .find(|variable| variable["name"] == name)
            .map_or(Value::Null, |variable| variable["value"].clone())
    };
    assert_eq!(
        [RETRY_CONNECT, RAY_PORTS].map(value),
        ["except-ray", spared]
    );
}

#[test]
fn an_istio_that_is_too_old_for_them_is_reported() {
    for (tag, edit, expected) in [
        ("1.25.5-distroless", "true", "RM096"),
        ("1.26.0", "true", ""),
        ("1.25.5", "false", ""),
    ] {
        let mut scenario = Scenario::new(&asking(edit));
        scenario.run_pod("head", |pod| {
            pod["spec"]["initContainers"][0]["image"] = format!("istio/proxyv2:{tag}").into();
        });
        assert_eq!(scenario.codes(), expected, "{tag} {edit}");
    }
}

#[test]
fn only_a_cluster_with_an_envoy_filter_gets_them() {
    let mut scenario = Scenario::new(&asking("true"));
    assert!(scenario.retries_connects());
    scenario.settings.envoy_filters = false;
    assert!(!scenario.retries_connects());
    assert!(
        !Scenario::new(&asking("true"))
            .label_namespace(AMBIENT)
            .retries_connects()
    );
}

#[test]
fn a_pod_keeps_them_until_it_is_gone() {
    let marked_and_draining = |pod: &mut Value| {
        pod["spec"]["initContainers"][0]["env"] = json!([{"name": RETRY_CONNECT, "value": "true"}]);
        pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    };
    let mut scenario = Scenario::new(&asking("true"));
    scenario
        .run_pod("worker", marked_and_draining)
        .edit(&asking("false"));
    assert!(has_the_patch(&scenario) && !next_sidecar_is_marked(&scenario));
    assert!(!has_the_patch(scenario.delete_pods()));
}
