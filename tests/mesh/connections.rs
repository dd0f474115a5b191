//! Envoy's limits on a connection.

use rig::Sandbox;
use serde_json::json;

use crate::scene::{Scene, Setup, annotated, cluster};

/// The mesh's idle timeout is shrunk from an hour to 3 s.
#[test]
fn an_idle_connection_outlives_the_meshs_timeout() {
    Sandbox::node_test(|sandbox| {
        let istio = &["meshConfig.defaultConfig.proxyMetadata.ISTIO_META_IDLE_TIMEOUT=3s"];
        let scene = Scene::start(sandbox, &Setup { istio, ..Setup::default() });
        scene.install_raymesh(&[]);
        let nodes = scene.launch(&annotated(cluster(), "protocols", "7000=tcp,7001=http"));
        let client = scene.client(&scene.api, "client", json!({}));
        let server = scene.start_check(&nodes.workers[0], &["net.serve_echo", "7000", "7001"]);
        for port in ["7000", "7001"] {
            let after_silence =
                |from, seconds| scene.check(from, &["net.idle", "cpu-0.demo-mesh", port, seconds]);
            assert_eq!(after_silence(&client, "60"), "closed", "the timeout is not in force");
            assert_eq!(after_silence(&nodes.head, "9"), "open", "port {port}");
        }
        server.stop();
    });
}

/// The control for the 3,000 calls that `workloads` holds open.
#[test]
fn without_the_envoy_filter_calls_stop_at_envoys_cap() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup::default());
        scene.install_raymesh(&["envoyFilters=false"]);
        let arrived = scene.check(&scene.launch(&cluster()).head, &["work.held_calls", "3000", "15"]);
        assert!(arrived.parse::<u32>().unwrap() <= 1024, "{arrived}");
    });
}
