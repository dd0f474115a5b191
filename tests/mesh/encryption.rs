//! What the sidecars saw.

use rig::objects::text;
use rig::{AccessLog, eventually};
use serde_json::json;

use crate::scene::{Nodes, Scene, ip};

/// How the identities of the nodes' namespace begin.
fn identity(nodes: &Nodes) -> String {
    format!(
        "spiffe://cluster.local/ns/{}/sa/",
        text(&nodes.head["metadata"]["namespace"])
    )
}

/// Nothing left a node in plaintext, and each side of each call knew the other.
pub fn assert_all_mtls(scene: &Scene, nodes: &Nodes) {
    for pod in nodes.all() {
        let sidecar = scene.sidecar(pod);
        let passed_through = passed_through(sidecar.access_log(), ip(pod));
        assert!(passed_through.is_empty(), "{passed_through:#?}");
        assert_eq!(sidecar.passthrough_connections(), 0);
    }
    // A TCP connection is logged only when it ends.
    let log = eventually("calls between the nodes to be logged", || {
        let log: Vec<AccessLog> = nodes
            .all()
            .flat_map(|pod| scene.sidecar(pod).access_log())
            .collect();
        let has = |direction| {
            log.iter()
                .any(|line| line.cluster.starts_with(direction) && line.flags == "-")
        };
        if has("inbound|") && has("outbound|") {
            Ok(log)
        } else {
            Err(format!("{log:#?}"))
        }
    });
    for line in log.iter().filter(|line| line.flags == "-") {
        let inbound = ["inbound|", "PassthroughCluster"];
        if inbound
            .iter()
            .any(|cluster| line.cluster.starts_with(cluster))
        {
            assert!(
                line.client_identity.starts_with("spiffe://cluster.local/"),
                "{line:?}"
            );
        } else if line.cluster.contains("-mesh.") || line.cluster.contains("-head-svc.") {
            assert!(
                line.server_identity.starts_with(&identity(nodes)),
                "{line:?}"
            );
        }
    }
}

/// What comes in on an undeclared port is logged under the same name, but goes to the Pod's own address.
fn passed_through(mut log: Vec<AccessLog>, own_address: &str) -> Vec<AccessLog> {
    log.retain(|line| {
        line.cluster.starts_with("PassthroughCluster")
            && !line.upstream.starts_with(&format!("{own_address}:"))
    });
    log
}

pub fn assert_methods_are_named(scene: &Scene, nodes: &Nodes) {
    for method in [
        "/ray.rpc.NodeManagerService/RequestWorkerLease",
        "/ray.rpc.ObjectManagerService/Push",
    ] {
        eventually(method, || {
            let log = scene.sidecar(&nodes.workers[0]).access_log();
            let is_it = |line: &AccessLog| {
                line.path == method && line.client_identity.starts_with(&identity(nodes))
            };
            log.iter()
                .any(is_it)
                .then_some(())
                .ok_or(format!("{} other lines", log.len()))
        });
    }
}

pub fn assert_plaintext_is_refused(scene: &Scene, nodes: &Nodes) {
    let stranger = scene.client(
        &scene.api,
        "stranger",
        json!({"labels": {"sidecar.istio.io/inject": "false"}}),
    );
    for (pod, port) in [
        (&nodes.head, 8265),
        (&nodes.head, 6379),
        (&nodes.workers[0], 52365),
        (&nodes.workers[0], 6380),
    ] {
        assert_eq!(
            scene.check(
                &stranger,
                &["net.get", &format!("http://{}:{port}/", ip(pod))]
            ),
            "refused",
            "port {port}"
        );
    }
}
