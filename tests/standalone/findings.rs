//! The verdicts, from `raymesh check` and from `/validate`.

use rig::Raymesh;
use rig::generated::assert_current;
use rig::objects::{items, manifest, text, yaml};
use rig::verdicts::{self, codes};
use serde_json::{Value, json};

use crate::golden;
use crate::manifests::head;

fn stock() -> Value {
    manifest("examples/raycluster.yaml")
}

fn with_params(params: &Value) -> Value {
    let mut cluster = stock();
    cluster["spec"]["workerGroupSpecs"][0]["rayStartParams"] = params.clone();
    cluster
}

fn validate(raymesh: &Raymesh, object: &Value, old: &Value) -> Value {
    raymesh
        .review("/validate", text(&object["kind"]), object, old)
        .response
}

#[test]
fn the_page_of_findings_is_current_and_its_examples_work() {
    let page = String::from_utf8(Raymesh::command(&["explain"]).output().unwrap().stdout).unwrap();
    assert_current("docs/findings.md", &page);
    let examples = page.split("\n## ").skip(1).filter_map(|section| {
        Some((
            section,
            section.split("```yaml\n").nth(1)?.split("```").next()?,
        ))
    });
    let examples: Vec<_> = examples.collect();
    assert!(examples.len() > 35);
    for (section, example) in examples {
        let code = &section[..5];
        let filters = format!(
            "--envoy-filters={}",
            !section.contains("With `--envoy-filters=false`")
        );
        let checked = Raymesh::run(
            &["check", "--output=json", &filters, "-"],
            example.as_bytes(),
        );
        assert!(
            codes(&checked.findings()).contains(&code),
            "{code}: {checked:?}"
        );
    }
}

#[test]
fn each_case_gets_its_verdict() {
    let raymesh = Raymesh::standalone(&[]);
    for case in verdicts::cases() {
        let checked = Raymesh::check(std::slice::from_ref(&case.manifest));
        assert_eq!(codes(&checked.findings()), case.codes, "{}", case.name);
        assert_eq!(checked.status, i32::from(case.is_denied), "{}", case.name);
        assert_eq!(
            validate(&raymesh, &case.manifest, &Value::Null)["allowed"],
            !case.is_denied,
            "{}",
            case.name
        );
    }
}

#[test]
fn every_kind_and_version_is_checked_at_its_own_path() {
    let spec = with_params(&json!({"node-manager-port": "15001"}))["spec"].take();
    for (kind, spec, root) in [
        ("RayCluster", spec.clone(), "spec"),
        (
            "RayJob",
            json!({"rayClusterSpec": spec}),
            "spec.rayClusterSpec",
        ),
        (
            "RayService",
            json!({"rayClusterConfig": spec}),
            "spec.rayClusterConfig",
        ),
        (
            "RayCronJob",
            json!({"jobTemplate": {"rayClusterSpec": spec}}),
            "spec.jobTemplate.rayClusterSpec",
        ),
        (
            "RayCronJob",
            json!({"jobTemplate": {"spec": {"rayClusterSpec": spec}}}),
            "spec.jobTemplate.spec.rayClusterSpec",
        ),
    ] {
        for version in ["ray.io/v1", "ray.io/v1alpha1"] {
            let resource = json!({"apiVersion": version, "kind": kind, "metadata": {"generateName": "a-"}, "spec": spec});
            let findings = Raymesh::check(&[resource]).findings();
            assert_eq!(codes(&findings), ["RM001"]);
            assert_eq!(
                findings[0]["path"],
                format!("{root}.workerGroupSpecs[0].rayStartParams.node-manager-port")
            );
        }
    }
}

/// A cluster and a Service with the settings of Ray's Istio guide.
fn by_the_guide(worker_ports: std::ops::RangeInclusive<u16>) -> [Value; 2] {
    let params = json!({
        "node-manager-port": "6380", "object-manager-port": "6381", "runtime-env-agent-port": "6382",
        "dashboard-agent-grpc-port": "6383", "dashboard-agent-listen-port": "52365", "metrics-export-port": "8080",
        "max-worker-port": "10012",
        "node-ip-address": r"$(hostname -I | tr -d ' ' | sed 's/\./-/g').by-hand.default.svc.cluster.local",
    });
    let mut cluster = with_params(&params);
    cluster["spec"]["headGroupSpec"]["rayStartParams"] = params;
    let grpc = (6380..=6383).chain(worker_ports).map(|port| (port, "grpc"));
    let ports: Vec<Value> = grpc
        .chain([(52365, "http"), (8080, "http")])
        .map(|(port, protocol)| json!({"port": port, "appProtocol": protocol}))
        .collect();
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": {"ray.io/cluster": "example"}, "ports": ports});
    let metadata = json!({"name": "by-hand", "labels": {"ray.io/headless-worker-svc": "example"}});
    [
        cluster,
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}),
    ]
}

#[test]
fn rays_own_guide_is_admitted_with_advice() {
    let checked = Raymesh::check(&by_the_guide(10002..=10012));
    assert_eq!(
        (checked.status, codes(&checked.findings())),
        (0, vec!["RM031", "RM031", "RM053", "RM052"])
    );

    let [cluster, service] = by_the_guide(10012..=10012);
    assert_eq!(
        validate(&Raymesh::standalone(&[]), &service, &Value::Null)["allowed"],
        true
    );
    let response = validate(&Raymesh::standalone(&[service]), &cluster, &Value::Null);
    assert_eq!(response["allowed"], true);
    assert!(
        items(&response["warnings"])
            .iter()
            .any(|line| text(line).contains("Service by-hand: RM050")
                && text(line).contains("10002-10011")),
        "{response}"
    );
}

#[test]
fn nothing_outside_the_mesh_is_refused() {
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    for case in verdicts::cases()
        .into_iter()
        .filter(|case| !case.manifest.to_string().contains("raymesh.dev"))
    {
        assert_eq!(
            Raymesh::check(&[namespace.clone(), case.manifest]).findings(),
            [Value::Null; 0],
            "{}",
            case.name
        );
    }
    let mut misspelt = stock();
    misspelt["metadata"]["annotations"] = json!({"raymesh.dev/names": "uniqe"});
    let checked = Raymesh::check(&[namespace, misspelt]);
    assert_eq!(
        (checked.status, &checked.findings()[0]["fix"]),
        (0, &json!("Did you mean `unique`?"))
    );
}

#[test]
fn only_an_error_that_is_added_is_refused() {
    let raymesh = Raymesh::standalone(&[]);
    let broken = with_params(&json!({"node-manager-port": "15001"}));
    let is_allowed = |edit: &dyn Fn(&mut Value), old: &Value| {
        let mut new = broken.clone();
        edit(&mut new);
        validate(&raymesh, &new, old)["allowed"] == true
    };
    let add_group = |cluster: &mut Value, name: &str, from: &Value| {
        let mut group = from["spec"]["workerGroupSpecs"][0].clone();
        group["groupName"] = name.into();
        cluster["spec"]["workerGroupSpecs"]
            .as_array_mut()
            .unwrap()
            .insert(0, group);
    };
    assert!(is_allowed(
        &|new| new["spec"]["workerGroupSpecs"][0]["replicas"] = 90.into(),
        &broken
    ));
    assert!(is_allowed(
        &|new| new["spec"]["suspend"] = true.into(),
        &broken
    ));
    assert!(is_allowed(
        &|new| add_group(new, "sound", &stock()),
        &broken
    ));
    assert!(!is_allowed(
        &|new| add_group(new, "broken-too", &broken),
        &broken
    ));
    assert!(!is_allowed(&|_| {}, &stock()));
    assert!(is_allowed(
        &|new| new["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into(),
        &stock()
    ));
    assert!(is_allowed(
        &|new| new["metadata"]["annotations"] = json!({"raymesh.dev/ignore": "RM001"}),
        &Value::Null
    ));
    let owners =
        json!([{"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "job", "controller": true}]);
    assert!(is_allowed(
        &|new| new["metadata"]["ownerReferences"] = owners.clone(),
        &Value::Null
    ));

    let lenient = validate(
        &Raymesh::standalone_with(&[], &["--enforcement=warn"]),
        &broken,
        &Value::Null,
    );
    assert!(
        lenient["allowed"] == true && text(&lenient["warnings"][0]).starts_with("RM001"),
        "{lenient}"
    );
}

#[test]
fn a_pod_is_judged_as_the_last_webhook_left_it() {
    let raymesh = Raymesh::standalone(&[golden::at_l7()]);
    let admitted = raymesh.mutate(&golden::pod("generated")).object;
    assert_eq!(
        validate(&raymesh, &admitted, &Value::Null),
        json!({"uid": "the-uid", "allowed": true})
    );

    let mut renamed = admitted.clone();
    renamed["spec"]["hostname"] = "generated".into();
    assert!(text(&validate(&raymesh, &renamed, &Value::Null)["warnings"][0]).starts_with("RM037"));

    let mut as_proxy = admitted;
    as_proxy["spec"]["securityContext"] = yaml("runAsUser: 1337");
    assert!(
        text(&validate(&raymesh, &as_proxy, &Value::Null)["status"]["message"])
            .starts_with("RM012")
    );
    let mut source = golden::at_l7();
    source["spec"]["workerGroupSpecs"][0]["template"]["spec"]["securityContext"] =
        yaml("runAsUser: 1337");
    assert_eq!(
        validate(&Raymesh::standalone(&[source]), &as_proxy, &Value::Null)["allowed"],
        true,
        "it is inherited"
    );
}

#[test]
fn a_pod_is_never_denied_for_a_flag_that_raymesh_inserted() {
    let raymesh = Raymesh::standalone(&[golden::cluster()]);
    let with_old_ray = |mut pod: Value| {
        pod["spec"]["containers"][0]["image"] = "rayproject/ray:2.6.3".into();
        pod
    };
    let patched_for_old_ray = raymesh
        .mutate(&with_old_ray(golden::pod("generated")))
        .object;
    assert_eq!(
        validate(&raymesh, &patched_for_old_ray, &Value::Null),
        json!({"uid": "the-uid", "allowed": true})
    );

    // A webhook that runs after raymesh's last pass swaps the image.
    let swapped = with_old_ray(raymesh.mutate(&golden::pod("generated")).object);
    let response = validate(&raymesh, &swapped, &Value::Null);
    assert!(
        response["allowed"] == true && text(&response["warnings"][0]).starts_with("RM008"),
        "{response}"
    );
}

#[test]
fn a_policy_is_blamed_only_if_it_surely_cuts_ray_off() {
    for (kind, spec, expected) in [
        (
            "AuthorizationPolicy",
            "rules: [{from: [{source: {namespaces: [default]}}]}]",
            None,
        ),
        (
            "AuthorizationPolicy",
            "rules: [{from: [{source: {principals: [cluster.local/ns/default/sa/default]}}]}]",
            None,
        ),
        (
            "AuthorizationPolicy",
            "rules: [{from: [{source: {principals: [cluster.local/ns/default/sa/web]}}]}]",
            Some("RM073"),
        ),
        (
            "AuthorizationPolicy",
            "rules: [{from: [{source: {namespaces: [ingress]}}]}]",
            Some("RM073"),
        ),
        (
            "AuthorizationPolicy",
            "rules: [{to: [{operation: {ports: ['8265', '6379']}}]}]",
            Some("RM073"),
        ),
        (
            "AuthorizationPolicy",
            "{selector: {matchLabels: {app: other}}}",
            None,
        ),
        (
            "AuthorizationPolicy",
            "{action: DENY, rules: [{to: [{operation: {ports: ['6380']}}]}]}",
            Some("RM073"),
        ),
        (
            "AuthorizationPolicy",
            "{action: DENY, rules: [{from: [{source: {notNamespaces: [default]}}]}]}",
            None,
        ),
        (
            "Sidecar",
            "egress: [{hosts: ['./*', 'istio-system/*']}]",
            None,
        ),
        (
            "Sidecar",
            "egress: [{hosts: ['./db.default.svc.cluster.local']}]",
            Some("RM072"),
        ),
        (
            "Sidecar",
            "{workloadSelector: {labels: {app: other}}, egress: [{hosts: ['~/*']}]}",
            None,
        ),
    ] {
        let group = if kind == "Sidecar" {
            "networking"
        } else {
            "security"
        };
        let policy = json!({"apiVersion": format!("{group}.istio.io/v1"), "kind": kind, "metadata": {"name": "p"}, "spec": yaml(spec)});
        assert_eq!(
            codes(&Raymesh::check(&[stock(), policy]).findings()),
            Vec::from_iter(expected),
            "{spec}"
        );
    }
}

#[test]
fn what_makes_ready_false_fails_check_and_is_only_a_warning_at_admission() {
    let excluded = "{template: {metadata: {annotations: {traffic.sidecar.istio.io/excludeInboundPorts: '6379'}}}}";
    let bypassing = head(excluded, "{}");
    let checked = Raymesh::check(std::slice::from_ref(&bypassing));
    let findings = checked.findings();
    assert_eq!((checked.status, codes(&findings)), (1, vec!["RM035"]));
    assert_eq!(findings[0]["severity"], "error");

    let response = validate(&Raymesh::standalone(&[]), &bypassing, &Value::Null);
    assert!(
        response["allowed"] == true && text(&response["warnings"][0]).starts_with("RM035"),
        "{response}"
    );
}
