//! Clusters that get `l7` because they or their fleet ask for it.

use crate::scene::Scene;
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
