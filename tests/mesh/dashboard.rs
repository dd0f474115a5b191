//! Istio's L7 features on the dashboard's port.

use rig::objects::items;
use rig::{Kind, until};
use serde_json::json;

use crate::scene::{Scene, annotated, at_l7, cluster, with_workers};

const ISSUER: &str = "tests";
/// In base64 in `dashboard.yaml`.
const SECRET: &str = "a-secret-of-thirty-two-bytes-...";

pub fn host_routing_and_jwt_take_effect(scene: &Scene) {
    let mut stock = annotated(with_workers(cluster(), 0), "level", "off");
    stock["metadata"]["name"] = "stock".into();
    scene.api.create(Kind::RAY_CLUSTER, &stock);
    scene.launch(&at_l7(with_workers(cluster(), 0)));
    scene.nodes("stock", 0);
    let client = scene.client(&scene.api, "client", json!({}));
    for cluster in ["stock", "demo"] {
        scene.node.plane.apply(
            "ml",
            &include_str!("dashboard.yaml").replace("CLUSTER", cluster),
        );
    }

    let answer = |cluster: &str, header: &str| {
        scene.check(
            &client,
            &[
                "net.get",
                &format!("http://{cluster}-head-svc:8265/api/version"),
                header,
            ],
        )
    };
    let blue = |cluster: &str| format!("Host: blue.{cluster}-head-svc.ml.svc.cluster.local");
    let bearer = |secret| {
        format!(
            "Authorization: Bearer {}",
            scene.check(&client, &["net.signed_token", ISSUER, secret])
        )
    };
    let (genuine, forged) = (bearer(SECRET), bearer("another secret"));
    until(
        "the route",
        || answer("demo", &blue("demo")),
        |answer| answer.starts_with("418"),
    );
    until(
        "the policy",
        || answer("demo", &forged),
        |answer| answer.starts_with("401 Jwt"),
    );
    assert!(answer("demo", &genuine).starts_with("200"));

    // Its rules were applied first, so they have arrived too.
    assert!(answer("stock", &blue("stock")).starts_with("200"));
    // The forged token passes the sidecar. Ray refuses it, as it does any token while its auth is off.
    let refusal = answer("stock", &forged);
    assert!(
        refusal.starts_with("401") && !refusal.contains("Jwt"),
        "{refusal}"
    );

    let findings = scene.api.get(Kind::RAY_MESH, "demo")["status"]["findings"].take();
    assert_eq!(
        items(&findings)[0]["code"],
        "RM067",
        "the user's VirtualService is not reported"
    );
}
