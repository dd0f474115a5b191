//! Small nodes with no mesh, set up by hand, with an untuned sidecar, and at each level.

use std::path::PathBuf;

use rig::objects::yaml;
use rig::{Kind, Sandbox};
use serde_json::{Value, json};

use super::contest::{
    Contender, NO_MESH, OBJECTS, Results, UNTUNED, enter, objects, print_peaks, scene, untuned,
};
use crate::figures::{Goal, goals};
use crate::scene::{Scene, annotated, at_l7, cluster};

const BY_HAND: &str = "by hand";
const MTLS: &str = "`mtls`";
const L7: &str = "`l7`";

pub fn run(sandbox: &Sandbox) {
    let mut scene = scene(sandbox);
    let (by_hand, service) = by_rays_guide();
    let mut contenders = vec![
        Contender::launch(&mut scene, NO_MESH, "outside", &cluster()),
        launch_beside(
            &mut scene,
            BY_HAND,
            "guide",
            &by_hand,
            (Kind::SERVICE, service),
        ),
        Contender::launch(&mut scene, UNTUNED, UNTUNED, &untuned(cluster())),
        Contender::launch(&mut scene, MTLS, "mtls", &cluster()),
        Contender::launch(&mut scene, L7, "l7", &at_l7(cluster())),
    ];
    for (number, file) in trials().iter().enumerate() {
        let filter = (
            Kind::ENVOY_FILTER,
            yaml(&std::fs::read_to_string(file).unwrap()),
        );
        let name = format!("{L7} with {}", file.file_stem().unwrap().display());
        let namespace = format!("trial-{number}");
        contenders.push(launch_beside(
            &mut scene,
            &name,
            &namespace,
            &at_l7(cluster()),
            filter,
        ));
    }

    let quantities = [["Tasks /s", "Actor round trip, ms"], OBJECTS].concat();
    let results = Results::between(&contenders, &quantities, |contender| {
        [
            contender.speeds(&scene, "calls"),
            objects(&scene, contender),
        ]
        .concat()
    });
    for base in [NO_MESH, BY_HAND, UNTUNED] {
        results.print_over(base);
    }
    let (tuned, l7) = (results.ratios(MTLS, UNTUNED), results.ratios(L7, MTLS));
    goals(&[
        ("tasks, over untuned", tuned[0].clone(), Goal::AtLeast(0.95)),
        (
            "objects, over untuned",
            tuned[2].clone(),
            Goal::AtLeast(0.95),
        ),
        (
            "Envoy's CPU, over untuned",
            tuned[3].clone(),
            Goal::AtMost(1.15),
        ),
        (
            "tasks at `l7`, over `mtls`",
            l7[0].clone(),
            Goal::AtLeast(0.85),
        ),
    ]);
    print_peaks(&scene, &contenders);
}

/// Launches a cluster in a namespace that has one more object.
fn launch_beside(
    scene: &mut Scene,
    name: &str,
    namespace: &str,
    cluster: &Value,
    (kind, object): (Kind, Value),
) -> Contender {
    enter(scene, namespace, true);
    scene.api.create(kind, &object);
    Contender {
        name: name.to_owned(),
        nodes: scene.launch(cluster),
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
