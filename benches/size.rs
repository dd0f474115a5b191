//! How the time for one RayCluster grows with its size: in the webhook, the controller and `check`.

use std::time::Instant;

use rig::shapes;
use rig::{Api, Istio, Kind, KubeRay, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::figures::{Sample, heading, row};
use crate::servers::USUAL_LOG;

const SIZES: [usize; 2] = [100, 1000];

/// A process's CPU time is known to 10 ms, so work is repeated until it has taken this many seconds.
const ENOUGH: f64 = 0.3;

pub fn run(sandbox: &Sandbox) {
    let plane = KubeRay::V1_8.control_plane(sandbox);
    Istio::install_crds(&plane);
    Raymesh::install_crd(&plane);
    let (api, raymesh) = (
        plane.mesh_namespace("ml"),
        Raymesh::start(&plane, "raymesh", &[USUAL_LOG]),
    );

    heading(&["Milliseconds", "100", "1,000", "Ratio"]);
    for (title, shape) in shapes::ALL {
        let validate = |size| {
            let cluster = shape(size);
            cpu(&raymesh, || {
                _ = raymesh.review("/validate", "RayCluster", &cluster, &Value::Null);
            })
        };
        report(&format!("{title}: webhook"), SIZES.map(validate));
        report(
            &format!("{title}: controller"),
            SIZES.map(|size| pass(&api, &raymesh, &shape(size))),
        );
        report(
            &format!("{title}: `check`"),
            SIZES.map(|size| check(&[shape(size)])),
        );
    }
    report(
        "clusters and as many Services, in one namespace: `check`",
        SIZES.map(|size| check(&namespace_of(size))),
    );

    let over = shapes::declared_ports(1001);
    let refusal = cpu(&raymesh, || {
        assert_eq!(
            raymesh
                .review("/validate", "RayCluster", &over, &Value::Null)
                .response["allowed"],
            false
        );
    });
    println!("\nRefusing 1,001 groups takes {refusal:.0} ms.");
}

fn report(title: &str, [small, large]: [f64; 2]) {
    row(
        title,
        &[small, large, large / small]
            .map(|value| Sample::from_iter([value]))
            .each_ref(),
    );
}

/// The server's CPU for doing `work` once, in milliseconds.
fn cpu(raymesh: &Raymesh, mut work: impl FnMut()) -> f64 {
    let (before, mut count) = (raymesh.process.cpu_seconds(), 0.0);
    while raymesh.process.cpu_seconds() - before < ENOUGH {
        work();
        count += 1.0;
    }
    (raymesh.process.cpu_seconds() - before) * 1e3 / count
}

/// Each edit of the Namespace's labels causes one pass that writes nothing.
fn pass(api: &Api, raymesh: &Raymesh, cluster: &Value) -> f64 {
    let settled = || raymesh.metric(&["raymesh_reconciles_total", "settled"]);
    let mut edits = 0;
    let mut one_pass = || {
        let before = settled();
        edits += 1;
        api.patch(
            Kind::NAMESPACE,
            "ml",
            &json!({"metadata": {"labels": {"edit": format!("{edits}")}}}),
        );
        until("a pass", settled, |now| *now > before);
    };
    api.create(Kind::RAY_CLUSTER, cluster);
    until(
        "its status",
        || api.get(Kind::RAY_MESH, "wide"),
        Value::is_object,
    );
    (0..2).for_each(|_| one_pass());
    let taken = cpu(raymesh, one_pass);
    api.delete(Kind::RAY_CLUSTER, "wide");
    // The garbage collector may not know of the kinds yet.
    for kind in [
        Kind::SERVICE,
        Kind::DESTINATION_RULE,
        Kind::VIRTUAL_SERVICE,
        Kind::ENVOY_FILTER,
        Kind::RAY_MESH,
    ] {
        api.call("DELETE", kind, "", &Value::Null).unwrap();
    }
    taken
}

/// The shortest of three runs, in milliseconds.
fn check(manifests: &[Value]) -> f64 {
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    std::fs::write(&file, json!(manifests).to_string()).unwrap();
    let run = |_| {
        let started = Instant::now();
        let output = Raymesh::command(&["check", "--output=json"])
            .arg(file.path())
            .output()
            .unwrap();
        assert_ne!(output.status.code(), Some(2), "{output:?}");
        started.elapsed().as_secs_f64() * 1e3
    };
    Sample::from_iter((0..3).map(run)).quantile(0.0)
}

fn namespace_of(count: usize) -> Vec<Value> {
    let pair = |number| {
        let mut cluster = shapes::declared_ports(1);
        cluster["metadata"]["name"] = format!("ray-{number}").into();
        let spec = json!({"selector": {"app": format!("web-{number}")}, "ports": [{"name": "http", "port": 8080}]});
        let metadata = json!({"name": format!("web-{number}"), "namespace": "ml"});
        [
            cluster,
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}),
        ]
    };
    (0..count).flat_map(pair).collect()
}
