//! Ray's token auth, as KubeRay sets it up.

use serde_json::Value;

use crate::scene::Scene;

/// Returns the HTTP header that carries a node's token.
pub fn authorization(scene: &Scene, node: &Value) -> String {
    let token = scene
        .node
        .exec(node, "ray", &["printenv", "RAY_AUTH_TOKEN"])
        .unwrap();
    format!("Authorization: Bearer {}", token.trim())
}

/// Asserts that a head's job API answers a Pod in the mesh only if it sends that head's token.
pub fn assert_token_is_enforced(scene: &Scene, caller: &Value, head: &Value, service: &str) {
    let url = format!("http://{service}:8265/api/jobs/");
    let assert_status = |headers: &[&str], status: &str| {
        let answer = scene.check(caller, &[&["net.get", &url], headers].concat());
        assert!(
            answer.starts_with(status),
            "expected {status}, and got {answer}"
        );
    };
    assert_status(&[&authorization(scene, head)], "200");
    assert_status(&[], "401");
    assert_status(&["Authorization: Bearer another-token"], "403");
}
