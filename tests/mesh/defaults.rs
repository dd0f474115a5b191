//! What people run on a shared cluster, which has no annotation and names no library.

use rig::objects::{condition, flags, items, name, protocols, text};
use rig::{Api, Dns, Kind, until};
use serde_json::json;

use crate::encryption::assert_all_mtls;
use crate::parts::Checks;
use crate::scene::{Nodes, SHORT_DRAIN, Scene, Setup, cluster, ip, transport, with_workers};

/// The port of the neighbour's HTTP Service.
const WEB: &str = "5000";
/// The ports of the neighbour's gRPC Service. The second is ephemeral.
const RPC: [&str; 2] = ["10086", "50051"];
/// The mesh Service lists these as HTTP or gRPC, and no worker of a RayCluster listens on them.
const RAYS_OWN: [&str; 3] = ["8000", "8265", "10001"];
/// No Service lists this port, which is torch's usual one.
const UNLISTED: &str = "29500";

#[test]
fn programs_run_beside_a_neighbour_on_their_ports() {
    let setup = Setup {
        dns: Dns::Cached,
        istio: &[SHORT_DRAIN],
        ..Setup::default()
    };
    Scene::run_on(&setup, |scene| {
        let shop = scene.node.plane.mesh_namespace("shop");
        let neighbour = scene.client(&shop, "neighbour", json!({}));
        expose(&shop, "rpc", "grpc", &RPC);
        let _web = scene.start_check(&neighbour, &["net.serve_echo", WEB]);
        let _rpc = scene.start_check(&neighbour, &[&["net.serve_grpc"], &RPC[..]].concat());

        let nodes = &scene.launch(&with_workers(cluster(), 2));
        expose(&shop, "web", "http", &[WEB]);
        let binary_ports = [&[UNLISTED, WEB], &RPC[..], &RAYS_OWN[..]].concat();
        let _http = scene.start_check(&nodes.workers[0], &["net.serve_echo", WEB, RAYS_OWN[0]]);
        let _mirror = scene.start_check(
            &nodes.workers[1],
            &[&["net.serve_mirror"], &binary_ports[..]].concat(),
        );

        Checks::together(|checks| {
            checks.run("the default mode", || has_the_default_mode(scene, nodes));
            checks.run("the colliding ports are reclaimed", || {
                for port in [WEB, RPC[0], RPC[1], RAYS_OWN[0]] {
                    scene.await_reclaimed(nodes, port);
                }
            });
            for port in [WEB, RAYS_OWN[0]] {
                checks.run(&format!("HTTP by Pod IP on {port}"), || {
                    let url = format!("http://{}:{port}/", ip(&nodes.workers[0]));
                    for caller in [&nodes.head, &nodes.workers[1]] {
                        assert_eq!(scene.check(caller, &["net.get", &url]), "204");
                    }
                });
            }
            for port in &binary_ports {
                checks.run(&format!("a binary protocol on {port}"), || {
                    for caller in [&nodes.head, &nodes.workers[0]] {
                        scene.check(caller, &["net.mirror", ip(&nodes.workers[1]), port]);
                    }
                });
            }
            checks.run("the neighbour answers by name", || {
                the_neighbour_answers(scene, nodes);
            });
            run_programs(checks, scene, nodes);
            checks.run("connections on reclaimed ports outlive a scale-up", || {
                scale_up(scene, nodes);
            });
            checks.run("no sidecar rejected a listener", || {
                for pod in scene.api.list(Kind::POD, "ray.io/cluster=demo") {
                    assert_eq!(
                        scene.sidecar(&pod).rejected_listener_updates(),
                        0,
                        "{}",
                        name(&pod)
                    );
                }
            });
            checks.run("every call was mTLS", || assert_all_mtls(scene, nodes));
            checks.run("a ServiceEntry shares the neighbour's port", || {
                share_the_port(scene, nodes);
            });
        });
    });
}

/// Gives the neighbour a Service whose ports are named for this protocol.
fn expose(shop: &Api, name: &str, protocol: &str, ports: &[&str]) {
    let port = |port: &&str| json!({"name": format!("{protocol}-{port}"), "port": port.parse::<u16>().unwrap()});
    let spec =
        json!({"selector": {"app": "neighbour"}, "ports": Vec::from_iter(ports.iter().map(port))});
    shop.create(
        Kind::SERVICE,
        &json!({"metadata": {"name": name}, "spec": spec}),
    );
}

fn has_the_default_mode(scene: &Scene, nodes: &Nodes) {
    scene.await_reason("demo", "InPlace");
    scene.await_condition("demo", "UnpinnedPortsCovered", "PeerChains");
    let mesh = scene.api.get(Kind::RAY_MESH, "demo");
    assert_eq!(mesh["status"]["level"], "mtls");
    assert!(items(&mesh["status"]["findings"]).is_empty(), "{mesh}");
    for pod in nodes.all() {
        assert_eq!(transport(pod), "peer-matcher-only");
    }
    let listed = protocols(&scene.api.get(Kind::SERVICE, "demo-mesh"));
    assert!(
        listed
            .values()
            .all(|protocol| ["http", "grpc"].contains(&protocol.as_str())),
        "{listed:?}"
    );
}

/// The neighbour is STRICT, so it answers only a call that Istio routed.
fn the_neighbour_answers(scene: &Scene, nodes: &Nodes) {
    let url = format!("http://web.shop.svc.cluster.local:{WEB}/");
    let [first, second] = RPC.map(|port| format!("rpc.shop.svc.cluster.local:{port}"));
    for node in nodes.all() {
        assert_eq!(scene.check(node, &["net.get", &url]), "204");
        assert_eq!(
            scene.check(node, &["net.grpc_answer", &first, &second]),
            "answered answered"
        );
    }
}

/// Each program fails if it is too slow, and says what it measured.
fn run_programs(checks: &mut Checks, scene: &Scene, nodes: &Nodes) {
    let first_worker_port = &flags(&nodes.workers[0])["min-worker-port"];
    // The first needs a cluster on which nothing else has run.
    let programs: [&[&str]; 8] = [
        &["programs.a_finished_job_goes_quiet"],
        &["programs.a_dead_owner_is_reported"],
        &[
            "programs.a_node_address_is_an_ip",
            ip(&nodes.workers[0]),
            ip(&nodes.workers[1]),
        ],
        &["programs.a_node_resource_has_the_pod_ip"],
        &["programs.actors_start_beside_110_others", first_worker_port],
        &["programs.a_client_waits_for_a_port"],
        &[
            "programs.a_crashed_replica_holds_up_requests",
            "default",
            "5",
        ],
        // A retried connection is given up by gRPC after 20 s.
        &["programs.a_crashed_replica_holds_up_requests", "grpc", "25"],
    ];
    for program in programs {
        checks.run(program[0], || {
            println!("{}: {}", program[0], scene.check(&nodes.head, program));
        });
    }
}

fn scale_up(scene: &Scene, nodes: &Nodes) {
    let ports = [WEB, RAYS_OWN[0]];
    let talks = ports.map(|port| {
        scene.start_check(
            &nodes.head,
            &["net.keep_mirroring", ip(&nodes.workers[1]), port],
        )
    });
    scene.scale("demo", 3);
    let more = scene.nodes("demo", 3);
    for port in ports {
        scene.await_reclaimed(&more, port);
    }
    scene.await_drains(&more);
    for talk in talks {
        talk.stop();
    }
}

/// A TLS port with no address adds its own chains to the wildcard listener, and a matcher would hide them.
/// Envoy would then reject the listener, and a sidecar that starts with a rejection never becomes ready.
fn share_the_port(scene: &Scene, nodes: &Nodes) {
    let port = json!({"name": "tls", "number": WEB.parse::<u16>().unwrap(), "protocol": "TLS"});
    let entry = json!({
        "apiVersion": "networking.istio.io/v1", "kind": "ServiceEntry", "metadata": {"name": "payments"},
        "spec": {"hosts": ["payments.example.test"], "resolution": "NONE", "ports": [port]},
    });
    scene.node.plane.apply("shop", &entry.to_string());
    let covered = || {
        condition(
            &scene.api.get(Kind::RAY_MESH, "demo"),
            "UnpinnedPortsCovered",
        )
        .clone()
    };
    let covered = until("the status to name the port", covered, |now| {
        text(&now["message"]).contains(WEB)
    });
    assert_eq!(covered["status"], "True", "{covered}");
    until(
        "Istio's own listener",
        || scene.sidecar(&nodes.head).reclaimed_for(WEB),
        Vec::is_empty,
    );

    let before = scene.api.list(Kind::POD, "ray.io/group=cpu");
    scene.scale("demo", before.len() + 1);
    let workers = scene.nodes("demo", before.len() + 1).workers;
    let newest = workers
        .iter()
        .find(|pod| before.iter().all(|old| name(old) != name(pod)))
        .unwrap();
    assert_eq!(scene.sidecar(newest).rejected_listener_updates(), 0);
    assert_eq!(
        scene.check(&nodes.head, &["work.place_on", ip(newest), "90"]),
        "scheduled"
    );
    scene.await_reason("demo", "InPlace");
}
