//! Earlier releases are upgraded to this build under running clusters.

use std::collections::BTreeMap;

use rig::objects::{label, name, protocols};
use rig::{Chart, Kind, Sandbox, tools, until};
use serde_json::{Value, json};

use crate::adoption::permissive;
use crate::encryption::assert_all_mtls;
use crate::parts::Checks;
use crate::retries::connect_before_it_listens;
use crate::scene::{
    Background, Nodes, SHORT_DRAIN, Scene, Setup, advertised, annotated, cluster, ip, transport,
    users_chain, with_containers,
};

/// A port that some of the clusters declare, so that their mesh Services list it.
const PINNED_PORT: &str = "7000";

/// Starts a scene with the raymesh that this tool holds.
fn with_release<'a>(sandbox: &'a Sandbox, tool: &str, values: &[&str]) -> Scene<'a> {
    let scene = Scene::start(sandbox, &Setup::with_stock_sidecars(&[SHORT_DRAIN]));
    install_release(&scene, tool, values);
    scene
}

fn install_release(scene: &Scene, tool: &str, values: &[&str]) {
    Chart::import_binary(&scene.node, "released", &tools::program(tool, "raymesh"));
    let values = [&["replicas=1", "image.tag=released"], values].concat();
    Chart::install_from(&scene.node, &tools::file(tool, "source/deploy"), &values);
    scene.await_webhooks();
}

fn upgrade(scene: &Scene, values: &[&str]) {
    scene.install_raymesh(values);
    let deployed = Chart::replicas(&scene.node, 1).remove(0);
    assert_ne!(
        deployed["spec"]["containers"][0]["image"],
        "raymesh:released"
    );
}

/// A new cluster with this spec would get the matcher alone, which is the furthest from what it has.
#[test]
fn from_3883d2d_a_running_cluster_keeps_its_connections() {
    Sandbox::node_test(|sandbox| {
        let scene = with_release(sandbox, "raymesh-3883d2d", &[]);
        let nodes = scene.launch(&annotated(cluster(), "level", "mtls"));
        let (head, worker) = (&nodes.head, &nodes.workers[0]);
        scene.await_reason("demo", "InPlace");
        scene.await_drains(&nodes);
        let (server, port) = scene.serve_banner(worker, &["0"]);
        let talk = scene.start_check(head, &["net.converse", ip(worker), &port]);
        let tasks = scene.start_check(head, &["work.steady_tasks"]);

        upgrade(&scene, &["podNetworks={10.244.0.0/16}"]);
        scene.scale("demo", 2);
        let three = scene.nodes("demo", 2);
        until(
            "a chain for the new node",
            || scene.sidecar(head).peer_addresses().len(),
            |count| *count == 3,
        );
        scene.await_drains(&three);
        scene.check(head, &["work.tasks"]);
        talk.stop();
        tasks.stop();
        server.stop();
        assert_eq!(
            scene.sidecar(head).outbound_listener()["filter_chain_matcher"],
            Value::Null
        );
        assert_eq!(
            scene.api.get(Kind::RAY_MESH, "demo")["status"]["findings"],
            Value::Null
        );
        assert_all_mtls(&scene, &three);
    });
}

/// Each cluster has its own namespace, since the user's EnvoyFilter that leads to chains reaches all of one.
#[test]
fn from_1e6edb4_clusters_in_each_mode_keep_it() {
    Sandbox::node_test(|sandbox| {
        let mut scene = with_release(sandbox, "raymesh-1e6edb4", &["dnsCacheSeconds=0"]);
        let small = || {
            with_containers(cluster(), |ray| {
                ray["resources"]["requests"]["memory"] = "256Mi".into();
            })
        };
        let mtls = || annotated(small(), "level", "mtls");
        let pinned = || annotated(mtls(), "protocols", &format!("{PINNED_PORT}=tcp"));
        // That release gave the matcher alone to a cluster that could grow past 64 Pods, and `l7` by default.
        let mut large = mtls();
        large["spec"]["workerGroupSpecs"][0]["maxReplicas"] = 500.into();
        let clusters = [
            ("l7", small(), ["l7", "peer-matcher"]),
            (
                "matcher",
                annotated(pinned(), "retry-connect", "true"),
                ["mtls", "peer-matcher"],
            ),
            ("matcher-only", large, ["mtls", "peer-matcher-only"]),
            ("chains", pinned(), ["mtls", "peer-chains"]),
        ];
        let running = clusters.map(|(namespace, manifest, mode)| {
            scene.api = scene.node.plane.mesh_namespace(namespace);
            if namespace == "chains" {
                scene.api.create(Kind::ENVOY_FILTER, &users_chain(7001));
            }
            (namespace, Running::start(&scene, manifest, mode))
        });

        upgrade(&scene, &[]);
        Checks::together(|checks| {
            for (namespace, cluster) in running {
                scene.api = scene.api.within(namespace);
                checks.run(namespace, || cluster.grows_and_keeps_its_mode(&scene));
                // This leaves the cores to the clusters that are still to be checked.
                scene.api.delete(Kind::RAY_CLUSTER, "demo");
            }
        });
    });
}

#[test]
fn from_1e6edb4_a_cluster_that_was_not_adopted_now_is() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &permissive());
        let nodes = scene.launch(&cluster());
        install_release(&scene, "raymesh-1e6edb4", &[]);
        scene.await_reason("demo", "NotAdopted");
        let calls = scene.start_check(&nodes.head, &["work.steady_calls"]);

        upgrade(&scene, &[]);
        scene.await_condition("demo", "Adopted", "InPlace");
        scene.await_drains(&nodes);
        scene.check(&nodes.head, &["work.tasks"]);
        assert!(scene.sidecar(&nodes.head).peer_chain_connections() > 0);
        calls.stop();
    });
}

/// A cluster as the earlier release left it, with connections open from its head to its worker.
struct Running {
    manifest: Value,
    /// The level and the transport.
    mode: [&'static str; 2],
    nodes: Nodes,
    listed: BTreeMap<u16, String>,
    talks: Vec<Background>,
    server: Background,
}

impl Running {
    fn start(scene: &Scene, manifest: Value, mode: [&'static str; 2]) -> Self {
        let nodes = scene.launch(&manifest);
        assert_mode(&nodes, mode);
        scene.await_reason("demo", "InPlace");
        scene.await_drains(&nodes);
        let worker = &nodes.workers[0];
        let (server, random_port) = scene.serve_banner(worker, &["0", PINNED_PORT]);
        let talks = [&random_port, PINNED_PORT]
            .map(|port| scene.start_check(&nodes.head, &["net.converse", ip(worker), port]));
        let listed = protocols(&scene.api.get(Kind::SERVICE, "demo-mesh"));
        Self {
            manifest,
            mode,
            nodes,
            listed,
            talks: talks.into(),
            server,
        }
    }

    fn grows_and_keeps_its_mode(self, scene: &Scene) {
        let (head, old) = (&self.nodes.head, &self.nodes.workers[0]);
        scene.scale("demo", 2);
        let three = scene.nodes("demo", 2);
        assert_mode(&three, self.mode);
        for pod in three.all() {
            until(
                "every address",
                || scene.sidecar(pod).peer_addresses().len(),
                |count| *count == 3,
            );
        }
        let new = three
            .workers
            .iter()
            .find(|pod| name(pod) != name(old))
            .unwrap();
        for worker in [old, new] {
            assert_eq!(
                scene.check(head, &["work.place_on", &advertised(worker), "90"]),
                "scheduled"
            );
        }
        if self.manifest["metadata"]["annotations"]["raymesh.dev/retry-connect"] == "true" {
            for worker in [old, new] {
                assert_eq!(connect_before_it_listens(scene, head, worker), "greeted");
            }
        }

        scene.await_drains(&three);
        for talk in self.talks {
            talk.stop();
        }
        self.server.stop();
        for before in self.nodes.all() {
            let now = scene.api.get(Kind::POD, name(before));
            let stamp = |pod: &Value| pod["metadata"]["annotations"]["raymesh.dev/stamp"].clone();
            assert_eq!(stamp(&now), stamp(before));
            assert_eq!(
                now["status"]["containerStatuses"][0]["restartCount"],
                json!(0)
            );
        }
        scene.await_reason("demo", "InPlace");
        assert_eq!(
            scene.api.get(Kind::RAY_MESH, "demo")["status"]["level"],
            self.mode[0]
        );
        assert_eq!(
            protocols(&scene.api.get(Kind::SERVICE, "demo-mesh")),
            self.listed
        );
        for pod in three.all() {
            assert_eq!(
                scene.sidecar(pod).rejected_listener_updates(),
                0,
                "{}",
                name(pod)
            );
        }
        assert_all_mtls(scene, &three);
    }
}

#[track_caller]
fn assert_mode(nodes: &Nodes, mode: [&str; 2]) {
    for pod in nodes.all() {
        assert_eq!(
            [label(pod, "raymesh.dev/level"), &transport(pod)],
            mode,
            "{}",
            name(pod)
        );
    }
}
