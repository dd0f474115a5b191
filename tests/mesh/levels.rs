//! Clusters that get `l7` because they or their fleet ask for it.

use rig::Kind;
use rig::objects::{flags, protocols};

use crate::encryption::{assert_all_mtls, assert_methods_are_named};
use crate::parts::Checks;
use crate::scene::{Scene, at_l7, cluster, with_workers};
use crate::{additions, dashboard, footprint, software};

#[test]
fn l7_is_there_for_those_who_ask() {
    Scene::run(|scene| {
        scene.in_turn(&[
            ("dashboard", &dashboard::host_routing_and_jwt_take_effect),
            ("software", &software::a_hint_warns_and_chooses_nothing),
            (
                "subdomain",
                &additions::a_worker_that_comes_with_another_subdomain_joins_at_l7,
            ),
            ("footprint", &footprint::other_sidecars_do_not_grow),
        ]);
    });
}

#[test]
fn at_l7_a_dead_peer_looks_dead() {
    Scene::run(|scene| {
        let nodes = &scene.launch(&at_l7(with_workers(cluster(), 2)));
        scene.await_reason("demo", "InPlace");
        let first_worker_port = &flags(&nodes.workers[0])["min-worker-port"];
        let run = |checks: &mut Checks, program: &[&str]| {
            checks.run(program[0], || {
                println!("{}", scene.check(&nodes.head, program));
            });
        };
        Checks::together(|checks| {
            run(checks, &["programs.a_finished_job_goes_quiet"]);
            run(checks, &["programs.a_dead_owner_is_reported"]);
            run(
                checks,
                &["programs.actors_start_beside_110_others", first_worker_port],
            );
            checks.run("only the fixed services are listed, and parsed", || {
                let listed = protocols(&scene.api.get(Kind::SERVICE, "demo-mesh"));
                assert!(listed.len() < 20 && listed[&6380] == "grpc", "{listed:?}");
                assert_methods_are_named(scene, nodes);
            });
            checks.run("every call was mTLS", || assert_all_mtls(scene, nodes));
            run(checks, &["programs.a_dead_node_is_reported"]);
        });
    });
}
