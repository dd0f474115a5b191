//! What the mesh costs Ray: real Ray and Envoy, with no mesh, set up by hand, and at each level.

use std::path::PathBuf;

use rig::objects::yaml;
use rig::{Kind, Sandbox};
use serde_json::{Value, json};

use crate::figures::{Sample, heading, in_turn, row};
use crate::scene::{Nodes, Scene, Setup, annotated, at_l7, cluster};

const ROUNDS: usize = 7;

/// Istio's own defaults, where the scenarios have others.
const ISTIO: &[&str] = &[
    "meshConfig.accessLogFile=",
    "meshConfig.defaultConfig.concurrency=2",
];

/// In the order in which `speed.measure` gives them.
const SPEEDS: [&str; 3] = ["Tasks /s", "Actor round trip, ms", "Objects, MB/s"];

const OUTSIDE: &str = "outside";

/// One cluster, in a namespace of its own. All run at once, so that they can be timed in quick turns.
struct Contender {
    name: String,
    nodes: Nodes,
    /// In the order of [`SPEEDS`].
    speeds: [Sample; 3],
}

pub fn run(sandbox: &Sandbox) {
    let mut scene = Scene::start(
        sandbox,
        &Setup {
            istio: ISTIO,
            ..Setup::default()
        },
    );
    scene.install_raymesh(&["logLevel=info"]);
    let mut launch =
        |name: &str, namespace: &str, cluster: Value, beside: Option<(Kind, Value)>| {
            let injection = if namespace == OUTSIDE {
                "disabled"
            } else {
                "enabled"
            };
            scene.api = scene
                .node
                .plane
                .namespace(namespace, json!({"labels": {"istio-injection": injection}}));
            if let Some((kind, manifest)) = beside {
                scene.api.create(kind, &manifest);
            }
            let nodes = scene.launch(&cluster);
            Contender {
                name: name.to_owned(),
                nodes,
                speeds: Default::default(),
            }
        };
    let (by_hand, service) = by_rays_guide();
    let mut contenders = vec![
        launch("no mesh", OUTSIDE, cluster(), None),
        launch("by hand", "guide", by_hand, Some((Kind::SERVICE, service))),
        launch("`mtls`", "mtls", cluster(), None),
        launch("`l7`", "l7", at_l7(cluster()), None),
    ];
    for (number, file) in trials().iter().enumerate() {
        let filter = (
            Kind::ENVOY_FILTER,
            yaml(&std::fs::read_to_string(file).unwrap()),
        );
        let name = format!("`l7` with {}", file.file_stem().unwrap().display());
        contenders.push(launch(
            &name,
            &format!("trial-{number}"),
            at_l7(cluster()),
            Some(filter),
        ));
    }

    let count = contenders.len();
    for index in (0..ROUNDS).flat_map(|round| in_turn(count, round)) {
        let Contender { nodes, speeds, .. } = &mut contenders[index];
        let printed = scene.check(&nodes.head, &["speed.measure"]);
        speeds
            .iter_mut()
            .zip(printed.split(' '))
            .for_each(|(sample, value)| sample.add(value.parse().unwrap()));
    }
    report(&scene, &contenders);
}

fn report(scene: &Scene, contenders: &[Contender]) {
    heading(&[&[""], &SPEEDS[..]].concat());
    for contender in contenders {
        row(&contender.name, &contender.speeds.each_ref());
    }
    for (index, base) in contenders.iter().enumerate().take(2) {
        heading(&[&[format!("Over {}", base.name).as_str()], &SPEEDS[..]].concat());
        for contender in &contenders[index + 1..] {
            let ratios =
                [0, 1, 2].map(|column| contender.speeds[column].over(&base.speeds[column]));
            row(&contender.name, &ratios.each_ref());
        }
    }

    let tasks = |level: &str| {
        let contender = contenders.iter().find(|contender| contender.name == level);
        &contender.unwrap().speeds[0]
    };
    heading(&["", "Tasks /s, over `mtls`; the goal is at least 0.85"]);
    row("`l7`", &[&tasks("`l7`").over(tasks("`mtls`"))]);

    let peak = |contender: &Contender| {
        assert!(
            contender
                .nodes
                .all()
                .all(|pod| scene.sidecar(pod).passthrough_connections() == 0)
        );
        Sample::from_iter([contender
            .nodes
            .all()
            .map(|pod| envoy_peak_mib(scene, pod))
            .fold(0.0, f64::max)])
    };
    heading(&["", "The larger sidecar's peak, MiB", "Over by hand"]);
    for contender in &contenders[1..] {
        row(
            &contender.name,
            &[
                &peak(contender),
                &peak(contender).over(&peak(&contenders[1])),
            ],
        );
    }
}

/// EnvoyFilter files, listed as in `PATH`. `l7` is measured once more with each.
fn trials() -> Vec<PathBuf> {
    std::env::var_os("RAYMESH_BENCH_TRIALS")
        .iter()
        .flat_map(std::env::split_paths)
        .collect()
}

/// The guide's flags and Service, with 100 worker ports. raymesh leaves it alone.
fn by_rays_guide() -> (Value, Value) {
    let flags = [
        ("node-manager-port", "6380"),
        ("object-manager-port", "6381"),
        ("runtime-env-agent-port", "6382"),
        ("dashboard-agent-grpc-port", "6383"),
        ("max-worker-port", "10101"),
        (
            "node-ip-address",
            r"$(hostname -I | tr -d ' ' | sed 's/\./-/g').by-hand.guide.svc.cluster.local",
        ),
    ];
    let mut cluster = annotated(cluster(), "level", "off");
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        let group = cluster.pointer_mut(group).unwrap();
        for (flag, value) in flags {
            group["rayStartParams"][flag] = value.into();
        }
        // The guide turns the operator's init container off instead.
        group["template"]["metadata"] =
            json!({"annotations": {"sidecar.istio.io/nativeSidecar": "true"}});
    }
    let grpc = (6379..=6383)
        .chain(10001..=10101)
        .map(|port| (port, "grpc"));
    let ports = grpc.chain([8080, 8265, 52365].map(|port| (port, "http")));
    let ports =
        Vec::from_iter(ports.map(
            |(port, protocol)| json!({"name": format!("p{port}"), "port": port, "appProtocol": protocol}),
        ));
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": {"ray.io/cluster": "demo"}, "ports": ports});
    // Not in the guide, but its listeners must not reach the other contenders.
    let metadata = json!({"name": "by-hand", "annotations": {"networking.istio.io/exportTo": "."}});
    (cluster, json!({"metadata": metadata, "spec": spec}))
}

fn envoy_peak_mib(scene: &Scene, pod: &Value) -> f64 {
    let script =
        "grep --no-filename VmHWM $(grep --files-with-matches '^Name:.envoy' /proc/[0-9]*/status)";
    let line = scene
        .node
        .exec(pod, "istio-proxy", &["sh", "-c", script])
        .unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}
