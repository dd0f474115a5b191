//! Training and serving on ports that nobody can pin, with peer chains and without.

use rig::{Dns, Kind};

use crate::encryption::assert_all_mtls;
use crate::scene::{
    Nodes, RAY_WITH_TORCH, Scene, Setup, at_level, cluster, on_ray, with_token, with_workers,
};

const JOBS: [&str; 3] = ["train.gloo", "train.ray_train", "train.serve_over_grpc"];

/// The RayCluster has no annotation of raymesh's, and the DNS caches as a real cluster's does.
#[test]
fn an_unedited_cluster_works_at_mtls() {
    let setup = Setup {
        dns: Dns::Cached,
        ..Setup::default()
    };
    Scene::run_on(&setup, |scene| {
        scene.import_ray(RAY_WITH_TORCH);
        works(scene, "mtls");
    });
}

#[test]
fn it_works_at_l7_and_fails_without_envoy_filters() {
    Scene::run(|scene| {
        scene.import_ray(RAY_WITH_TORCH);
        scene.in_turn(&[
            ("works at l7", &|scene| works(scene, "l7")),
            ("fails at l7", &|scene| {
                fails_without_envoy_filters(scene, "l7");
            }),
            ("fails at mtls", &|scene| {
                fails_without_envoy_filters(scene, "mtls");
            }),
        ]);
    });
}

fn works(scene: &Scene, level: &str) {
    let nodes = two_workers(scene, level);
    scene.await_condition("demo", "UnpinnedPortsCovered", "PeerChains");
    for job in JOBS {
        scene.check(&nodes.head, &[job, "120"]);
    }
    assert!(
        nodes
            .workers
            .iter()
            .any(|pod| scene.sidecar(pod).peer_chain_connections() > 0)
    );
    assert_all_mtls(scene, &nodes);
}

fn fails_without_envoy_filters(scene: &Scene, level: &str) {
    scene.install_raymesh(&["envoyFilters=false"]);
    let nodes = two_workers(scene, level);
    scene.await_condition("demo", "UnpinnedPortsCovered", "EnvoyFiltersOff");
    if level == "l7" {
        // This is the control for the 3,000 calls that `workloads` holds open.
        let arrived = scene.check(&nodes.head, &["work.held_calls", "3000", "15"]);
        assert!(
            arrived.parse::<u32>().unwrap() <= 1024,
            "{arrived} calls passed Envoy's cap"
        );
    }
    let in_plaintext = || {
        nodes
            .all()
            .map(|pod| scene.sidecar(pod).passthrough_connections())
            .sum::<u64>()
    };
    for job in JOBS {
        let before = in_plaintext();
        let failure = scene.try_check(&nodes.head, &[job, "10"]).unwrap_err();
        assert!(
            in_plaintext() > before,
            "{job} failed for another reason:\n{failure}"
        );
    }
}

fn two_workers(scene: &Scene, level: &str) -> Nodes {
    let nodes = scene.launch(&at_level(
        level,
        on_ray(RAY_WITH_TORCH, with_token(with_workers(cluster(), 2))),
    ));
    scene.await_reason("demo", "InPlace");
    assert_eq!(
        scene.api.get(Kind::RAY_MESH, "demo")["status"]["level"],
        level
    );
    nodes
}
