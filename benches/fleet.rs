//! Memory and latency with 500 RayClusters, 10,000 Ray Pods and 10,000 other Pods on a real API server.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rig::objects::text;
use rig::{
    Api, ControlPlane, Istio, Kind, KubeRay, Raymesh, Sandbox, clean, pretend_running, tools,
};
use serde_json::{Value, json};

use crate::capture::{self, cluster, with_sidecars};
use crate::figures::{Goal, Sample, goals, heading, row};
use crate::load::{Load, for_the_next};
use crate::servers::USUAL_LOG;

const NAMESPACES: usize = 20;
const CLUSTERS: usize = 500;
const PODS_EACH: usize = 20;

/// The most that KubeRay sends, at its default limit.
const RATE: f64 = 100.0;
const QUIET_SPELL: Duration = Duration::from_secs(30);

pub fn run(sandbox: &Sandbox) {
    let template = with_sidecars(cluster("fleet-0", 1));
    let [capture] = capture::workers(sandbox, [template.clone()]);
    let worker = Raymesh::standalone(std::slice::from_ref(&capture.cluster))
        .mutate(&pod_in(&capture.review))
        .object;

    let plane = ControlPlane::start(sandbox);
    KubeRay::V1_8.install_crds(&plane);
    Istio::install_crds(&plane);
    Raymesh::install_crd(&plane);
    let start = || {
        Raymesh::start(
            &plane,
            &format!("raymesh-{}", plane.raymesh_requests().len()),
            &[USUAL_LOG],
        )
    };
    let idle = settled(&start()).process.memory_mib("VmRSS");
    let uid = populate(&plane, &template, &worker);
    let review = capture
        .review
        .replace(text(&capture.cluster["metadata"]["uid"]), &uid);
    let reviews = [review.replace(r#"replica-index":"0""#, r#"replica-index":"99""#)];

    keep_off_the_control_planes_core();
    let raymesh = start();
    let load = Load::new(
        format!("{}/mutate", raymesh.webhook_url),
        &plane.pki,
        &reviews,
        4,
    );
    assert_eq!(load.admitted()["spec"]["hostname"], "cpu-99");
    let is_busy = AtomicBool::new(true);
    let busy = std::thread::scope(|scope| {
        let latencies = scope.spawn(|| load.steady(RATE, || is_busy.load(Relaxed)));
        while raymesh.metric(&["raymesh_reconciles_total", "wrote"]) < CLUSTERS as f64 {
            std::thread::sleep(Duration::from_secs(2));
        }
        is_busy.store(false, Relaxed);
        latencies.join().unwrap()
    });
    assert_eq!(
        settled(&raymesh).metric(&["raymesh_clusters", r#"ready="true""#]),
        CLUSTERS as f64
    );
    let quiet = load.steady(RATE, for_the_next(QUIET_SPELL));
    let first_peak = raymesh.process.memory_mib("VmHWM");
    let cached = raymesh.metric(&["raymesh_cache_bytes"]) / f64::from(1 << 20);
    raymesh.ask_to_stop();
    let restart_peak = settled(&start()).process.memory_mib("VmHWM");

    let one = |value| Sample::from_iter([value]);
    heading(&["Admission", "p50, µs", "p99, µs"]);
    for (name, latencies) in [
        ("while 500 clusters are reconciled", &busy),
        ("quiet", &quiet),
    ] {
        row(
            name,
            &[&one(latencies.median()), &one(latencies.quantile(0.99))],
        );
    }
    heading(&["Memory", "MiB"]);
    row("charged to the cache's budget", &[&one(cached)]);
    goals(&[
        ("resident MiB, idle", one(idle), Goal::AtMost(20.0)),
        (
            "peak MiB, from the start until every object is made",
            one(first_peak),
            Goal::AtMost(48.0),
        ),
        (
            "peak MiB, from a restart until every object is checked",
            one(restart_peak),
            Goal::AtMost(48.0),
        ),
        (
            "p99 while reconciling, over the quiet p99",
            one(busy.quantile(0.99) / quiet.quantile(0.99)),
            Goal::AtMost(2.0),
        ),
    ]);
}

fn pod_in(review: &str) -> Value {
    serde_json::from_str::<Value>(review).unwrap()["request"]["object"].take()
}

/// Waits until it leads, and has reconciled nothing for five seconds.
fn settled(raymesh: &Raymesh) -> &Raymesh {
    loop {
        let (leads, before) = (
            raymesh.metric(&["raymesh_leader"]) > 0.0,
            raymesh.metric(&["raymesh_reconciles_total"]),
        );
        std::thread::sleep(Duration::from_secs(5));
        if leads && raymesh.metric(&["raymesh_reconciles_total"]) == before {
            return raymesh;
        }
    }
}

/// Returns the uid of `fleet-0`, which is in `ml`.
fn populate(plane: &ControlPlane, template: &Value, worker: &Value) -> String {
    let names = (0..NAMESPACES).map(|number| {
        if number == 0 {
            "ml".to_owned()
        } else {
            format!("ml-{number}")
        }
    });
    let namespaces = Vec::from_iter(names.map(|name| plane.mesh_namespace(&name)));
    std::thread::scope(|scope| {
        for (first, api) in namespaces.iter().enumerate() {
            scope.spawn(move || {
                (first..CLUSTERS)
                    .step_by(NAMESPACES)
                    .for_each(|number| add_cluster(api, number, template, worker));
            });
        }
    });
    text(&namespaces[0].get(Kind::RAY_CLUSTER, "fleet-0")["metadata"]["uid"]).to_owned()
}

/// No operator runs. The Pods are copies of one that it made and raymesh admitted.
fn add_cluster(api: &Api, number: usize, template: &Value, worker: &Value) {
    let renamed = |text: String| {
        serde_json::from_str::<Value>(&text.replace("fleet-0", &format!("fleet-{number}"))).unwrap()
    };
    let owner = api.create(Kind::RAY_CLUSTER, &renamed(template.to_string()));
    for index in 0..PODS_EACH {
        let (hostname, node_type) = if index == 0 {
            ("head".to_owned(), "head")
        } else {
            (format!("cpu-{}", index - 1), "worker")
        };
        let mut pod = renamed(worker.to_string().replace("cpu-0", &hostname));
        pod["metadata"]["namespace"] = api.namespace.as_str().into();
        pod["metadata"]["labels"]["ray.io/node-type"] = node_type.into();
        pod["metadata"]["ownerReferences"][0]["uid"] = owner["metadata"]["uid"].clone();
        let address = format!("10.{}.{}.{}", 100 + number / 250, number % 250, 1 + index);
        pretend_running(api, &api.create(Kind::POD, &pod), &address);

        let containers = [json!({"name": "web", "image": "web"})];
        api.create(
            Kind::POD,
            &json!({"metadata": {"generateName": "other-"}, "spec": {"containers": containers}}),
        );
    }
}

/// A real control plane has machines of its own. Here it keeps one core, and raymesh and its caller share another.
fn keep_off_the_control_planes_core() {
    let ids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.unwrap().file_name().to_str()?.parse::<u32>().ok());
    // The sandbox has a process namespace of its own, so these are all ours.
    for id in Vec::from_iter(ids) {
        let core = if id == std::process::id() { "1" } else { "0" };
        let mut taskset = clean(tools::program(tools::KUBERNETES, "taskset"));
        let output = taskset
            .args(["--all-tasks", "--cpu-list", "--pid", core, &id.to_string()])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}
