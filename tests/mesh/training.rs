//! Training and serving on ports that nobody can pin, with peer chains and without.

use rig::Sandbox;

use crate::encryption::assert_all_mtls;
use crate::scene::{Nodes, RAY_WITH_TORCH, Scene, Setup, annotated, cluster, on_ray, with_workers};

const JOBS: [&str; 3] = ["train.gloo", "train.ray_train", "train.serve_over_grpc"];

#[test]
fn works_at_l7() {
    works("l7");
}

#[test]
fn works_at_mtls() {
    works("mtls");
}

#[test]
fn fails_without_envoy_filters_at_l7() {
    fails_without_envoy_filters("l7");
}

#[test]
fn fails_without_envoy_filters_at_mtls() {
    fails_without_envoy_filters("mtls");
}

fn works(level: &str) {
    on_two_workers(level, &[], |scene, nodes| {
        scene.await_condition("demo", "UnpinnedPortsCovered", "PeerChains");
        for job in JOBS {
            scene.check(&nodes.head, &[job, "120"]);
        }
        assert!(nodes.workers.iter().any(|pod| scene.sidecar(pod).peer_chain_connections() > 0));
        assert_all_mtls(scene, nodes);
    });
}

fn fails_without_envoy_filters(level: &str) {
    on_two_workers(level, &["--envoy-filters=false"], |scene, nodes| {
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

fn on_two_workers(level: &str, flags: &[&str], scenario: impl FnOnce(&Scene, &Nodes)) {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup::default());
        let _raymesh = scene.install_raymesh(flags);
        scene.import_ray(RAY_WITH_TORCH);
        let nodes =
            scene.launch(&on_ray(RAY_WITH_TORCH, annotated(with_workers(cluster(), 2), "level", level)));
        scene.await_reason("demo", "InPlace");
        scenario(&scene, &nodes);
    });
}
