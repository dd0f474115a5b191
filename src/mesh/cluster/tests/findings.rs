//! The list of rules, and the findings on running Pods.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::rules::RULES;
use crate::api::{Admission, Effect, Example};
use crate::scenario::{AMBIENT, AT_MTLS, OWNED, STRICT, Scenario, UNLABELLED};

#[test]
fn codes_are_unique_and_only_what_is_denied_is_invalid() {
    assert_eq!(
        RULES
            .iter()
            .map(|rule| rule.code)
            .collect::<BTreeSet<_>>()
            .len(),
        RULES.len()
    );
    for rule in RULES.iter().filter(|rule| rule.effect == Effect::Invalid) {
        assert_eq!(rule.admission, Admission::Deny, "{}", rule.code);
    }
}

/// Stores each example that is a RayCluster, with whatever follows it.
#[test]
fn each_example_has_its_finding_and_its_effect_on_the_conditions() {
    let mut tried = 0;
    for rule in RULES {
        let (Example::Cluster(text) | Example::WithoutEnvoyFilters(text)) = rule.example else {
            continue;
        };
        let text = format!("metadata:\n  name: ray\n{}", text.replace("example", "ray"));
        let mut documents = text.split("\n---\n");
        let mut scenario = Scenario::new(documents.next().unwrap());
        scenario.settings.envoy_filters = matches!(rule.example, Example::Cluster(_));
        for document in documents {
            let is_namespace = document.contains("kind: Namespace");
            scenario.apply(&if is_namespace {
                document.replace("default", "ml")
            } else {
                document.to_owned()
            });
        }
        let status = scenario.status();
        let finding = status
            .findings
            .iter()
            .find(|finding| finding.code == rule.code);
        let finding =
            finding.unwrap_or_else(|| panic!("{} is not among {}", rule.code, scenario.codes()));

        // A rule whose message reports plaintext must also affect the conditions.
        let speaks_of_plaintext = ["are plaintext", "skip the sidecar", "out of the mesh"]
            .iter()
            .any(|words| finding.message.contains(words));
        assert!(
            !speaks_of_plaintext || rule.effect != Effect::Advice,
            "{}",
            finding.message
        );
        let [ready, covered, _] = &status.conditions[..] else {
            panic!("{:?}", status.conditions)
        };
        assert!(
            rule.effect.on_ready(false).is_none() || ready.message.starts_with("RM"),
            "{}",
            rule.code
        );
        assert!(
            rule.effect.on_coverage().is_none() || !covered.is_true(),
            "{}",
            rule.code
        );
        tried += 1;
    }
    assert!(tried > RULES.len() / 2);
}

#[test]
fn a_running_pod_is_judged_by_what_it_has_and_not_by_its_template() {
    type Edit = fn(&mut Value);
    let cases: [(Edit, &str); 6] = [
        (|_| {}, ""),
        (
            |pod| pod["spec"]["securityContext"] = json!({"runAsGroup": 1337}),
            "RM012",
        ),
        (
            |pod| pod["metadata"]["labels"]["security.istio.io/tlsMode"] = "disabled".into(),
            "RM035",
        ),
        // The GCS is the head's, and a worker only calls it.
        (
            |pod| {
                pod["metadata"]["annotations"]["traffic.sidecar.istio.io/excludeOutboundPorts"] =
                    "6379".into();
            },
            "RM035",
        ),
        (
            |pod| {
                pod["metadata"]["labels"]["raymesh.dev/level"] = Value::Null;
                pod["metadata"]["labels"]["raymesh.dev/skip"] = "true".into();
            },
            "RM061",
        ),
        (|pod| pod["spec"]["initContainers"] = Value::Null, "RM062"),
    ];
    for (edit, expected) in cases {
        assert_eq!(
            Scenario::new("").start().run_pod("worker", edit).codes(),
            expected
        );
    }
}

#[test]
fn the_status_says_what_the_next_pod_would_lack() {
    for (level, labels, codes, words) in [
        (
            "",
            UNLABELLED,
            "RM075 RM063",
            "no sidecar and be outside the mesh",
        ),
        (
            AT_MTLS,
            AMBIENT,
            "RM075",
            "no sidecar and be in ambient mode",
        ),
    ] {
        let mut scenario = Scenario::new(level);
        assert_eq!(scenario.start().label_namespace(labels).codes(), codes);
        assert!(
            scenario.status().findings[0].message.contains(words),
            "{labels}"
        );
    }
}

#[test]
fn deleting_a_pod_is_not_the_whole_advice_where_its_successor_would_be_left_alone_too() {
    for (labels, advice) in [
        ("{}", "Have KubeRay replace"),
        (
            "{raymesh.dev/skip: 'true'}",
            "Take the label raymesh.dev/skip off",
        ),
        (
            "{sidecar.istio.io/inject: 'false'}",
            "Put their group in the mesh",
        ),
    ] {
        let template =
            format!("{{metadata: {{labels: {labels}}}, spec: {{containers: [{{name: ray}}]}}}}");
        let mut scenario = Scenario::new(&format!(
            "spec: {{workerGroupSpecs: [{{groupName: cpu, template: {template}}}]}}"
        ));
        scenario.edit("metadata: {annotations: {raymesh.dev/level: l7}}");
        scenario.run_pod("head", |_| {}).run_pod("worker", |pod| {
            pod["metadata"]["labels"]["raymesh.dev/level"] = Value::Null;
        });
        let finding = scenario
            .status()
            .findings
            .into_iter()
            .find(|finding| finding.code == "RM061")
            .unwrap();
        assert!(finding.fix.starts_with(advice), "{labels}: {}", finding.fix);
    }
}

#[test]
fn a_policy_is_judged_whatever_marks_of_ours_it_has() {
    let marks = format!(
        "ownerReferences: {OWNED}, labels: {{app.kubernetes.io/managed-by: raymesh, ray.io/cluster: ray}}"
    );
    let on_a_worker_port = "{selector: {matchLabels: {ray.io/cluster: ray}}, portLevelMtls: {'16000': {mode: DISABLE}}}";
    for (group, kind, name, spec, expected) in [
        (
            "security",
            "PeerAuthentication",
            "ray-mesh",
            "{mtls: {mode: DISABLE}}",
            "RM066",
        ),
        (
            "security",
            "PeerAuthentication",
            "one-port",
            on_a_worker_port,
            "RM066",
        ),
        (
            "security",
            "AuthorizationPolicy",
            "ray-mesh-copy",
            "{}",
            "RM073",
        ),
        (
            "networking",
            "Sidecar",
            "ray-mesh",
            "{egress: [{hosts: [istio-system/*]}]}",
            "RM072",
        ),
        (
            "networking",
            "DestinationRule",
            "ray-mesh-copy",
            "{host: ray-mesh, trafficPolicy: {tls: {}}}",
            "RM066 RM067",
        ),
        (
            "networking",
            "DestinationRule",
            "ray-mesh",
            "{host: ray-mesh, trafficPolicy: {tls: {}}}",
            "",
        ),
    ] {
        let policy = format!(
            "{{apiVersion: {group}.istio.io/v1, kind: {kind}, metadata: {{name: {name}, {marks}}}, spec: {spec}}}"
        );
        assert_eq!(
            Scenario::new("").start().apply(&policy).codes(),
            expected,
            "{policy}"
        );
    }
}

#[test]
fn a_running_pods_probe_is_reported_if_nothing_rewrote_it_and_strict_applies() {
    for (policy, probe, expected) in [
        (Some(STRICT), json!({"httpGet": {"port": 52365}}), "RM027"),
        (Some(STRICT), json!({"grpc": {"port": 6380}}), "RM027"),
        (Some(STRICT), json!({"httpGet": {"port": 15020}}), ""),
        (Some(STRICT), json!({"exec": {"command": ["true"]}}), ""),
        (None, json!({"httpGet": {"port": 52365}}), ""),
    ] {
        let mut scenario = Scenario::new("");
        if let Some(policy) = policy {
            scenario.apply(policy);
        }
        scenario.start().run_pod("worker", |pod| {
            pod["spec"]["containers"][0]["livenessProbe"] = probe.clone();
        });
        assert_eq!(scenario.codes(), expected, "{probe}");
    }
}

#[test]
fn an_error_that_is_only_suspected_leaves_the_cluster_ready() {
    let mut scenario =
        Scenario::new("spec: {headGroupSpec: {rayStartParams: {dashboard-grpc-port: '7004'}}}");
    assert_eq!(scenario.start().codes(), "RM008");
    assert_eq!(scenario.conditions(), "True InPlace, True PeerChains");
}

#[test]
fn serve_is_denied_an_endpoint_only_under_strict() {
    let owner = OWNED.replace("RayCluster", "RayService");
    let mut scenario =
        Scenario::new("spec: {workerGroupSpecs: [], headGroupSpec: {serviceType: NodePort}}");
    assert_eq!(
        scenario
            .edit(&format!("metadata: {{ownerReferences: {owner}}}"))
            .codes(),
        ""
    );
    assert_eq!(scenario.apply(STRICT).codes(), "RM078");
}

#[test]
fn the_operators_default_labels_do_not_reach_a_submitter() {
    let owner = OWNED.replace("RayCluster", "RayJob");
    let mut scenario = Scenario::new(&format!("metadata: {{ownerReferences: {owner}}}"));
    scenario.label_namespace(UNLABELLED).apply(STRICT);
    scenario.run_edited_pod("head", |pod| {
        pod["metadata"]["labels"]["sidecar.istio.io/inject"] = "true".into();
    });
    for (spec, expected) in [
        ("{}", "RM034"),
        ("{submissionMode: SidecarMode}", ""),
        (
            "{submitterPodTemplate: {metadata: {labels: {sidecar.istio.io/inject: 'true'}}}}",
            "",
        ),
    ] {
        scenario.apply(&format!(
            "{{apiVersion: ray.io/v1, kind: RayJob, metadata: {{name: ray}}, spec: {spec}}}"
        ));
        assert_eq!(scenario.codes(), expected, "{spec}");
    }
}

#[test]
fn two_nodes_with_one_name_are_not_ready_where_they_advertise_it() {
    for (level, expected) in [
        (crate::scenario::AT_L7, "False"),
        (crate::scenario::AT_MTLS, "True"),
    ] {
        let mut scenario = Scenario::new(level);
        assert!(scenario.start().conditions().starts_with("True"));
        scenario.run_pod("worker", |pod| pod["spec"]["hostname"] = "cpu-0".into());
        assert!(scenario.conditions().starts_with(expected), "{level}");
    }
}
