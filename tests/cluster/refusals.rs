//! A quota or a policy refuses one of raymesh's objects.

use rig::objects::{flags, items, label};
use rig::platform::{lift_requirement, limit_services, require};
use rig::{Api, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::ownership::OWNED;
use crate::scene::{
    Scene, at_level, await_coverage, await_pass, await_peers, await_reason, cluster, existing,
    ignored_by_kuberay, made_by, names, pods, ready_cluster, run_pods, transport, with_sidecars,
};

const HAS_A_TEAM: &str = "has(object.metadata.labels) && 'team' in object.metadata.labels";

fn probe_service() -> Value {
    json!({"metadata": {"name": "probe"}, "spec": {"clusterIP": "None"}})
}

fn probe(kind: &str, api_version: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "probe"}, "spec": {"host": "probe"}})
}

fn set_suspended(api: &Api, is_suspended: bool) {
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"spec": {"suspend": is_suspended}}),
    );
}

#[test]
fn a_quota_serves_kuberay_first() {
    Sandbox::test(|sandbox| {
        Scene::with_istio(sandbox, &[]).side_by_side(&[
            ("one", &room_for_kuberays_alone),
            ("two", &room_for_both),
            ("job", &a_job_needs_a_second_service_later),
            ("many", &many_clusters_at_once),
            ("late", &a_cluster_comes_after_the_quota_is_full),
        ]);
    });
}

#[test]
fn no_pod_relies_on_what_a_policy_refuses() {
    Sandbox::test(|sandbox| {
        Scene::with_istio(sandbox, &[]).side_by_side(&[
            ("service", &the_service_is_refused),
            ("filter", &the_envoy_filter_is_refused),
            ("rule", &another_object_is_refused),
        ]);
    });
}

/// Sees that the running cluster `example`, which asks for `l7`, has nothing that needs its mesh Service.
/// Returns the message of `Ready`.
fn runs_without_the_service(api: &Api) -> String {
    for pod in run_pods(api, "example", 2) {
        assert_eq!(flags(&pod).get("node-ip-address"), None);
    }
    let message = await_reason(api, "example", "ServiceRefused");
    let users = || {
        let objects = [
            Kind::ENVOY_FILTER,
            Kind::DESTINATION_RULE,
            Kind::VIRTUAL_SERVICE,
        ];
        json!(objects.map(|kind| api.get(kind, "example-mesh")["spec"].take())).to_string()
    };
    until("no use of the Service", users, |specs| {
        !specs.contains(".svc.cluster.local")
    });
    await_pass(api, "example");
    await_reason(api, "example", "ServiceRefused");
    message
}

fn heals_in_place(api: &Api) {
    await_reason(api, "example", "InPlace");
    await_peers(api, 2);
    existing(api, Kind::DESTINATION_RULE, "example-mesh");
}

fn room_for_kuberays_alone(api: &Api) {
    limit_services(api, 1);
    api.create(Kind::RAY_CLUSTER, &at_level("l7", 1));
    let message = runs_without_the_service(api);
    assert!(message.contains("limits"), "{message}");
    assert_eq!(names(api, Kind::SERVICE), ["example-head-svc"]);
    limit_services(api, 2);
    heals_in_place(api);
}

fn room_for_both(api: &Api) {
    limit_services(api, 2);
    api.create(Kind::RAY_CLUSTER, &at_level("l7", 0));
    assert!(flags(&run_pods(api, "example", 1)[0])["node-ip-address"].starts_with("head."));
    await_reason(api, "example", "InPlace");
}

/// KubeRay makes the job's own Service only once the cluster is ready.
fn a_job_needs_a_second_service_later(api: &Api) {
    limit_services(api, 2);
    let spec =
        json!({"entrypoint": "true", "rayClusterSpec": with_sidecars(cluster("", 0))["spec"]});
    let job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "batch"}, "spec": spec});
    api.create(Kind::RAY_JOB, &job);
    let cluster = made_by(api, "batch");
    let message = await_reason(api, &cluster, "ServiceRefused");
    assert!(message.contains("KubeRay needs"), "{message}");
    run_pods(api, &cluster, 1);
    existing(api, Kind::SERVICE, "batch-head-svc");
}

/// The clusters are outside the mesh, and invalid, until all of them exist.
fn many_clusters_at_once(api: &Api) {
    let set_injection = |value: &str| {
        let labels = json!({"metadata": {"labels": {"istio-injection": value}}});
        api.patch(Kind::NAMESPACE, &api.namespace, &labels);
    };
    let set_minimum = |name: &str, minimum: i32| {
        let path = "/spec/workerGroupSpecs/0/minReplicas";
        api.patch(
            Kind::RAY_CLUSTER,
            name,
            &json!([{"op": "add", "path": path, "value": minimum}]),
        );
    };
    let clusters = ["c0", "c1", "c2", "c3", "c4"];
    limit_services(api, 7);
    set_injection("disabled");
    for name in clusters {
        api.create(
            Kind::RAY_CLUSTER,
            &ignored_by_kuberay(with_sidecars(cluster(name, 0))),
        );
    }
    set_injection("enabled");
    for name in clusters {
        existing(api, Kind::RAY_MESH, name);
    }
    assert_eq!(names(api, Kind::SERVICE).len(), 2);
    for name in clusters {
        set_minimum(name, 0);
        pods(api, name, 1);
    }
}

/// Running Pods rely on their mesh Service, so the late cluster waits, and is told what for.
fn a_cluster_comes_after_the_quota_is_full(api: &Api) {
    limit_services(api, 2);
    ready_cluster(api, 0);
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("late", 0)));
    let message = await_reason(api, "late", "ServiceRefused");
    assert!(
        message.contains("Raise it by one for each cluster"),
        "{message}"
    );
    await_pass(api, "example");
    await_reason(api, "example", "InPlace");

    limit_services(api, 3);
    pods(api, "late", 1);
    assert_eq!(
        names(api, Kind::SERVICE),
        ["example-head-svc", "example-mesh", "late-head-svc"]
    );
}

fn the_service_is_refused(api: &Api) {
    require(
        api,
        &["services"],
        HAS_A_TEAM,
        (Kind::SERVICE, &probe_service()),
    );
    let mut manifest = at_level("l7", 1);
    manifest["spec"]["headGroupSpec"]["headService"] =
        json!({"metadata": {"labels": {"team": "ml"}}, "spec": {"clusterIP": "None"}});
    api.create(Kind::RAY_CLUSTER, &manifest);
    assert!(runs_without_the_service(api).contains("not by our rules"));
    lift_requirement(api);
    heals_in_place(api);
}

fn the_envoy_filter_is_refused(api: &Api) {
    let probe = probe("EnvoyFilter", "networking.istio.io/v1alpha3");
    require(
        api,
        &["envoyfilters"],
        "false",
        (Kind::ENVOY_FILTER, &probe),
    );
    let mut manifest = with_sidecars(cluster("example", 1));
    manifest["spec"]["suspend"] = true.into();
    api.create(Kind::RAY_CLUSTER, &manifest);
    assert!(await_reason(api, "example", "EnvoyFilterRefused").contains("not by our rules"));
    await_pass(api, "example");

    set_suspended(api, false);
    for pod in run_pods(api, "example", 2) {
        assert_eq!(transport(&pod), "listed-ports");
    }
    await_reason(api, "example", "InPlace");
    let ports = api.get(Kind::SERVICE, "example-mesh")["spec"]["ports"].take();
    assert!(items(&ports).iter().any(|port| port["name"] == "tcp-10002"));
    assert!(await_coverage(api, "example", "EnvoyFilterRefused").contains("not by our rules"));

    lift_requirement(api);
    set_suspended(api, true);
    await_reason(api, "example", "Suspended");
    existing(api, Kind::ENVOY_FILTER, "example-mesh");
}

fn another_object_is_refused(api: &Api) {
    let probe = probe("DestinationRule", "networking.istio.io/v1");
    require(
        api,
        &["destinationrules"],
        "false",
        (Kind::DESTINATION_RULE, &probe),
    );
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 1)));
    run_pods(api, "example", 2);
    assert!(await_reason(api, "example", "WriteFailed").contains("not by our rules"));
    assert!(await_coverage(api, "example", "WriteFailed").contains("not by our rules"));
    await_peers(api, 2);
    lift_requirement(api);
    heals_in_place(api);
}

#[test]
fn the_platform_chooses_the_labels_of_raymeshs_objects() {
    Sandbox::test(|sandbox| {
        let flags = [
            "--default-access=namespace",
            "--object-labels=team,site,unset,tier=gold",
        ];
        let mut scene = Scene::with_istio(sandbox, &flags[..1]);
        let api = &scene.api.clone();
        let labels = |labels: Value| json!({"metadata": {"labels": labels}});
        ready_cluster(api, 0);
        api.patch(
            Kind::RAY_CLUSTER,
            "example",
            &labels(json!({"team": "vision"})),
        );
        api.patch(
            Kind::NAMESPACE,
            "ml",
            &labels(json!({"team": "ml", "site": "west"})),
        );
        let resources = [
            "services",
            "destinationrules",
            "virtualservices",
            "envoyfilters",
            "authorizationpolicies",
            "raymeshes",
        ];
        require(
            api,
            &resources,
            HAS_A_TEAM,
            (Kind::SERVICE, &probe_service()),
        );
        api.delete(Kind::SERVICE, "example-mesh");

        scene.restart_raymesh_with(&flags);
        for (kind, name) in OWNED {
            let read = || {
                let object = api.get(kind, name);
                ["team", "site", "unset", "tier"].map(|key| label(&object, key).to_owned())
            };
            until("the labels", read, |values| {
                *values == ["vision", "west", "", "gold"]
            });
        }
        await_reason(api, "example", "InPlace");
    });
}
