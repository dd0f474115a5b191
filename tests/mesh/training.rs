//! Training and serving on ports that nobody can pin, with peer chains and without.

use rig::{Kind, Sandbox};
use serde_json::Value;

use crate::encryption::assert_all_mtls;
use crate::scene::{
    Nodes, RAY_WITH_TORCH, Scene, Setup, annotated, cluster, large, on_ray, with_token, with_workers,
};

const JOBS: [&str; 3] = ["train.gloo", "train.ray_train", "train.serve_over_grpc"];

/// The RayCluster has no annotation of raymesh's, so `auto` picks its level.
#[test]
fn an_unedited_cluster_works_at_l7() {
    works(cluster(), "l7");
}

#[test]
fn works_at_mtls() {
    works(annotated(cluster(), "level", "mtls"), "mtls");
}

#[test]
fn works_in_a_large_cluster_at_mtls() {
    works(annotated(large(cluster()), "level", "mtls"), "mtls");
}

#[test]
fn fails_without_envoy_filters_at_l7() {
    fails_without_envoy_filters("l7");
}

#[test]
fn fails_without_envoy_filters_at_mtls() {
    fails_without_envoy_filters("mtls");
}

fn works(cluster: Value, level: &str) {
    on_two_workers(cluster, &[], |scene, nodes| {
        assert_eq!(scene.api.get(Kind::RAY_MESH, "demo")["status"]["level"], level);
        scene.await_condition("demo", "UnpinnedPortsCovered", "PeerChains");
        for job in JOBS {
            scene.check(&nodes.head, &[job, "120"]);
        }
        assert!(nodes.workers.iter().any(|pod| scene.sidecar(pod).peer_chain_connections() > 0));
        assert_all_mtls(scene, nodes);
    });
}

fn fails_without_envoy_filters(level: &str) {
    on_two_workers(annotated(cluster(), "level", level), &["envoyFilters=false"], |scene, nodes| {
        scene.await_condition("demo", "UnpinnedPortsCovered", "EnvoyFiltersOff");
        let in_plaintext =
            || nodes.all().map(|pod| scene.sidecar(pod).passthrough_connections()).sum::<u64>();
        for job in JOBS {
            let before = in_plaintext();
            let failure = scene.try_check(&nodes.head, &[job, "10"]).unwrap_err();
            assert!(in_plaintext() > before, "{job} failed for another reason:\n{failure}");
        }
    });
}

fn on_two_workers(cluster: Value, values: &[&str], scenario: impl FnOnce(&Scene, &Nodes)) {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup::default());
        scene.install_raymesh(values);
        scene.import_ray(RAY_WITH_TORCH);
        let nodes = scene.launch(&on_ray(RAY_WITH_TORCH, with_token(with_workers(cluster, 2))));
        scene.await_reason("demo", "InPlace");
        scenario(&scene, &nodes);
    });
}
