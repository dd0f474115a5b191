//! Tuned sidecars against untuned ones: on a large node, beside busy Ray, and among many Pods.

use rig::objects::flags;
use rig::{EnvoyProcess, Sandbox, pin};
use serde_json::Value;

use super::contest::{Contender, Results, UNTUNED, print_peaks, scene, untuned};
use crate::figures::{Goal, goals};
use crate::scene::{Scene, annotated, cluster, on_large_nodes, with_containers};

const TUNED: &str = "tuned";

/// The hundredths of a core that each of Envoy's threads gets, to imitate a node with spare cores.
const THREAD_CAP: u32 = 4;

/// The size of `MEDIUM` in `ray/speed.py`.
const TRANSFER_MB: f64 = 160.0 * 1.048_576;

/// Each of two clusters has this many Pods, which is about what two cores can keep alive.
const MANY_PODS: usize = 12;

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
    let quantities = [
        "Objects, MB/s",
        "Envoy's work, over its busiest thread's",
        "That thread's use of its cap",
    ];
    let results = Results::between(&contenders, &quantities, |it| after_churn(&scene, it));
    let ratio = results.ratios(TUNED, UNTUNED).remove(0);
    goals(&[("objects, over untuned", ratio, Goal::AtLeast(3.0))]);
    print_peaks(&scene, &contenders);
}

/// Times one transfer. The other two values are of the Envoy that has the busiest thread.
fn after_churn(scene: &Scene, contender: &Contender) -> Vec<f64> {
    // Ray connects again, so each round deals its connections to the threads anew.
    let head = &contender.nodes.head;
    EnvoyProcess::of(head).reset_connections_to(&flags(head)["object-manager-port"]);
    let transfer = scene.start_check(head, &["speed.objects_after_churn"]);
    let envoys = contender.envoys();
    let before = Vec::from_iter(envoys.iter().map(EnvoyProcess::workers_seconds));
    let seconds: f64 = transfer.stop().parse().unwrap();

    let (mut busiest, mut total) = (0.0, 0.0);
    for (envoy, before) in envoys.iter().zip(before) {
        let used = envoy.workers_seconds_since(&before);
        let most = used.iter().copied().fold(0.0, f64::max);
        if most > busiest {
            (busiest, total) = (most, used.iter().sum());
        }
    }
    let cap = seconds * f64::from(THREAD_CAP) / 100.0;
    vec![TRANSFER_MB / seconds, total / busiest, busiest / cap]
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
    let mut cluster = with_containers(cluster(), |ray| {
        ray["resources"]["requests"]["memory"] = "256Mi".into();
    });
    // Ray would start an idle process for each CPU.
    cluster["spec"]["workerGroupSpecs"][0]["rayStartParams"]["num-cpus"] = "0".into();
    let mut contenders = pair(&mut scene, &cluster);
    for contender in &mut contenders {
        scene.api = scene.api.within(&contender.name);
        // Two cores cannot start many nodes at once within Ray's timeouts.
        for workers in (3..MANY_PODS).step_by(4) {
            scene.scale("demo", workers);
            contender.nodes = scene.nodes("demo", workers);
        }
    }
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
