//! The AuthorizationPolicy that closes a cluster: when it is written, and what is said at apply time.

use rig::objects::{condition, text};
use rig::{Api, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_condition, await_pass, existing, made_by, operator_pod, pods, ray_service,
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
    assert_eq!(api.get(Kind::AUTHORIZATION_POLICY, "example-mesh")["spec"]["action"], "DENY");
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
    api.patch(Kind::AUTHORIZATION_POLICY, "example-mesh", &json!({"spec": {"action": "AUDIT"}}));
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
        scene.plane.mesh_namespace("ray-system").create(Kind::POD, &operator_pod());
        let mut service = closed(ray_service("shop", 0));
        let apply =
            || scene.api.call("POST", Kind::RAY_SERVICE, "?dryRun=All", &service).err().unwrap_or_default();
        let denial = until("a denial", apply, |denial| denial.contains("RM085"));
        assert!(denial.contains("add ray-system/default to --operators"), "{denial}");

        service["metadata"]["annotations"]["raymesh.dev/allow"] = "ray-system/default".into();
        scene.api.create(Kind::RAY_SERVICE, &service);
        let message =
            await_condition(&scene.api, &made_by(&scene.api, "shop"), "Isolated", "Namespace", true);
        assert!(message.ends_with("also let in ray-system/default."), "{message}");
    });
}

#[test]
fn without_the_right_to_write_policies_no_head_waits_and_none_is_written() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &["--authorization-policies=false"]);
        let denial = scene.api.call("POST", Kind::RAY_CLUSTER, "", &closed(at_level("l7", 0))).unwrap_err();
        assert!(denial.contains("RM089"), "{denial}");

        let floor = json!({"labels": {"istio-injection": "enabled"}, "annotations": {"raymesh.dev/access": "namespace"}});
        let api = scene.plane.namespace("floored", floor);
        api.create(Kind::RAY_CLUSTER, &at_level("l7", 0));
        pods(&api, "example", 1);
        await_condition(&api, "example", "Isolated", "AuthorizationPoliciesOff", false);
        assert!(api.list(Kind::AUTHORIZATION_POLICY, "").is_empty());
    });
}
