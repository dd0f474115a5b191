//! What a large cluster costs istiod. The head and its sidecar are real, and the other nodes are Pods
//! with addresses that never run.

use std::net::Ipv4Addr;
use std::time::Duration;

use rig::objects::{GENERATED_COMMAND, name, named};
use rig::{Api, Istio, Kind, Sandbox, pretend_running_on, until};
use serde_json::{Value, json};

use crate::figures::{Goal, Sample, goals, heading, row};
use crate::scene::{Scene, Setup, at_level, cluster, users_chain};

const PUSHES: usize = 5;
const THREADS: usize = 4;
const LARGEST: usize = 10_000;

/// One cluster, which grows.
struct Stage<'a> {
    scene: &'a Scene<'a>,
    head: Value,
    /// A worker as KubeRay made it and the webhooks left it.
    worker: Value,
    nodes: usize,
}

struct Push {
    kilobytes: Sample,
    milliseconds: Sample,
}

pub fn run(sandbox: &Sandbox) {
    heading(&[
        "Form and nodes",
        "Listeners",
        "One push, kB",
        "istiod's time for it, ms",
        "EnvoyFilter, kB",
    ]);
    let mut scene = Scene::start(
        sandbox,
        &Setup {
            operator_in_mesh: false,
            ..Setup::default()
        },
    );
    scene.install_raymesh(&["logLevel=info"]);
    let mut in_namespace = |namespace: &str, level: &str, sizes: &[usize]| {
        scene.api = scene.node.plane.mesh_namespace(namespace);
        if namespace == "chains" {
            // With a chain of the user's, a cluster gets the form that the first release gave every cluster.
            scene.api.create(Kind::ENVOY_FILTER, &users_chain(7001));
        }
        if namespace == "beside-http" {
            scene.api.create(Kind::SERVICE, &neighbour());
        }
        let mut stage = Stage::start(&scene, level);
        let figures = Vec::from_iter(sizes.iter().map(|&nodes| stage.measure(namespace, nodes)));
        if !sizes.contains(&LARGEST) {
            stage.end();
        }
        figures
    };
    let chains = in_namespace("chains", "mtls", &[100, 500]);
    let l7 = in_namespace("matcher-l7", "l7", &[100, 1000]);
    let beside_http = in_namespace("beside-http", "mtls", &[500]).remove(0).1;
    let mtls = in_namespace("matcher-mtls", "mtls", &[100, 500, 1000, LARGEST]);

    let ((_, old), (_, new)) = (&chains[1], &mtls[1]);
    let more_listeners =
        |small: usize, large: usize| Sample::from_iter([large.abs_diff(small) as f64]);
    goals(&[
        (
            "bytes of a push at 500 nodes, over the chains'",
            new.kilobytes.over(&old.kilobytes),
            Goal::AtMost(1.0 / 50.0),
        ),
        (
            "istiod's time for it, over the chains'",
            new.milliseconds.over(&old.milliseconds),
            Goal::AtMost(1.0 / 25.0),
        ),
        (
            "kB of a push at 500 nodes",
            new.kilobytes.clone(),
            Goal::AtMost(140.0),
        ),
        (
            "the same, beside 20 HTTP ports",
            beside_http.kilobytes,
            Goal::AtMost(140.0),
        ),
        (
            "more listeners at 1,000 nodes than at 100, `mtls`",
            more_listeners(mtls[0].0, mtls[2].0),
            Goal::AtMost(0.0),
        ),
        (
            "the same, `l7`",
            more_listeners(l7[0].0, l7[1].0),
            Goal::AtMost(0.0),
        ),
    ]);
}

/// A Service with 20 HTTP ports, each of which costs a copy of the addresses if it is reclaimed. The other
/// namespaces' clusters do not see it.
fn neighbour() -> Value {
    let ports = Vec::from_iter(
        (5000..5020).map(|port| json!({"name": format!("http-{port}"), "port": port})),
    );
    let metadata =
        json!({"name": "neighbour", "annotations": {"networking.istio.io/exportTo": "."}});
    json!({"metadata": metadata, "spec": {"ports": ports}})
}

impl<'a> Stage<'a> {
    fn start(scene: &'a Scene<'a>, level: &str) -> Self {
        let mut manifest = at_level(level, cluster());
        // Not even the scheduler then spends time on the workers.
        manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["schedulerName"] =
            "none".into();
        scene.api.create(Kind::RAY_CLUSTER, &manifest);
        let head = scene
            .node
            .ready_pods(&scene.api, "ray.io/node-type=head", 1)
            .remove(0);
        let worker = until(
            "a worker",
            || scene.api.list(Kind::POD, "ray.io/group=cpu").pop(),
            Option::is_some,
        );
        scene.await_reason("demo", "InPlace");
        Self {
            scene,
            head,
            worker: worker.unwrap(),
            nodes: 1,
        }
    }

    /// Returns the head's listeners, and the cost of the pushes that the last nodes caused.
    fn measure(&mut self, form: &str, nodes: usize) -> (usize, Push) {
        self.grow_to(nodes - PUSHES);
        let mut push = Push {
            kilobytes: Sample::default(),
            milliseconds: Sample::default(),
        };
        while self.nodes < nodes {
            let before = self.settled_totals();
            self.grow_to(self.nodes + 1);
            let after = self.settled_totals();
            let [bytes, seconds, count] = [0, 1, 2].map(|index| after[index] - before[index]);
            push.kilobytes.add(bytes / count / 1e3);
            push.milliseconds.add(seconds / count * 1e3);
        }
        let sidecar = self.scene.sidecar(&self.head);
        assert_eq!(sidecar.rejected_listener_updates(), 0);
        let listeners = sidecar.listeners().len();
        let filter = self
            .scene
            .api
            .get(Kind::ENVOY_FILTER, "demo-mesh")
            .to_string()
            .len();
        let one = |value: f64| Sample::from_iter([value]);
        let columns = [
            &one(listeners as f64),
            &push.kilobytes,
            &push.milliseconds,
            &one(filter as f64 / 1e3),
        ];
        row(&format!("{form}, {nodes}"), &columns);
        (listeners, push)
    }

    /// Returns once the head's sidecar has every address.
    fn grow_to(&mut self, nodes: usize) {
        let stage = &*self;
        std::thread::scope(|scope| {
            for first in (stage.nodes..nodes).take(THREADS) {
                let (api, worker) = (&stage.scene.api, &stage.worker);
                scope.spawn(move || {
                    (first..nodes)
                        .step_by(THREADS)
                        .for_each(|number| add_node(api, worker, number));
                });
            }
        });
        self.nodes = nodes;
        let addresses = || {
            std::thread::sleep(Duration::from_secs(1));
            self.scene.sidecar(&self.head).peer_addresses().len()
        };
        until("every address", addresses, |count| *count == 2 * nodes - 1);
    }

    /// istiod's totals for listener pushes, once they have stopped: bytes, seconds and their number.
    /// The operator has no sidecar here, so the head's is the only one.
    fn settled_totals(&self) -> [f64; 3] {
        let read = || {
            let metrics = Istio::monitoring(&self.scene.node, "metrics");
            let value = |name: &str, type_: &str| -> f64 {
                let line = metrics
                    .lines()
                    .find(|line| line.starts_with(name) && line.contains(type_))
                    .unwrap();
                line.rsplit(' ').next().unwrap().parse().unwrap()
            };
            [
                value("pilot_xds_config_size_bytes_sum", "v3.Listener"),
                value("pilot_xds_push_time_sum", "\"lds\""),
                value("pilot_xds_push_time_count", "\"lds\""),
            ]
        };
        let unchanged = || {
            let before = read();
            std::thread::sleep(Duration::from_secs(2));
            (read() == before).then_some(before)
        };
        until("the pushes to end", unchanged, Option::is_some).unwrap()
    }

    fn end(self) {
        let api = &self.scene.api;
        api.delete(Kind::RAY_CLUSTER, "demo");
        api.delete(Kind::POD, name(&self.head));
        api.call(
            "DELETE",
            Kind::POD,
            "?labelSelector=ray.io/group=copies",
            &Value::Null,
        )
        .unwrap();
        until(
            "the Pods to go",
            || api.list(Kind::POD, "").len(),
            |count| *count == 0,
        );
    }
}

/// A dual-stack copy of the worker. No two addresses are adjacent, since the matcher would merge those.
fn add_node(api: &Api, worker: &Value, number: usize) {
    let hostname = format!("copy-{number}");
    let meta = &worker["metadata"];
    // KubeRay counts a cluster's workers by their group, and both webhooks pass over these labels.
    let mut labels = meta["labels"].clone();
    labels["ray.io/group"] = "copies".into();
    labels["raymesh.dev/skip"] = "true".into();
    labels["sidecar.istio.io/inject"] = "false".into();
    let ray = &worker["spec"]["containers"][0];
    let ray = json!({"name": "ray", "image": "none", "command": ray["command"], "args": ray["args"], "env": [named(&ray["env"], GENERATED_COMMAND)]});
    let pod = json!({
        "metadata": {
            "name": hostname, "labels": labels, "ownerReferences": meta["ownerReferences"],
            "annotations": {"raymesh.dev/stamp": meta["annotations"]["raymesh.dev/stamp"]},
        },
        "spec": {
            "hostname": hostname, "subdomain": "demo-mesh", "schedulerName": "none",
            "containers": [ray, {"name": "istio-proxy", "image": "none"}],
        },
    });
    let offset = 2 * u32::try_from(number).unwrap();
    let v4 = Ipv4Addr::from_bits(Ipv4Addr::new(10, 245, 0, 0).to_bits() + offset);
    let v6 = format!("fd00:1111:2222:3333:4444:5555:6666:{:x}", 0x1000 + offset);
    pretend_running_on(api, &api.create(Kind::POD, &pod), &[&v4.to_string(), &v6]);
}
