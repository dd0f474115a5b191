//! A true condition is a promise: no cluster is Ready beside traffic that skips the sidecar.

use rig::objects::name;
use rig::{Api, Kind, Sandbox, eventually};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_coverage, await_finding, await_pass, await_reason, cluster, existing,
    finding_codes, run_pods, with_sidecars,
};

#[test]
fn a_setting_that_skips_the_sidecar_makes_both_conditions_false() {
    Sandbox::test(|sandbox| {
        let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        let excluded = annotated("traffic.sidecar.istio.io/excludeInboundPorts", "6379");
        let uncaptured = annotated("sidecar.istio.io/interceptionMode", "NONE");
        let as_the_proxy = json!({"spec": {"securityContext": {"runAsUser": 1337}}});
        // The proxy's user id is an error, which would otherwise be denied unless it is ignored.
        Scene::with_istio(sandbox, &["--enforcement=warn"]).side_by_side(&[
            ("excluded", &|api| bypass(api, &excluded, "RM035", false)),
            ("excluded-ignored", &|api| bypass(api, &excluded, "RM035", true)),
            ("uncaptured", &|api| bypass(api, &uncaptured, "RM035", false)),
            ("uncaptured-ignored", &|api| bypass(api, &uncaptured, "RM035", true)),
            ("as-the-proxy", &|api| bypass(api, &as_the_proxy, "RM012", false)),
            ("as-the-proxy-ignored", &|api| bypass(api, &as_the_proxy, "RM012", true)),
            ("by-hand", &routed_by_name_but_dialled_by_address),
        ]);
    });
}

/// `setting` is merged into the head's template, and `code` is the finding that it causes.
fn bypass(api: &Api, setting: &Value, code: &str, is_ignored: bool) {
    let mut manifest = with_sidecars(cluster("example", 0));
    let template = &mut manifest["spec"]["headGroupSpec"]["template"];
    let correction = json!([{"op": "replace", "path": "/spec/headGroupSpec/template", "value": template}]);
    json_patch::merge(template, setting);
    if is_ignored {
        manifest["metadata"]["annotations"] = json!({"raymesh.dev/ignore": code});
    }
    api.create(Kind::RAY_CLUSTER, &manifest);
    let head = run_pods(api, "example", 1).remove(0);
    let await_both = || {
        await_reason(api, "example", "SidecarBypassed");
        await_coverage(api, "example", "SidecarBypassed");
    };
    await_both();
    assert_eq!(finding_codes(api, "example").contains(&code.to_owned()), !is_ignored);

    // The running head keeps the setting, whatever its template now says.
    api.patch(Kind::RAY_CLUSTER, "example", &correction);
    await_pass(api, "example");
    await_both();

    api.delete(Kind::POD, name(&head));
    run_pods(api, "example", 1);
    await_reason(api, "example", "InPlace");
    await_coverage(api, "example", "PeerChains");
}

/// A cluster that its user has set up, with every port pinned and declared.
fn routed_by_name_but_dialled_by_address(api: &Api) {
    let mut manifest = with_sidecars(cluster("example", 0));
    manifest["spec"]["workerGroupSpecs"] = json!([]);
    manifest["spec"]["headGroupSpec"]["rayStartParams"] = json!({
        "node-manager-port": "6380",
        "object-manager-port": "6381",
        "runtime-env-agent-port": "6382",
        "dashboard-agent-grpc-port": "6383",
        "min-worker-port": "10002",
        "max-worker-port": "10041",
    });
    let ports: Vec<Value> = (6380..=6383)
        .chain(10002..=10041)
        .chain([52365])
        .map(|port| json!({"name": format!("port-{port}"), "port": port, "appProtocol": "tcp"}))
        .collect();
    let service = json!({
        "metadata": {"name": "by-hand", "annotations": {"networking.istio.io/exportTo": "."}},
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": true,
            "selector": {"ray.io/cluster": "example"},
            "ports": ports,
        },
    });
    api.create(Kind::SERVICE, &service);
    api.create(Kind::RAY_CLUSTER, &manifest);
    run_pods(api, "example", 1);
    assert!(await_reason(api, "example", "Unmanaged").contains("Service by-hand"));
    await_coverage(api, "example", "LevelTooLow");

    let as_grpc = json!([{"op": "replace", "path": "/spec/ports/0/appProtocol", "value": "grpc"}]);
    api.patch(Kind::SERVICE, "by-hand", &as_grpc);
    await_finding(api, "example", "RM056");
    assert!(await_reason(api, "example", "PortUndeclared").starts_with("RM056"));
}

#[test]
fn each_state_of_a_cluster_has_its_reason() {
    Sandbox::test(|sandbox| {
        Scene::with_istio(sandbox, &[]).side_by_side(&[
            ("suspended", &suspended),
            ("istio-system", &in_the_root_namespace),
            ("plain", &at_plain),
            ("ambient", &in_ambient),
            ("refused", &with_a_refused_write),
        ]);
    });
}

fn suspended(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
    run_pods(api, "example", 1);
    await_reason(api, "example", "InPlace");
    api.patch(Kind::RAY_CLUSTER, "example", &json!({"spec": {"suspend": true}}));
    await_reason(api, "example", "Suspended");
}

fn in_the_root_namespace(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
    assert!(await_coverage(api, "example", "RootNamespace").contains("Ray Train"));
}

fn at_plain(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &at_level("plain", 0));
    assert!(await_coverage(api, "example", "LevelTooLow").contains("plain"));
}

fn in_ambient(api: &Api) {
    let labels = json!({"istio-injection": null, "istio.io/dataplane-mode": "ambient"});
    api.patch(Kind::NAMESPACE, &api.namespace, &json!({"metadata": {"labels": labels}}));
    // The Pod is made only once raymesh has seen the labels, since it would hold its level.
    let mut manifest = cluster("example", 0);
    manifest["spec"]["suspend"] = true.into();
    api.create(Kind::RAY_CLUSTER, &manifest);
    await_coverage(api, "example", "Ambient");
    api.patch(Kind::RAY_CLUSTER, "example", &json!({"spec": {"suspend": false}}));
    run_pods(api, "example", 1);
    await_reason(api, "example", "InPlace");
    await_coverage(api, "example", "Ambient");
    assert_eq!(api.get(Kind::RAY_MESH, "example")["status"]["level"], "plain");
}

/// An admission policy of the platform's refuses EnvoyFilters in this namespace, and is then lifted.
fn with_a_refused_write(api: &Api) {
    const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
    const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
    const MESSAGE: &str = "EnvoyFilters are not allowed here";

    let rule = json!({
        "apiGroups": ["networking.istio.io"],
        "apiVersions": ["*"],
        "resources": ["envoyfilters"],
        "operations": ["CREATE"],
    });
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": format!("request.namespace != '{}'", api.namespace), "message": MESSAGE}],
    });
    let binding = json!({"policyName": "no-filters", "validationActions": ["Deny"]});
    for (path, spec) in [(POLICIES, policy), (BINDINGS, binding)] {
        let object = json!({"metadata": {"name": "no-filters"}, "spec": spec});
        api.request("POST", path, "application/json", &object.to_string()).unwrap();
    }
    let probe = json!({
        "apiVersion": "networking.istio.io/v1alpha3",
        "kind": "EnvoyFilter",
        "metadata": {"name": "probe"},
        "spec": {},
    });
    eventually("the policy to be in force", || {
        match api.call("POST", Kind::ENVOY_FILTER, "?dryRun=All", &probe) {
            Err(error) if error.contains(MESSAGE) => Ok(()),
            other => Err(format!("{other:?}")),
        }
    });

    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
    run_pods(api, "example", 1);
    assert!(await_reason(api, "example", "WriteFailed").contains(MESSAGE));
    assert!(await_coverage(api, "example", "WriteFailed").contains(MESSAGE));

    api.request("DELETE", &format!("{BINDINGS}/no-filters"), "application/json", "").unwrap();
    existing(api, Kind::ENVOY_FILTER, "example-mesh");
    await_reason(api, "example", "InPlace");
}
