//! A true condition is a promise: no cluster is Ready beside traffic that skips the sidecar.

use rig::objects::name;
use rig::{Api, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_coverage, await_finding, await_pass, await_reason, cluster,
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
            ("excluded-ignored", &|api| {
                bypass(api, &excluded, "RM035", true);
            }),
            ("uncaptured", &|api| {
                bypass(api, &uncaptured, "RM035", false);
            }),
            ("uncaptured-ignored", &|api| {
                bypass(api, &uncaptured, "RM035", true);
            }),
            ("as-the-proxy", &|api| {
                bypass(api, &as_the_proxy, "RM012", false);
            }),
            ("as-the-proxy-ignored", &|api| {
                bypass(api, &as_the_proxy, "RM012", true);
            }),
        ]);
    });
}

/// `setting` is merged into the head's template, and `code` is the finding that it causes.
fn bypass(api: &Api, setting: &Value, code: &str, is_ignored: bool) {
    let mut manifest = with_sidecars(cluster("example", 0));
    let template = &mut manifest["spec"]["headGroupSpec"]["template"];
    let correction =
        json!([{"op": "replace", "path": "/spec/headGroupSpec/template", "value": template}]);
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
    assert_eq!(
        finding_codes(api, "example").contains(&code.to_owned()),
        !is_ignored
    );

    // The running head keeps the setting, whatever its template now says.
    api.patch(Kind::RAY_CLUSTER, "example", &correction);
    await_pass(api, "example");
    await_both();

    api.delete(Kind::POD, name(&head));
    run_pods(api, "example", 1);
    await_reason(api, "example", "InPlace");
    await_coverage(api, "example", "PeerChains");
}

/// The faults are in a group with no Pods, so that only its template tells of them.
#[test]
fn a_group_outside_the_mesh_makes_both_conditions_false() {
    Sandbox::test(|sandbox| {
        let opted_out = json!({"metadata": {"labels": {"sidecar.istio.io/inject": "false"}}});
        let on_the_host = json!({"spec": {"hostNetwork": true}});
        Scene::with_istio(sandbox, &[]).side_by_side(&[
            ("opted-out", &|api| {
                a_group_leaves_the_mesh(api, &opted_out, "RM034");
            }),
            ("host-network", &|api| {
                a_group_leaves_the_mesh(api, &on_the_host, "RM038");
            }),
        ]);
    });
}

fn a_group_leaves_the_mesh(api: &Api, setting: &Value, code: &str) {
    let mut manifest = with_sidecars(cluster("example", 0));
    api.create(Kind::RAY_CLUSTER, &manifest);
    run_pods(api, "example", 1);
    await_reason(api, "example", "InPlace");

    json_patch::merge(
        &mut manifest["spec"]["workerGroupSpecs"][0]["template"],
        setting,
    );
    api.patch(Kind::RAY_CLUSTER, "example", &manifest);
    assert_unready_even_if_ignored(api, code, "MixedMembership");
    await_coverage(api, "example", "MixedMembership");
}

#[test]
fn a_port_that_nothing_carries_makes_ready_false() {
    Sandbox::test(|sandbox| {
        let flag = |name: &str, value: &str| {
            let path = format!("/spec/workerGroupSpecs/0/rayStartParams/{name}");
            json!([{"op": "replace", "path": path, "value": value}])
        };
        let (unpinned, unlisted) = (
            flag("object-manager-port", "0"),
            flag("object-manager-port", "6391"),
        );
        let random = json!([{
            "op": "add",
            "path": "/spec/workerGroupSpecs/0/template/spec/containers/0/env",
            "value": [{"name": "RAY_SERVE_THROUGHPUT_OPTIMIZED", "value": "1"}],
        }]);
        let routed =
            json!([{"op": "replace", "path": "/spec/ports/0/appProtocol", "value": "grpc"}]);
        let spoil = |api: &Api, kind, edit, code, reason| {
            set_up_by_hand(api);
            api.patch(kind, "example", edit);
            assert_unready_even_if_ignored(api, code, reason);
        };
        Scene::with_istio(sandbox, &[]).side_by_side(&[
            ("unpinned", &|api| {
                spoil(api, Kind::RAY_CLUSTER, &unpinned, "RM032", "PortUndeclared");
            }),
            ("unlisted", &|api| {
                spoil(api, Kind::RAY_CLUSTER, &unlisted, "RM050", "PortUndeclared");
            }),
            ("routed", &|api| {
                spoil(api, Kind::SERVICE, &routed, "RM056", "PortUndeclared");
            }),
            ("random", &|api| {
                spoil(api, Kind::RAY_CLUSTER, &random, "RM044", "RandomPorts");
            }),
        ]);
    });
}

/// Waits until `Ready` is false because of this finding, and then sees that ignoring it changes nothing.
fn assert_unready_even_if_ignored(api: &Api, code: &str, reason: &str) {
    await_finding(api, "example", code);
    let message = await_reason(api, "example", reason);
    assert!(message.starts_with(code), "{message}");

    let ignore = json!({"metadata": {"annotations": {"raymesh.dev/ignore": code}}});
    api.patch(Kind::RAY_CLUSTER, "example", &ignore);
    let is_unlisted = |codes: &Vec<String>| codes.iter().all(|listed| listed != code);
    until(
        "the finding to leave the list",
        || finding_codes(api, "example"),
        is_unlisted,
    );
    await_reason(api, "example", reason);
}

/// Starts a cluster whose user has pinned every port and declared it in the Service `example`. raymesh
/// leaves such a cluster alone, so it has no peer chains.
fn set_up_by_hand(api: &Api) {
    let pinned = json!({
        "node-manager-port": "6380",
        "object-manager-port": "6381",
        "runtime-env-agent-port": "6382",
        "dashboard-agent-grpc-port": "6383",
        "min-worker-port": "10002",
        "max-worker-port": "10041",
    });
    let mut manifest = with_sidecars(cluster("example", 0));
    manifest["spec"]["headGroupSpec"]["rayStartParams"] = pinned.clone();
    manifest["spec"]["workerGroupSpecs"][0]["rayStartParams"] = pinned;
    let ports: Vec<Value> = (6380..=6383)
        .chain(10002..=10041)
        .chain([52365])
        .map(|port| json!({"name": format!("port-{port}"), "port": port, "appProtocol": "tcp"}))
        .collect();
    let service = json!({
        "metadata": {"name": "example", "annotations": {"networking.istio.io/exportTo": "."}},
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
    assert!(await_reason(api, "example", "Unmanaged").contains("Service example"));
    await_coverage(api, "example", "LevelTooLow");
}

#[test]
fn each_state_of_a_cluster_has_its_reason() {
    Sandbox::test(|sandbox| {
        Scene::with_istio(sandbox, &[]).side_by_side(&[
            ("suspended", &suspended),
            ("by-hand", &set_up_by_hand),
            ("held", &held_at_its_level),
            ("istio-system", &in_the_root_namespace),
            ("plain", &at_plain),
            ("ambient", &in_ambient),
        ]);
    });
}

fn suspended(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
    run_pods(api, "example", 1);
    await_reason(api, "example", "InPlace");
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"spec": {"suspend": true}}),
    );
    await_reason(api, "example", "Suspended");
}

fn held_at_its_level(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &at_level("mtls", 0));
    run_pods(api, "example", 1);
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"metadata": {"annotations": {"raymesh.dev/level": "l7"}}}),
    );
    await_finding(api, "example", "RM063");
    await_reason(api, "example", "InPlace");
    assert_eq!(
        api.get(Kind::RAY_MESH, "example")["status"]["level"],
        "mtls"
    );

    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"spec": {"suspend": true}}),
    );
    let level = || api.get(Kind::RAY_MESH, "example")["status"]["level"].take();
    until("the level that was asked for", level, |level| level == "l7");
    assert_eq!(finding_codes(api, "example"), [""; 0]);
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
    api.patch(
        Kind::NAMESPACE,
        &api.namespace,
        &json!({"metadata": {"labels": labels}}),
    );
    // The Pod is made only once raymesh has seen the labels, since it would hold its level.
    let mut manifest = cluster("example", 0);
    manifest["spec"]["suspend"] = true.into();
    api.create(Kind::RAY_CLUSTER, &manifest);
    await_coverage(api, "example", "Ambient");
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"spec": {"suspend": false}}),
    );
    run_pods(api, "example", 1);
    await_reason(api, "example", "InPlace");
    await_coverage(api, "example", "Ambient");
    assert_eq!(
        api.get(Kind::RAY_MESH, "example")["status"]["level"],
        "plain"
    );
}
