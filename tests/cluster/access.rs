//! The AuthorizationPolicy that closes a cluster: when it is written, and what is said at apply time.

use rig::objects::{condition, text};
use rig::{Api, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_condition, await_pass, cluster, existing, made_by, operator_pod, pods,
    ray_service, with_sidecars,
};

fn closed(mut resource: Value) -> Value {
    resource["metadata"]["annotations"]["raymesh.dev/access"] = "namespace".into();
    resource
}

#[test]
fn a_cluster_is_closed_before_its_head_exists_and_stays_so() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        scene.side_by_side(&[
            ("held", &the_head_waits_for_the_policy),
            ("edited", &the_policy_follows_the_access),
        ]);
    });
}

fn the_head_waits_for_the_policy(api: &Api) {
    let in_the_way = json!({
        "apiVersion": "security.istio.io/v1", "kind": "AuthorizationPolicy",
        "metadata": {"name": "example-mesh"}, "spec": {"rules": [{}]},
    });
    api.create(Kind::AUTHORIZATION_POLICY, &in_the_way);
    api.create(Kind::RAY_CLUSTER, &closed(at_level("l7", 0)));
    await_condition(api, "example", "Isolated", "WriteFailed", false);
    until(
        "KubeRay to be put off",
        || condition(&api.get(Kind::RAY_CLUSTER, "example"), "ReplicaFailure").clone(),
        |failure| text(&failure["message"]).contains("waits for AuthorizationPolicy example-mesh"),
    );
    assert!(api.list(Kind::POD, "").is_empty());

    api.delete(Kind::AUTHORIZATION_POLICY, "example-mesh");
    pods(api, "example", 1);
    assert_eq!(
        api.get(Kind::AUTHORIZATION_POLICY, "example-mesh")["spec"]["action"],
        "DENY"
    );
    await_condition(api, "example", "Isolated", "Namespace", true);
}

fn the_policy_follows_the_access(api: &Api) {
    let policy = || api.get(Kind::AUTHORIZATION_POLICY, "example-mesh")["spec"].take();
    let set_floor = |access: Value| {
        let annotations = json!({"metadata": {"annotations": {"raymesh.dev/access": access}}});
        api.patch(Kind::NAMESPACE, &api.namespace, &annotations);
    };
    api.create(Kind::RAY_CLUSTER, &at_level("mtls", 1));
    pods(api, "example", 2);
    await_condition(api, "example", "Isolated", "OpenToMesh", false);
    assert!(policy().is_null());

    set_floor("namespace".into());
    let spec = existing(api, Kind::AUTHORIZATION_POLICY, "example-mesh")["spec"].take();
    api.patch(
        Kind::AUTHORIZATION_POLICY,
        "example-mesh",
        &json!({"spec": {"action": "AUDIT"}}),
    );
    until("the edit to be undone", policy, |now| *now == spec);
    api.patch(
        Kind::RAY_CLUSTER,
        "example",
        &json!({"metadata": {"annotations": {"raymesh.dev/access": "mesh"}}}),
    );
    await_pass(api, "example");
    assert_eq!(policy(), spec);

    set_floor(Value::Null);
    until("the policy to go", policy, Value::is_null);
}

#[test]
fn a_ray_service_that_would_lock_out_its_operator_is_refused() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        scene
            .plane
            .mesh_namespace("ray-system")
            .create(Kind::POD, &operator_pod());
        let mut service = closed(ray_service("shop", 0));
        let apply = || {
            scene
                .api
                .call("POST", Kind::RAY_SERVICE, "?dryRun=All", &service)
                .err()
                .unwrap_or_default()
        };
        let denial = until("a denial", apply, |denial| denial.contains("RM085"));
        assert!(
            denial.contains("add ray-system/default to --operators"),
            "{denial}"
        );

        service["metadata"]["annotations"]["raymesh.dev/allow"] = "ray-system/default".into();
        scene.api.create(Kind::RAY_SERVICE, &service);
        let message = await_condition(
            &scene.api,
            &made_by(&scene.api, "shop"),
            "Isolated",
            "Namespace",
            true,
        );
        assert!(
            message.ends_with("also let in ray-system/default."),
            "{message}"
        );
    });
}

/// KubeRay copies an owner's annotations to a RayCluster only when it creates that, or updates its spec.
#[test]
fn an_owners_annotations_reach_its_running_cluster() {
    Sandbox::test(|sandbox| {
        let spec = json!({"entrypoint": "true", "submissionMode": "InteractiveMode", "rayClusterSpec": with_sidecars(cluster("", 0))["spec"]});
        let job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "owner"}, "spec": spec});
        let service = ray_service("owner", 0);
        Scene::with_istio(sandbox, &["--operators=ray-system/kuberay"]).side_by_side(&[
            ("job-closed", &|api| {
                access_is_added(api, Kind::RAY_JOB, &job);
            }),
            ("service-closed", &|api| {
                access_is_added(api, Kind::RAY_SERVICE, &service);
            }),
            ("job-revoked", &|api| {
                callers_are_removed(api, Kind::RAY_JOB, &job);
            }),
            ("service-revoked", &|api| {
                callers_are_removed(api, Kind::RAY_SERVICE, &service);
            }),
            ("job-direct", &|api| {
                the_cluster_itself_is_annotated(api, Kind::RAY_JOB, &job);
            }),
            ("service-direct", &|api| {
                the_cluster_itself_is_annotated(api, Kind::RAY_SERVICE, &service);
            }),
        ]);
    });
}

/// Creates a RayJob or RayService called `owner`, and returns its cluster's name once that has a head.
fn start_owner(api: &Api, kind: Kind, owner: &Value) -> String {
    api.create(kind, owner);
    let cluster = made_by(api, "owner");
    pods(api, &cluster, 1);
    cluster
}

/// Sets one of raymesh's annotations as a person would, or with `None` removes it.
fn annotate(api: &Api, kind: Kind, name: &str, key: &str, value: Option<&str>) {
    let patch = json!({"metadata": {"annotations": {format!("raymesh.dev/{key}"): value}}});
    api.patch(
        kind,
        &format!("{name}?fieldManager=kubectl-annotate"),
        &patch,
    );
}

/// Waits until a cluster's policy names exactly these of the test's two callers, or with `None` is gone.
#[track_caller]
fn await_allowed(api: &Api, cluster: &str, expected: Option<&[&str]>) {
    let allowed = || {
        let policy = api.get(Kind::AUTHORIZATION_POLICY, &format!("{cluster}-mesh"));
        let rules = policy.get("spec")?.to_string();
        Some(Vec::from_iter(
            ["notebooks", "interns"]
                .into_iter()
                .filter(|caller| rules.contains(caller)),
        ))
    };
    until("the policy's callers", allowed, |now| {
        now.as_deref() == expected
    });
}

fn access_is_added(api: &Api, kind: Kind, owner: &Value) {
    let cluster = start_owner(api, kind, owner);
    await_condition(api, &cluster, "Isolated", "OpenToMesh", false);

    annotate(api, kind, "owner", "access", Some("namespace"));
    await_allowed(api, &cluster, Some(&[]));
    await_condition(api, &cluster, "Isolated", "Namespace", true);
    assert_eq!(
        api.get(Kind::RAY_CLUSTER, &cluster)["metadata"]["annotations"]["raymesh.dev/access"],
        Value::Null
    );
}

fn callers_are_removed(api: &Api, kind: Kind, owner: &Value) {
    let mut owner = closed(owner.clone());
    owner["metadata"]["annotations"]["raymesh.dev/allow"] = "notebooks,interns".into();
    let cluster = start_owner(api, kind, &owner);
    await_allowed(api, &cluster, Some(&["notebooks", "interns"]));

    annotate(api, kind, "owner", "allow", Some("notebooks"));
    await_allowed(api, &cluster, Some(&["notebooks"]));
    annotate(api, kind, "owner", "allow", None);
    await_allowed(api, &cluster, Some(&[]));
    annotate(api, kind, "owner", "access", None);
    await_allowed(api, &cluster, None);

    let copied = api.get(Kind::RAY_CLUSTER, &cluster)["metadata"]["annotations"].take();
    assert_eq!(
        copied["raymesh.dev/allow"], "notebooks,interns",
        "KubeRay's copy is stale"
    );
}

fn the_cluster_itself_is_annotated(api: &Api, kind: Kind, owner: &Value) {
    let cluster = start_owner(api, kind, owner);
    annotate(
        api,
        Kind::RAY_CLUSTER,
        &cluster,
        "access",
        Some("namespace"),
    );
    annotate(api, Kind::RAY_CLUSTER, &cluster, "allow", Some("interns"));
    await_allowed(api, &cluster, Some(&["interns"]));

    annotate(api, kind, "owner", "allow", Some("notebooks"));
    await_allowed(api, &cluster, Some(&["notebooks"]));
}

#[test]
fn without_the_right_to_write_policies_no_head_waits_and_none_is_written() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &["--authorization-policies=false"]);
        let denial = scene
            .api
            .call("POST", Kind::RAY_CLUSTER, "", &closed(at_level("l7", 0)))
            .unwrap_err();
        assert!(denial.contains("RM089"), "{denial}");

        let floor = json!({"labels": {"istio-injection": "enabled"}, "annotations": {"raymesh.dev/access": "namespace"}});
        let api = scene.plane.namespace("floored", floor);
        api.create(Kind::RAY_CLUSTER, &at_level("l7", 0));
        pods(&api, "example", 1);
        await_condition(
            &api,
            "example",
            "Isolated",
            "AuthorizationPoliciesOff",
            false,
        );
        assert!(api.list(Kind::AUTHORIZATION_POLICY, "").is_empty());
    });
}
