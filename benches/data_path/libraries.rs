//! Objects, a Gloo all-reduce and a Ray Data shuffle on large nodes, with no thread capped.

use rig::Sandbox;

use super::contest::{
    Contender, NO_MESH, OBJECTS, Results, UNTUNED, objects, print_peaks, scene, untuned,
};
use crate::figures::{Goal, goals};
use crate::scene::{RAY_WITH_TORCH, cluster, on_large_nodes, on_ray, with_workers};

pub fn run(sandbox: &Sandbox) {
    let mut scene = scene(sandbox);
    scene.import_ray(RAY_WITH_TORCH);
    let cluster = on_ray(RAY_WITH_TORCH, on_large_nodes(with_workers(cluster(), 2)));
    let contenders = [
        Contender::launch(&mut scene, NO_MESH, "outside", &cluster),
        Contender::launch(&mut scene, UNTUNED, UNTUNED, &untuned(cluster.clone())),
        Contender::launch(&mut scene, "tuned", "tuned", &cluster),
    ];
    let quantities = [&OBJECTS[..], &["All-reduce, MB/s", "Shuffle, MB/s"]].concat();
    let results = Results::between(&contenders, &quantities, |contender| {
        [
            objects(&scene, contender),
            contender.speeds(&scene, "libraries"),
        ]
        .concat()
    });
    results.print_over(NO_MESH);
    results.print_over(UNTUNED);
    let cpu = results.ratios("tuned", UNTUNED).remove(1);
    goals(&[("Envoy's CPU, over untuned", cpu, Goal::AtMost(1.15))]);
    print_peaks(&scene, &contenders);
}
