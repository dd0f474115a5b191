//! A user's own NetworkPolicies, beside a Ray resource in the input.

use rig::Raymesh;
use rig::objects::yaml;
use serde_json::{Value, json};

use crate::manifests::{assert_verdict, cluster, namespace, owner};

const TO_DNS: &str = "{ports: [{port: 53, protocol: UDP}]}";
const TO_NEIGHBOURS: &str = "{to: [{podSelector: {}}]}";
const TO_ISTIOD: &str = "{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}}], ports: [{port: 15012}]}";

/// Every port that a stock cluster binds without raymesh.
const RAYS_OWN: &str = "{ports: [{port: 6379}, {port: 8265}, {port: 10001, endPort: 65535}]}";

fn policy(name: &str, spec: &str) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": yaml(spec)})
}

fn egress(rules: &[&str]) -> Value {
    policy(
        "out",
        &format!("{{policyTypes: [Egress], egress: [{}]}}", rules.join(",")),
    )
}

fn ingress(rules: &[&str]) -> Value {
    policy("in", &format!("{{ingress: [{}]}}", rules.join(",")))
}

fn selecting(mut policy: Value, selector: &str) -> Value {
    policy["spec"]["podSelector"] = yaml(selector);
    policy
}

#[test]
fn egress_to_istiod_is_denied_unless_a_rule_may_reach_it() {
    for (rule, codes) in [
        (TO_NEIGHBOURS, "RM043"),
        (
            "{ports: [{port: 443}, {port: 15012, protocol: UDP}]}",
            "RM043",
        ),
        (&TO_ISTIOD.replace("istio-system", "kube-system"), "RM043"),
        (
            "{to: [{namespaceSelector: {}, podSelector: {matchLabels: {app: redis}}}]}",
            "RM043",
        ),
        (
            "{to: [{namespaceSelector: {}, podSelector: {matchLabels: {ray.io/is-ray-node: 'yes'}}}]}",
            "RM043",
        ),
        (TO_ISTIOD, ""),
        ("{}", ""),
        ("{ports: [{port: 15000, endPort: 15100}]}", ""),
        ("{ports: [{port: tls-xds}]}", ""),
        ("{to: [{ipBlock: {cidr: 10.0.0.0/8}}]}", ""),
        (
            "{to: [{namespaceSelector: {matchLabels: {tier: platform}}}]}",
            "",
        ),
        (
            "{to: [{namespaceSelector: {}, podSelector: {matchLabels: {app: istiod, istio: pilot}}}]}",
            "",
        ),
    ] {
        let words = if codes.is_empty() {
            ""
        } else {
            "NetworkPolicy out for the head denies egress to istiod,"
        };
        assert_verdict(
            &[cluster("{}"), egress(&[TO_DNS, TO_NEIGHBOURS, rule])],
            codes,
            words,
        );
    }
}

#[test]
fn egress_to_dns_is_needed_too() {
    let with = |rules: &[&str]| [cluster("{}"), egress(rules)];
    assert_verdict(
        &with(&[TO_NEIGHBOURS, TO_ISTIOD]),
        "RM043",
        "egress to DNS,",
    );
    assert_verdict(&with(&[]), "RM043", "DNS and istiod");
    assert_verdict(
        &with(&[TO_NEIGHBOURS, TO_ISTIOD, &TO_DNS.replace("53", "5353")]),
        "",
        "",
    );
}

#[test]
fn only_a_policy_that_certainly_selects_a_sidecar_limits_it() {
    let expression = |text| format!("{{matchExpressions: [{text}]}}");
    for (selector, codes, words) in [
        (
            "{matchLabels: {ray.io/node-type: worker}}",
            "RM043",
            "group cpu",
        ),
        (
            &expression("{key: ray.io/cluster, operator: Exists}"),
            "RM043",
            "the head",
        ),
        (
            &expression("{key: ray.io/group, operator: NotIn, values: [headgroup]}"),
            "RM043",
            "group cpu",
        ),
        (
            &expression("{key: ray.io/cluster, operator: In, values: [a, b]}"),
            "",
            "",
        ),
        (
            &expression("{key: security.istio.io/tlsMode, operator: DoesNotExist}"),
            "",
            "",
        ),
        ("{matchLabels: {app: web}}", "", ""),
    ] {
        assert_verdict(
            &[cluster("{}"), selecting(egress(&[]), selector)],
            codes,
            words,
        );
    }
    let mut elsewhere = egress(&[]);
    elsewhere["metadata"]["namespace"] = "other".into();
    assert_verdict(&[cluster("{}"), elsewhere], "", "");
    assert_verdict(
        &[cluster("{}"), policy("in", "{egress: [], ingress: [{}]}")],
        "",
        "",
    );
    assert_verdict(&[cluster("{}"), egress(&[]), namespace("{}")], "", "");
    assert_verdict(
        &[owner("RayJob", &cluster("{}"), "{}"), egress(&[])],
        "RM043",
        "spec.rayClusterSpec",
    );
}

#[test]
fn policies_add_up_and_kuberays_is_one_of_them() {
    let mesh = policy(
        "mesh",
        &format!("{{policyTypes: [Egress], egress: [{TO_DNS}, {TO_ISTIOD}]}}"),
    );
    for (selector, codes) in [
        ("{}", ""),
        ("{matchLabels: {security.istio.io/tlsMode: istio}}", ""),
        ("{matchLabels: {ray.io/node-type: head}}", "RM043"),
    ] {
        let mesh = selecting(mesh.clone(), selector);
        assert_verdict(
            &[cluster("{}"), egress(&[TO_NEIGHBOURS]), mesh.clone()],
            codes,
            "",
        );
        assert_verdict(
            &[cluster("networkPolicy: {mode: DenyAll}"), mesh],
            codes,
            "",
        );
    }
    let open = "{egressRules: [{}]}";
    let kuberays = cluster(&format!("networkPolicy: {{head: {open}, worker: {open}}}"));
    assert_verdict(&[kuberays, egress(&[]), ingress(&[RAYS_OWN])], "", "");
}

#[test]
fn ports_that_raymesh_moves_must_be_open_between_the_nodes() {
    let stock = || cluster("{}");
    assert_verdict(
        &[stock(), ingress(&[RAYS_OWN])],
        "RM102",
        "NetworkPolicy in denies ingress from group cpu to the head on TCP 6380-6383.",
    );
    assert_verdict(
        &[stock(), egress(&[TO_DNS, TO_ISTIOD, RAYS_OWN])],
        "RM102",
        "out denies egress",
    );
    let low_workers = "{ports: [{port: 6379, endPort: 12000}, {port: 32768, endPort: 65535}]}";
    assert_verdict(
        &[stock(), ingress(&[low_workers])],
        "RM102",
        "TCP 15091-19999",
    );

    let from_the_cluster = "{from: [{podSelector: {matchLabels: {ray.io/cluster: example}}}]}";
    assert_verdict(&[stock(), ingress(&[RAYS_OWN, from_the_cluster])], "", "");
    assert_verdict(
        &[
            stock(),
            ingress(&[RAYS_OWN, &from_the_cluster.replace("example", "another")]),
        ],
        "RM102",
        "",
    );
    assert_verdict(
        &[
            stock(),
            ingress(&[RAYS_OWN, "{ports: [{port: 6380, endPort: 6383}]}"]),
        ],
        "",
        "",
    );
    assert_verdict(
        &[cluster("workerGroupSpecs: []"), ingress(&[RAYS_OWN])],
        "",
        "",
    );
    // Ray's random ports would be denied too, so the mesh is not the cause.
    assert_verdict(&[stock(), ingress(&["{ports: [{port: 6379}]}"])], "", "");
}

#[test]
fn in_ambient_mode_the_nodes_need_the_tunnels_port() {
    let ambient = || namespace("{istio.io/dataplane-mode: ambient}");
    let low = "{ports: [{port: 6379, endPort: 12000}, {port: 32768, endPort: 65535}]}";
    let tunnel = "{ports: [{port: 15008}]}";
    assert_verdict(
        &[cluster("{}"), ambient(), ingress(&[low])],
        "RM048",
        "TCP 15008",
    );
    assert_verdict(&[cluster("{}"), ambient(), ingress(&[low, tunnel])], "", "");
    assert_verdict(
        &[cluster("{}"), ambient(), egress(&[TO_DNS, TO_NEIGHBOURS])],
        "",
        "",
    );
    let job = owner(
        "RayJob",
        &cluster("networkPolicy: {mode: DenyAllIngress}"),
        "{}",
    );
    assert_verdict(&[job, ambient(), ingress(&[tunnel])], "", "");
}

#[test]
fn a_policy_is_read_from_a_folder_and_a_malformed_one_is_a_fault() {
    let folder = tempfile::tempdir().unwrap();
    for (name, object) in [("ray.json", cluster("{}")), ("policy.json", egress(&[]))] {
        std::fs::write(folder.path().join(name), object.to_string()).unwrap();
    }
    let ran = Raymesh::run(
        &[
            "check",
            "--fail-on=warning",
            folder.path().to_str().unwrap(),
        ],
        b"",
    );
    assert!(ran.status == 1 && ran.stdout.contains("RM043"), "{ran:?}");

    let ran = Raymesh::check(&[policy("out", "{policyTypes: [Outbound]}")]);
    assert!(
        ran.status == 2 && ran.stderr.contains("Outbound"),
        "{ran:?}"
    );
}
