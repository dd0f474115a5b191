//! Envoy's limits on a connection.

use serde_json::json;

use crate::scene::{Scene, Setup, annotated, at_level, cluster};

/// The mesh's idle timeout is shrunk from an hour to 3 s.
#[test]
fn an_idle_connection_outlives_the_meshs_timeout() {
    let istio = &["meshConfig.defaultConfig.proxyMetadata.ISTIO_META_IDLE_TIMEOUT=3s"];
    Scene::run_on(&Setup::with_istio(istio), |scene| {
        scene.in_turn(&[
            ("mtls", &|scene| stays_open(scene, "mtls")),
            ("l7", &|scene| stays_open(scene, "l7")),
        ]);
    });
}

fn stays_open(scene: &Scene, level: &str) {
    let nodes = scene.launch(&annotated(
        at_level(level, cluster()),
        "protocols",
        "7000=tcp,7001=http",
    ));
    let client = scene.client(&scene.api, "client", json!({}));
    let server = scene.start_check(&nodes.workers[0], &["net.serve_echo", "7000", "7001"]);
    for port in ["7000", "7001"] {
        let after_silence =
            |from, seconds| scene.check(from, &["net.idle", "cpu-0.demo-mesh", port, seconds]);
        assert_eq!(
            after_silence(&client, "60"),
            "closed",
            "the timeout is not in force"
        );
        assert_eq!(after_silence(&nodes.head, "9"), "open", "port {port}");
    }
    server.stop();
}
