//! Tuned sidecars against untuned ones: on a large node, beside busy Ray, and among many Pods.

use rig::objects::flags;
use rig::{EnvoyProcess, Sandbox, pin};
use serde_json::Value;

use super::contest::{Contender, Results, UNTUNED, print_peaks, scene, untuned};
use crate::figures::{Goal, goals};
use crate::scene::{Scene, annotated, cluster, on_large_nodes, with_containers, with_workers};

const TUNED: &str = "tuned";

/// The hundredths of a core that each of Envoy's threads gets, to imitate a node with spare cores.
const THREAD_CAP: u32 = 4;

/// Each of two clusters has this many Pods, which is what 23 GB of memory hold.
const MANY_PODS: u32 = 16;

fn pair(scene: &mut Scene, cluster: &Value) -> [Contender; 2] {
    [
        Contender::launch(scene, UNTUNED, UNTUNED, &untuned(cluster.clone())),
        Contender::launch(scene, TUNED, TUNED, cluster),
    ]
}

pub fn large(sandbox: &Sandbox) {
    let mut scene = scene(sandbox);
    let contenders = pair(&mut scene, &on_large_nodes(cluster()));
    for envoy in contenders.iter().flat_map(Contender::envoys) {
        envoy.cap_each_worker(THREAD_CAP);
    }
    let results = Results::between(&contenders, &["Objects, MB/s"], |contender| {
        // Ray connects again, so each round deals its connections to the threads anew.
        let head = &contender.nodes.head;
        EnvoyProcess::of(head).reset_connections_to(&flags(head)["object-manager-port"]);
        contender.speeds(&scene, "objects_after_churn")
    });
    let ratio = results.ratios(TUNED, UNTUNED).remove(0);
    goals(&[("objects, over untuned", ratio, Goal::AtLeast(3.0))]);
    print_peaks(&scene, &contenders);
}

pub fn busy(sandbox: &Sandbox) {
    let mut scene = scene(sandbox);
    // Each of the two nodes has half of the machine's cores to itself, and Ray requests them all.
    let half = std::thread::available_parallelism().unwrap().get() / 2;
    let cores = half.to_string();
    let cluster = with_containers(cluster(), |ray| {
        ray["resources"]["requests"]["cpu"] = cores.as_str().into();
    });
    let contenders = pair(&mut scene, &annotated(cluster, "sidecar-cpu", "1"));
    for contender in &contenders {
        for (pod, cores) in contender.nodes.all().zip([0..half, half..2 * half]) {
            pin(pod, &cores);
        }
    }
    let quantities = ["Objects, MB/s", "Mean actor round trip, ms"];
    let results = Results::between(&contenders, &quantities, |contender| {
        let spin = |pod| scene.start_check(pod, &["speed.keep_busy", &cores]);
        let loops = Vec::from_iter(contender.nodes.all().map(spin));
        let speeds = contender.speeds(&scene, "while_busy");
        for background in loops {
            background.stop();
        }
        speeds
    });
    let ratios = results.ratios(TUNED, UNTUNED);
    goals(&[
        (
            "objects, over untuned",
            ratios[0].clone(),
            Goal::AtLeast(4.0),
        ),
        (
            "an actor call, over untuned",
            ratios[1].clone(),
            Goal::AtMost(0.85),
        ),
    ]);
}

pub fn many(sandbox: &Sandbox) {
    let mut scene = scene(sandbox);
    let mut cluster = with_containers(with_workers(cluster(), MANY_PODS - 1), |ray| {
        ray["resources"]["requests"]["memory"] = "256Mi".into();
    });
    let workers = &mut cluster["spec"]["workerGroupSpecs"][0];
    workers["maxReplicas"] = MANY_PODS.into();
    // Ray would start an idle process for each CPU.
    workers["rayStartParams"]["num-cpus"] = "0".into();
    let contenders = pair(&mut scene, &cluster);
    let quantities = ["Objects, MB/s", "Actor tasks /s"];
    let results = Results::between(&contenders, &quantities, |it| {
        it.speeds(&scene, "all_to_all")
    });
    let ratios = results.ratios(TUNED, UNTUNED);
    goals(&[
        (
            "objects, over untuned",
            ratios[0].clone(),
            Goal::AtLeast(0.95),
        ),
        (
            "tasks, over untuned",
            ratios[1].clone(),
            Goal::AtLeast(0.95),
        ),
    ]);
    print_peaks(&scene, &contenders);
}
