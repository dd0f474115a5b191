use serde_json::json;

use crate::model::istio::sidecar::INTERCEPTION;
use crate::scenario::{AMBIENT, INJECTED, Scenario, UNLABELLED, head_with};

const BASELINE: &str = "{istio-injection: enabled, pod-security.kubernetes.io/enforce: baseline}";
const PRIVILEGED: &str =
    "{istio-injection: enabled, pod-security.kubernetes.io/enforce: privileged}";
const OFF: &str = "metadata: {annotations: {raymesh.dev/level: 'off'}}";

fn asking(value: &str) -> String {
    format!("metadata: {{annotations: {{raymesh.dev/keep-source-address: {value}}}}}")
}

fn head_in_mode(mode: &str) -> String {
    let metadata = format!("{{annotations: {{{INTERCEPTION}: {mode}}}}}");
    format!("spec: {{headGroupSpec: {{template: {{metadata: {metadata}}}}}}}")
}

/// The interception modes of the next head and the next worker, with `-` for none.
fn modes(scenario: &Scenario) -> String {
    let mode = |node_type| {
        let pod = scenario.admit(&scenario.new_pod(node_type));
        let mode = pod["metadata"]["annotations"][INTERCEPTION].as_str();
        mode.unwrap_or("-").to_owned()
    };
    ["head", "worker"].map(mode).join(" ")
}

#[test]
fn only_the_nodes_that_are_named_get_tproxy_and_only_where_they_would_start() {
    for (value, labels, edit, expected, codes) in [
        ("none", INJECTED, "", "- -", ""),
        ("head", INJECTED, "", "TPROXY -", ""),
        ("all", PRIVILEGED, "", "TPROXY TPROXY", ""),
        ("heads", INJECTED, "", "- -", "RM021"),
        ("all", BASELINE, "", "- -", "RM098"),
        ("none", BASELINE, "", "- -", ""),
        ("all", AMBIENT, "", "- -", ""),
        ("head", INJECTED, OFF, "- -", "RM098"),
        (
            "all",
            INJECTED,
            &head_in_mode("REDIRECT"),
            "REDIRECT TPROXY",
            "RM098",
        ),
        ("head", INJECTED, &head_in_mode("TPROXY"), "TPROXY -", ""),
    ] {
        let mut scenario = Scenario::new(&asking(value));
        scenario.label_namespace(labels).edit(edit);
        let outcome = (modes(&scenario), scenario.codes());
        assert_eq!(
            outcome,
            (expected.into(), codes.into()),
            "{value} {labels} {edit}"
        );
    }
    let mut outside = Scenario::new(&asking("all"));
    assert_eq!(modes(outside.label_namespace(UNLABELLED)), "- -");
}

#[test]
fn a_namespace_can_ask_and_a_resource_can_decline() {
    let mut scenario = Scenario::new("");
    let annotations = "{raymesh.dev/keep-source-address: all}";
    scenario.apply(&format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: ml, labels: {INJECTED}, annotations: {annotations}}}}}"
    ));
    assert_eq!(modes(&scenario), "TPROXY TPROXY");
    assert_eq!(modes(scenario.edit(&asking("none"))), "- -");
}

/// Istio's CNI plugin would set up TPROXY by the annotation, for a sidecar that lacks the privilege.
#[test]
fn a_pod_that_already_has_its_sidecar_is_not_annotated() {
    let scenario = Scenario::new(&asking("all"));
    let mut pod = scenario.new_pod("head");
    pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
    let annotations = &scenario.admit(&pod)["metadata"]["annotations"];
    assert!(annotations.get(INTERCEPTION).is_none(), "{annotations}");
}

#[test]
fn pods_that_started_without_it_are_named_until_they_are_replaced() {
    let mut scenario = Scenario::new(&asking("head"));
    assert_eq!(scenario.start().codes(), "");
    let findings = scenario.edit(&asking("all")).status().findings;
    assert_eq!((findings.len(), findings[0].code.as_str()), (1, "RM098"));
    assert!(
        findings[0].fix.ends_with("delete pods worker-1"),
        "{findings:?}"
    );
    assert_eq!(scenario.delete_pods().start().codes(), "");
}

#[test]
fn a_mention_of_a_library_warns_only_where_it_would_fail() {
    let image = |library| head_with(&format!("{{image: team/{library}}}"));
    let no_workers = "spec: {workerGroupSpecs: []}".to_owned();
    for (library, labels, edit, codes) in [
        ("XGBoost", INJECTED, String::new(), "RM099"),
        ("xgboost", INJECTED, asking("none"), "RM099"),
        ("xgboost", INJECTED, asking("head"), ""),
        ("xgboost", INJECTED, head_in_mode("TPROXY"), ""),
        ("xgboost", INJECTED, no_workers, ""),
        ("xgboost", AMBIENT, String::new(), ""),
        ("xgboost", BASELINE, asking("head"), "RM098"),
        ("lightgbm", INJECTED, asking("head"), ""),
        ("lightgbm", INJECTED, asking("all"), "RM025"),
    ] {
        let mut scenario = Scenario::new(&image(library));
        scenario.label_namespace(labels).edit(&edit);
        assert_eq!(scenario.codes(), codes, "{library} {labels} {edit}");
    }
    let mentioning = Scenario::new(&image("xgboost"));
    assert_eq!(modes(&mentioning), "- -");
}
