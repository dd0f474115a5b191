//! `raymesh.dev/access`: the policy that it gives, the condition `Isolated`, and the findings.

use serde_json::Value;

use crate::api::{Access, Condition};
use crate::scenario::{
    AMBIENT, OF_A_JOB, STRICT, Scenario, UNLABELLED, group_with, head_with, yaml,
};

const HIDING: &str = "{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: default}, spec: {egress: [{hosts: [istio-system/*]}]}}";

fn asking(access: &str) -> Scenario {
    Scenario::new(&format!(
        "metadata: {{annotations: {{raymesh.dev/access: {access}}}}}"
    ))
}

/// The spec of the cluster's AuthorizationPolicy, or `null` if it gets none.
fn policy(scenario: &Scenario) -> Value {
    let mut manifests = scenario.manifests().into_iter();
    manifests
        .find(|object| object["kind"] == "AuthorizationPolicy")
        .unwrap_or_default()["spec"]
        .take()
}

fn isolated(scenario: &Scenario) -> String {
    let status = scenario.status();
    let condition = status.condition(Condition::ISOLATED).unwrap();
    format!("{} {}", condition.status, condition.reason)
}

#[test]
fn one_deny_without_http_fields_lets_in_the_members_and_to_two_ports_the_clients() {
    let mut scenario = asking("cluster");
    scenario.settings.operators = vec!["ray-system/kuberay-operator".parse().unwrap()];
    scenario.edit(OF_A_JOB);
    scenario
        .edit("spec: {enableInTreeAutoscaling: true}")
        .edit(&group_with("template: {spec: {serviceAccountName: gpu}}"));
    scenario.apply("{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: batch, annotations: {raymesh.dev/access: cluster, raymesh.dev/allow: 'notebooks, gw/ingress'}}, spec: {submitterPodTemplate: {spec: {serviceAccountName: ci}}}}");
    let expected = "
selector: {matchLabels: {ray.io/cluster: ray}}
action: DENY
rules:
  - from: [{source: {notPrincipals: ['*/ns/ml/sa/ci', '*/ns/ml/sa/gpu', '*/ns/ml/sa/ray']}}]
    to: [{operation: {notPorts: ['8000', '8080', '8265', '10001', '44217', '44227']}}]
  - from:
      - source:
          notNamespaces: [notebooks]
          notPrincipals: ['*/ns/gw/sa/ingress', '*/ns/ml/sa/ci', '*/ns/ml/sa/gpu', '*/ns/ml/sa/ray', '*/ns/ray-system/sa/kuberay-operator']
    to: [{operation: {ports: ['8265', '10001']}}]";
    assert_eq!(policy(&scenario), yaml(expected));
    assert_eq!(
        (isolated(&scenario).as_str(), scenario.codes().as_str()),
        ("True Cluster", "")
    );
}

#[test]
fn a_resource_can_only_tighten_the_minimum() {
    for (fleet, namespace, resource, expected, codes) in [
        (Access::Mesh, "mesh", "mesh", "False OpenToMesh", ""),
        (Access::Namespace, "mesh", "mesh", "True Namespace", "RM091"),
        (Access::Mesh, "namespace", "mesh", "True Namespace", "RM091"),
        (
            Access::Mesh,
            "cluster",
            "namespace",
            "True Cluster",
            "RM091 RM090",
        ),
        (
            Access::Namespace,
            "namespace",
            "cluster",
            "True Cluster",
            "RM090",
        ),
        (
            Access::Namespace,
            "namespace",
            "nmaespace",
            "True Namespace",
            "RM021",
        ),
        (
            Access::Mesh,
            "nmaespace",
            "namespace",
            "True Namespace",
            "RM023",
        ),
    ] {
        let mut scenario = asking(resource);
        scenario.settings.default_access = fleet;
        scenario.apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: ml, labels: {{istio-injection: enabled}}, annotations: {{raymesh.dev/access: {namespace}}}}}}}"
        ));
        assert_eq!(
            [isolated(&scenario), scenario.codes()],
            [expected, codes],
            "{fleet} {namespace} {resource}"
        );
    }
}

#[test]
fn a_port_of_rays_own_stays_closed_though_serve_has_it_too() {
    for (edit, port) in [
        (
            head_with("ports: [{name: serve, containerPort: 6379}]"),
            "6379",
        ),
        (
            group_with("rayStartParams: {worker-port-list: '7999,8000,8001'}"),
            "8000",
        ),
    ] {
        let open =
            policy(asking("namespace").edit(&edit))["rules"][0]["to"][0]["operation"]["notPorts"]
                .take();
        assert!(
            open.is_array() && !open.to_string().contains(port),
            "{open}"
        );
    }
}

#[test]
fn a_running_pods_service_account_stays_a_member() {
    let mut scenario = asking("cluster");
    scenario.run_pod("head", |pod| {
        pod["spec"]["serviceAccountName"] = "by-a-webhook".into();
    });
    assert!(
        policy(&scenario)["rules"][0]
            .to_string()
            .contains("*/ns/ml/sa/by-a-webhook")
    );
}

#[test]
fn no_policy_is_made_that_would_refuse_the_nodes_themselves() {
    type Edit = fn(&mut Scenario) -> &mut Scenario;
    const OFF: &str = "metadata: {annotations: {raymesh.dev/level: 'off'}}";
    const EXCLUDING: &str = "template: {metadata: {annotations: {traffic.sidecar.istio.io/excludeInboundPorts: '6380'}}}";
    let cases: [(Edit, bool, &str); 8] = [
        (|scenario| scenario, true, "True Namespace"),
        (
            |scenario| scenario.label_namespace(AMBIENT),
            true,
            "True Namespace",
        ),
        (
            |scenario| scenario.edit(OFF),
            false,
            "False NodesUsePlaintext",
        ),
        (
            |scenario| scenario.apply(HIDING),
            false,
            "False NodesUsePlaintext",
        ),
        // STRICT refuses the nodes' plaintext anyway, so level off does not bypass a minimum
        // access.
        (
            |scenario| scenario.edit(OFF).apply(STRICT),
            true,
            "True Namespace",
        ),
        (
            |scenario| scenario.start().apply(HIDING),
            true,
            "True Namespace",
        ),
        (
            |scenario| scenario.edit(&group_with(EXCLUDING)),
            true,
            "False SidecarBypassed",
        ),
        (
            |scenario| {
                scenario
                    .start()
                    .run_pod("worker", |pod| pod["spec"]["initContainers"] = Value::Null)
            },
            true,
            "False SidecarBypassed",
        ),
    ];
    for (index, (edit, has_policy, expected)) in cases.into_iter().enumerate() {
        let mut scenario = asking("namespace");
        edit(&mut scenario);
        assert_eq!(
            (policy(&scenario).is_object(), isolated(&scenario).as_str()),
            (has_policy, expected),
            "case {index}"
        );
        assert_eq!(
            scenario.codes().contains("RM089"),
            expected.starts_with("False"),
            "case {index}"
        );
    }
}

#[test]
fn a_minimum_access_says_nothing_of_a_cluster_outside_the_mesh() {
    let mut scenario = Scenario::new("");
    scenario.settings.default_access = Access::Namespace;
    let desired = scenario.label_namespace(UNLABELLED).desired();
    assert!(desired.status.is_none() && desired.objects.unwrap().is_empty());
}

#[test]
fn an_operator_is_let_in_by_the_list_and_never_by_its_label() {
    let outside = "spec: {initContainers: null}";
    for (listed, pod, expected) in [
        (None, Some(("ray-system/kuberay", "{}")), "RM085 Error"),
        (None, None, "RM085 Warning"),
        (None, Some(("ml/kuberay", "{}")), ""),
        (Some("ray-system"), Some(("ray-system/kuberay", "{}")), ""),
        (Some("ray-system/kuberay"), None, ""),
        (
            Some("ray-system/typo"),
            Some(("ray-system/kuberay", "{}")),
            "RM085 Warning",
        ),
        // Without STRICT, the access policy is what refuses the operator's plaintext.
        (
            Some("ray-system"),
            Some(("ray-system/kuberay", outside)),
            "RM065 Error",
        ),
    ] {
        let mut scenario = asking("namespace");
        scenario
            .edit(OF_A_JOB)
            .settings
            .operators
            .extend(listed.map(|entry| entry.parse().unwrap()));
        if let Some((account, edit)) = pod {
            scenario.run_operator(account, edit);
        }
        let findings = scenario.status().findings.into_iter();
        let found = Vec::from_iter(
            findings.map(|finding| format!("{} {:?}", finding.code, finding.severity)),
        );
        assert_eq!(found.join(", "), expected, "{listed:?} {pod:?}");
        assert!(listed.is_some() || !policy(&scenario).to_string().contains("ray-system"));
    }
}

#[test]
fn a_tenants_pod_with_the_operators_label_changes_nothing_beside_a_listed_one() {
    let mut scenario = asking("namespace");
    scenario.edit(OF_A_JOB).settings.operators = vec!["ray-system".parse().unwrap()];
    assert!(
        scenario
            .run_operator("ray-system/kuberay", "{}")
            .was_affected
    );
    assert!(!scenario.run_operator("tenant/default", "{}").was_affected);
    assert_eq!(scenario.snapshot().operators.len(), 1);
}
