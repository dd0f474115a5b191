use super::ownership::{ServiceOwner::KubeRay, ServiceOwner::Raymesh, ServiceOwner::User};
use crate::scenario::{OWNED, Scenario};

const OF_A_RAY_SERVICE: &str =
    "[{apiVersion: ray.io/v1, kind: RayService, name: shop, uid: uid-shop, controller: true}]";

fn service(metadata: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Service, metadata: {{{metadata}}}, spec: {{selector: {{ray.io/cluster: ray}}}}}}"
    )
}

#[test]
fn a_controllers_uid_decides_and_no_label_does() {
    let labels = "labels: {app.kubernetes.io/managed-by: raymesh, ray.io/cluster: ray}";
    let owned = |name, owners: &str| format!("name: {name}, ownerReferences: {owners}");
    // `None` is a Service that the plan does not see.
    for (metadata, expected) in [
        (owned("ray-mesh", OWNED), Some(Raymesh)),
        (format!("name: ray-mesh, {labels}"), Some(User)),
        (
            owned(
                "ray-mesh",
                &OWNED.replace("controller: true", "controller: false"),
            ),
            Some(User),
        ),
        (
            owned("ray-mesh", &OWNED.replace("uid-ray", "uid-earlier")),
            None,
        ),
        (
            owned("ray-mesh", OWNED) + ", labels: {ray.io/node-type: head}",
            Some(KubeRay),
        ),
        (owned("ray-head-svc", OWNED), Some(KubeRay)),
        (
            owned(
                "theirs",
                &OWNED.replace("name: ray, uid: uid-ray", "name: other, uid: uid-other"),
            ),
            Some(User),
        ),
        (owned("shop-serve-svc", OF_A_RAY_SERVICE), Some(KubeRay)),
        (
            owned(
                "shop-serve-svc",
                &OF_A_RAY_SERVICE.replace("uid-shop", "uid-earlier"),
            ),
            Some(User),
        ),
    ] {
        let mut scenario = Scenario::new(&format!(
            "metadata: {{ownerReferences: {OF_A_RAY_SERVICE}}}"
        ));
        let plan = scenario.apply(&service(&metadata)).plan();
        assert_eq!(
            plan.snapshot
                .services
                .first()
                .map(|service| plan.owner_of(service)),
            expected,
            "{metadata}"
        );
    }
}

#[test]
fn an_orphan_is_known_by_raymeshs_record_or_by_kuberays_use_of_it() {
    let record = "annotations: {raymesh.dev/made-for: ray/uid-earlier}";
    let controlled =
        "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: x, uid: x, controller: true}]";
    let head = "labels: {ray.io/cluster: ray, ray.io/node-type: head, ray.io/identifier: ray-head}";
    let multi_host = "labels: {ray.io/headless-worker-svc: ray}";
    for (metadata, expected) in [
        (format!("name: ray-mesh, {record}"), Raymesh),
        (format!("name: copy, {record}"), User),
        (format!("name: ray-mesh, {record}, {controlled}"), User),
        (
            format!("name: ray-mesh, {}", record.replace("ray/", "other/")),
            User,
        ),
        (format!("name: ray-head-svc, {head}"), KubeRay),
        (format!("name: dashboard, {head}"), User),
        (format!("name: ray-head-svc, {head}, {controlled}"), User),
        ("name: ray-head-svc".to_owned(), User),
        (format!("name: ray-headless, {multi_host}"), KubeRay),
        (format!("name: hosts, {multi_host}"), User),
    ] {
        let plan = Scenario::new("").apply(&service(&metadata)).plan();
        assert_eq!(
            plan.owner_of(&plan.snapshot.services[0]),
            expected,
            "{metadata}"
        );
    }
}
