//! The verdicts on the user's AuthorizationPolicies.

use serde_json::{Value, json};

use crate::scenario::{OF_A_JOB, STRICT, Scenario, yaml};

/// A running cluster of a RayJob that has no submitter, in the trust domain `corp.example`.
fn running_job(annotations: &str) -> Scenario {
    let mut scenario = Scenario::new(OF_A_JOB);
    scenario
        .edit(&format!("metadata: {{annotations: {annotations}}}"))
        .apply(STRICT);
    scenario.apply(&format!("{{apiVersion: ray.io/v1, kind: RayJob, metadata: {{name: batch, annotations: {annotations}}}, spec: {{submissionMode: HTTPMode}}}}"));
    scenario.run_operator("ray-system/default", "{}");
    for (node_type, address) in [("head", "10.244.0.2"), ("worker", "10.244.0.3")] {
        scenario.settle().run_pod(node_type, |pod| {
            pod["status"]["podIP"] = address.into();
            pod["spec"]["initContainers"][0]["env"] =
                json!([{"name": "TRUST_DOMAIN", "value": "corp.example"}]);
        });
    }
    scenario
}

fn policy(row: &Value) -> Value {
    let mut metadata = json!({"name": row["name"]});
    json_patch::merge(&mut metadata, row.get("metadata").unwrap_or(&json!({})));
    json!({"apiVersion": "security.istio.io/v1", "kind": "AuthorizationPolicy", "metadata": metadata, "spec": row["spec"]})
}

#[test]
fn the_verdicts_are_those_that_envoy_confirms() {
    let rows = yaml(include_str!("../../../../tests/mesh/policies.yaml"));
    for row in rows.as_array().unwrap() {
        for (annotations, cuts) in [
            ("{raymesh.dev/level: l7}", &row["cuts"]),
            (
                "{raymesh.dev/level: mtls, raymesh.dev/protocols: 8265=tcp}",
                row.get("cutsAtMtls").unwrap_or(&row["cuts"]),
            ),
        ] {
            let expected = cuts
                .as_str()
                .unwrap_or_default()
                .replace("nodes", "RM073")
                .replace("random", "RM088");
            let codes = running_job(annotations).store(&policy(row)).codes();
            assert_eq!(
                codes,
                expected.replace("operator", "RM086"),
                "{} with {annotations}",
                row["name"]
            );
        }
    }
}

#[test]
fn a_refused_random_port_withdraws_only_the_coverage() {
    let row = yaml(
        "{name: pinned, spec: {action: DENY, rules: [{to: [{operation: {ports: ['50051']}}]}]}}",
    );
    assert_eq!(
        running_job("{}").store(&policy(&row)).conditions(),
        "True InPlace, False PolicyDeniesNodes"
    );
}

#[test]
fn each_service_account_of_the_nodes_and_the_submitter_is_a_caller() {
    let only_default = policy(&yaml(
        "{name: narrow, spec: {rules: [{from: [{source: {principals: ['*/sa/default']}}]}]}}",
    ));
    let submitter = "{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: batch}, spec: {submitterPodTemplate: {spec: {serviceAccountName: ci}}}}";
    assert_eq!(running_job("{}").store(&only_default).codes(), "");
    assert_eq!(
        running_job("{}")
            .store(&only_default)
            .apply(submitter)
            .codes(),
        "RM087"
    );
    // KubeRay gives an autoscaling head a ServiceAccount of its own.
    assert_eq!(
        Scenario::new("spec: {enableInTreeAutoscaling: true}")
            .store(&only_default)
            .codes(),
        "RM073"
    );
}

#[test]
fn a_listed_operator_is_judged_without_its_pod() {
    let own_namespace = policy(&yaml(
        "{name: own, spec: {rules: [{from: [{source: {namespaces: [ml]}}]}]}}",
    ));
    let mut scenario = Scenario::new(OF_A_JOB);
    assert_eq!(scenario.store(&own_namespace).codes(), "");
    scenario.settings.operators = vec!["ray-system/kuberay-operator".parse().unwrap()];
    assert_eq!(scenario.codes(), "RM086");
}

#[test]
fn a_policy_for_the_revision_behind_a_tag_counts_once_a_pod_shows_it() {
    let mut scenario = Scenario::new("");
    scenario.label_namespace("{istio.io/rev: stable}");
    scenario.store(&policy(&yaml(
        "{name: none, metadata: {labels: {istio.io/rev: 1-30}}, spec: {}}",
    )));
    assert_eq!(scenario.codes(), "");
    scenario.run_pod("head", |pod| {
        pod["metadata"]["annotations"]["istio.io/rev"] = "1-30".into();
    });
    assert_eq!(scenario.codes(), "RM073");
}
