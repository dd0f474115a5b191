use serde_json::{Value, json};

use crate::istio::sidecar::{RETRY_CONNECT, RETRY_CONNECT_KEY};
use crate::scenario::{AMBIENT, AT_MTLS, Scenario, head_with};

fn asking(value: &str) -> String {
    format!("metadata: {{annotations: {{raymesh.dev/retry-connect: '{value}'}}}}")
}

fn has_the_patch(scenario: &Scenario) -> bool {
    scenario.manifests().iter().any(|object| object.to_string().contains(RETRY_CONNECT_KEY))
}

fn next_sidecar_is_marked(scenario: &Scenario) -> bool {
    let mut pod = scenario.new_pod("worker");
    pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
    scenario.admit(&pod).to_string().contains(RETRY_CONNECT)
}

#[test]
fn lightgbm_gets_them_unless_the_annotation_says_otherwise() {
    let lightgbm = head_with("{env: [{name: PACKAGES, value: lightgbm}]}");
    for (edit, second_edit, expected, codes) in [
        (lightgbm.clone(), String::new(), true, ""),
        (head_with("{image: vllm/vllm-openai, args: [train_lgbm.py]}"), String::new(), true, ""),
        (head_with("{env: [{name: PACKAGES, value: vllm lightgbm}]}"), String::new(), true, ""),
        (head_with("{image: vllm/vllm-openai}"), String::new(), false, ""),
        (AT_MTLS.to_owned(), String::new(), false, ""),
        (AT_MTLS.to_owned(), asking("true"), true, ""),
        (AT_MTLS.to_owned(), asking("yes"), false, "RM021"),
        (lightgbm, asking("false"), false, "RM025"),
    ] {
        let mut scenario = Scenario::new(&edit);
        scenario.edit(&second_edit);
        let outcome = (has_the_patch(&scenario), next_sidecar_is_marked(&scenario), scenario.codes());
        assert_eq!(outcome, (expected, expected, codes.to_owned()), "{edit} {second_edit}");
    }
}

#[test]
fn only_a_cluster_with_an_envoy_filter_gets_them() {
    let mut scenario = Scenario::new(&asking("true"));
    assert!(scenario.plan().retries_connects);
    scenario.settings.envoy_filters = false;
    assert!(!scenario.plan().retries_connects);
    assert!(!Scenario::new(&asking("true")).label_namespace(AMBIENT).plan().retries_connects);
}

#[test]
fn a_pod_keeps_them_until_it_is_gone() {
    let marked_and_draining = |pod: &mut Value| {
        pod["spec"]["initContainers"][0]["env"] = json!([{"name": RETRY_CONNECT, "value": "true"}]);
        pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    };
    let mut scenario = Scenario::new(&asking("true"));
    scenario.run_pod("worker", marked_and_draining).edit(&asking("false"));
    assert!(has_the_patch(&scenario) && !next_sidecar_is_marked(&scenario));
    assert!(!has_the_patch(scenario.delete_pods()));
}
