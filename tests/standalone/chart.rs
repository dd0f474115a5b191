//! The chart, and what is generated from it.

use rig::generated::{assert_current, repository_file};
use rig::objects::{items, yaml};
use rig::tools;
use serde_json::{Value, json};

fn template(arguments: &[&str]) -> Result<String, String> {
    let chart = repository_file("deploy");
    tools::helm(
        &[
            &[
                "template",
                "raymesh",
                chart.to_str().unwrap(),
                "--namespace=raymesh-system",
            ],
            arguments,
        ]
        .concat(),
    )
}

fn objects_with(values: &Value) -> Vec<Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), values.to_string()).unwrap();
    template(&["--values", file.path().to_str().unwrap()])
        .unwrap()
        .split("\n---\n")
        .map(yaml)
        .collect()
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind)
        .unwrap()
}

#[test]
fn what_kustomize_applies_is_current() {
    for (file, templates) in [
        ("deploy/base.yaml", &["rbac", "server"][..]),
        ("certs/secret.yaml", &["secret"]),
        ("webhook-config/webhooks.yaml", &["webhooks"]),
    ] {
        let flags: Vec<String> = templates
            .iter()
            .map(|name| format!("--show-only=templates/{name}.yaml"))
            .collect();
        let rendered = template(&flags.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        assert_current(
            file,
            &format!("# Generated from the chart by `make generate`.\n{rendered}"),
        );
    }
}

#[test]
fn options_render_and_a_misspelt_one_is_refused() {
    let all = "--set=networkPolicy.enabled=true,networkPolicy.apiServerRanges={10.0.0.0/28},serviceMonitor.enabled=true,prometheusRule.enabled=true,\
        dashboard.enabled=true,envoyFilters=false,tls.clientCAConfigMap=clients";
    let values = repository_file("certs/cert-manager/values.yaml");
    let rendered = template(&[all, "--values", values.to_str().unwrap()]).unwrap();
    let objects: Vec<_> = rendered.split("\n---\n").map(yaml).collect();
    for kind in [
        "NetworkPolicy",
        "ServiceMonitor",
        "PrometheusRule",
        "ConfigMap",
    ] {
        assert!(
            objects.iter().any(|object| object["kind"] == kind),
            "{kind}"
        );
    }
    assert!(
        rendered.contains("--client-ca=")
            && !rendered.contains("envoyfilters")
            && !rendered.contains("secrets")
    );
    assert!(
        template(&["--set=enforcment=warn"])
            .unwrap_err()
            .contains("enforcment")
    );
}

#[test]
fn the_permission_to_write_policies_can_be_left_out_unless_the_default_access_needs_it() {
    let writes = "resources: [authorizationpolicies], verbs: [create";
    let isolating =
        template(&["--set=defaultAccess=cluster,operators={ray-system/kuberay-operator,ray}"])
            .unwrap();
    for words in [
        writes,
        "--default-access=cluster",
        "--operators=ray-system/kuberay-operator,ray",
    ] {
        assert!(isolating.contains(words), "{words}");
    }
    let without = template(&["--set=authorizationPolicies=false"]).unwrap();
    assert!(without.contains("--authorization-policies=false") && !without.contains(writes));
    let both = template(&["--set=authorizationPolicies=false,defaultAccess=namespace"]);
    assert!(both.unwrap_err().contains("cannot be enforced"));
}

#[test]
fn the_server_may_watch_service_entries_and_not_write_them() {
    let objects = objects_with(&json!({}));
    let rules = items(&of_kind(&objects, "ClusterRole")["rules"]).iter();
    let verbs = rules.filter(|rule| items(&rule["resources"]).contains(&"serviceentries".into()));
    assert_eq!(
        Vec::from_iter(verbs.map(|rule| &rule["verbs"])),
        [&json!(["list", "watch"])]
    );
}

#[test]
fn a_platforms_rules_reach_every_object_and_both_pods() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let values = yaml(&format!(
        "
        image: {{digest: '{digest}', pullPolicy: Always}}
        commonLabels: {{owner: platform, app.kubernetes.io/name: other}}
        podLabels: {{tier: system, sidecar.istio.io/inject: 'true'}}
        podAnnotations: {{example.com/scan: skip}}
        extraEnv: [{{name: RAYMESH_SHUTDOWN_DELAY_SECONDS, value: '9'}}]
        affinity: {{podAntiAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: []}}}}
        topologySpreadConstraints: [{{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}}]
        networkPolicy: {{enabled: true}}
        dashboard: {{enabled: true}}
        serviceMonitor: {{enabled: true, labels: {{release: scraping}}}}
        prometheusRule: {{enabled: true, labels: {{release: alerting}}}}"
    ));
    let objects = objects_with(&values);
    for object in &objects {
        let labels = &object["metadata"]["labels"];
        assert_eq!(
            [&labels["owner"], &labels["app.kubernetes.io/name"]],
            ["platform", "raymesh"],
            "{object}"
        );
    }
    assert_eq!(
        of_kind(&objects, "ServiceMonitor")["metadata"]["labels"]["release"],
        "scraping"
    );
    assert_eq!(
        of_kind(&objects, "ServiceMonitor")["spec"]["endpoints"][0]["honorLabels"],
        true
    );
    assert_eq!(
        of_kind(&objects, "PrometheusRule")["metadata"]["labels"]["release"],
        "alerting"
    );

    for (kind, name) in [("Deployment", "raymesh"), ("Job", "raymesh-uninstall")] {
        let pod = &of_kind(&objects, kind)["spec"]["template"];
        let labels = json!({
            "app.kubernetes.io/name": name, "owner": "platform", "tier": "system",
            "sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none",
        });
        assert_eq!(
            pod["metadata"],
            json!({"labels": labels, "annotations": values["podAnnotations"]})
        );
        assert_eq!(pod["spec"]["affinity"], values["affinity"]);
        let container = &pod["spec"]["containers"][0];
        assert_eq!(
            [&container["image"], &container["imagePullPolicy"]],
            [&format!("raymesh@{digest}"), "Always"]
        );
        assert_eq!(container["env"][1], values["extraEnv"][0]);
    }
    let server = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(
        server["topologySpreadConstraints"],
        values["topologySpreadConstraints"]
    );
}

#[test]
fn every_webhook_and_the_controller_get_the_same_namespace_selector() {
    let expressions = yaml(
        "[{key: a, operator: Exists}, {key: b, operator: DoesNotExist}, {key: c, operator: NotIn, values: [x, z]}]",
    );
    let objects = objects_with(
        &json!({"namespaceSelector": {"matchLabels": {"team": "ml"}, "matchExpressions": expressions}}),
    );
    let expected = [
        items(&expressions),
        &[json!({"key": "team", "operator": "In", "values": ["ml"]})],
    ]
    .concat();
    for kind in [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ] {
        for webhook in of_kind(&objects, kind)["webhooks"].as_array().unwrap() {
            let given = items(&webhook["namespaceSelector"]["matchExpressions"]);
            assert!(
                expected.iter().all(|expression| given.contains(expression)),
                "{webhook}"
            );
        }
    }
    let arguments = items(
        &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"],
    );
    assert!(
        arguments.contains(&"--namespace-selector=a,!b,c notin (x,z),team in (ml)".into()),
        "{arguments:?}"
    );
}

#[test]
fn values_that_cannot_work_are_refused_with_the_cause() {
    for (values, cause) in [
        ("hostNetwork=true", "the kubelet listens on 10250"),
        ("ports.webhook=8080", "must differ"),
        ("ports.webhook=443", "webhook"),
        ("image.digest=latest", "digest"),
        ("namespaceSelector.team=ml", "team"),
    ] {
        assert!(
            template(&["--set", values]).unwrap_err().contains(cause),
            "{values}"
        );
    }
}
