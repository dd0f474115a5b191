//! How long a running cluster's new node waits for its EnvoyFilter, beside another tenant's work.

use std::time::{Duration, Instant};

use rig::objects::label;
use rig::platform::stall_istio_writes;
use rig::{
    Api, ControlPlane, Istio, Kind, KubeRay, Raymesh, Relay, Sandbox, pretend_running, until,
};
use serde_json::{Value, json};

use crate::capture::{cluster, with_sidecars};
use crate::figures::{Goal, Sample, goals, heading, in_turn, row};
use crate::servers::USUAL_LOG;

const ROUNDS: usize = 5;
const BURST: usize = 150;
const SLOW_CLUSTERS: usize = 4;
const TIMEOUT_SECONDS: u32 = 10;

/// Longer than the controller's pause after a write, so that each node finds its cluster at rest.
const REST: Duration = Duration::from_secs(2);

pub fn run(sandbox: &Sandbox) {
    let mut seconds: [Sample; 3] = Default::default();
    for round in 0..ROUNDS {
        let sandbox = sandbox.inner(&round.to_string());
        let plane = KubeRay::V1_8.control_plane(&sandbox);
        let _operator = KubeRay::V1_8.start_with(&plane, &[]);
        Istio::install_crds(&plane);
        Raymesh::install_crd(&plane);
        let raymesh = Raymesh::start(&plane, "raymesh", &[USUAL_LOG]);
        let _relay = Relay::install(&plane, &[&raymesh]);
        let api = plane.mesh_namespace("ml");
        let nodes = start_a_cluster(&api);

        // The burst is always last, since its work would go on under the other two.
        for index in in_turn(2, round).chain([2]) {
            std::thread::sleep(REST);
            let add_node =
                || time_to_be_a_peer(&api, &nodes[index], &format!("10.0.{}.1", index + 1));
            seconds[index].add(match index {
                0 => add_node(),
                1 => beside_slow_writes(&plane, add_node),
                _ => beside_a_burst(&plane, add_node),
            });
        }
    }
    let [idle, slow, burst] = &seconds;
    heading(&["A new node becomes a peer", "Seconds", "Over the control"]);
    row("with nothing else to do", &[idle, &idle.over(idle)]);
    row(
        &format!("beside {BURST} new clusters"),
        &[burst, &burst.over(idle)],
    );
    row(
        &format!("beside {SLOW_CLUSTERS} clusters whose writes time out"),
        &[slow, &slow.over(idle)],
    );
    goals(&[
        ("seconds beside the burst", burst.clone(), Goal::AtMost(3.0)),
        (
            "seconds beside the slow writes",
            slow.clone(),
            Goal::AtMost(3.0),
        ),
    ]);
}

/// Starts a cluster whose head runs, and returns its three workers, which have no address yet.
fn start_a_cluster(api: &Api) -> Vec<Value> {
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 3)));
    let mut pods = until(
        "the Pods",
        || api.list(Kind::POD, ""),
        |pods| pods.len() == 4,
    );
    pods.sort_by_key(|pod| label(pod, "ray.io/node-type") == "head");
    time_to_be_a_peer(api, &pods.pop().unwrap(), "10.0.0.1");
    pods
}

fn time_to_be_a_peer(api: &Api, pod: &Value, address: &str) -> f64 {
    let started = Instant::now();
    pretend_running(api, pod, address);
    let peers = || {
        rig::envoy::peer_addresses(
            &api.get(Kind::ENVOY_FILTER, "example-mesh")["spec"]["configPatches"],
        )
    };
    while !peers().iter().any(|peer| peer == address) {
        assert!(
            started.elapsed() < Duration::from_mins(4),
            "{address} never became a peer"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
    started.elapsed().as_secs_f64()
}

fn create_clusters(api: &Api, count: usize) {
    for number in 0..count {
        api.create(
            Kind::RAY_CLUSTER,
            &with_sidecars(cluster(&format!("c{number}"), 0)),
        );
    }
}

fn beside_slow_writes(plane: &ControlPlane, measure: impl Fn() -> f64) -> f64 {
    let slow = plane.mesh_namespace("slow");
    let _silent = stall_istio_writes(&slow, TIMEOUT_SECONDS);
    create_clusters(&slow, SLOW_CLUSTERS);
    let started = || {
        slow.list(Kind::SERVICE, "app.kubernetes.io/managed-by=raymesh")
            .len()
    };
    until("the slow writes", started, |count| *count == SLOW_CLUSTERS);
    let seconds = measure();
    slow.delete(Kind::VALIDATING_WEBHOOKS, "slow");
    until(
        "their end",
        || slow.list(Kind::RAY_MESH, "").len(),
        |count| *count == SLOW_CLUSTERS,
    );
    seconds
}

/// The clusters are stored before their namespace joins the mesh, so that all become work at one moment.
fn beside_a_burst(plane: &ControlPlane, measure: impl Fn() -> f64) -> f64 {
    let burst = plane.namespace("burst", json!({}));
    for number in 0..BURST {
        let mut manifest = with_sidecars(cluster(&format!("c{number}"), 0));
        manifest["spec"]["suspend"] = true.into();
        burst.create(Kind::RAY_CLUSTER, &manifest);
    }
    let joins = json!({"metadata": {"labels": {"istio-injection": "enabled"}}});
    burst.patch(Kind::NAMESPACE, "burst", &joins);
    let served = || burst.list(Kind::RAY_MESH, "").len();
    let count = until("the burst to begin", served, |count| *count > 0);
    assert!(count < BURST / 2, "the burst was over too soon");
    measure()
}
