//! An API server that restarts, and kinds that come late.

use rig::objects::condition;
use rig::{Istio, Kind, Sandbox, eventually, until};
use serde_json::{Value, json};

use crate::scene::{Scene, admit, cluster};

#[test]
fn raymesh_recovers_with_no_restart() {
    Sandbox::node_test(|sandbox| {
        let mut scene = Scene::bare(sandbox);
        scene.install();
        scene.start_kuberay();
        scene.await_webhook();
        Istio::install_crds(&scene.node.plane);
        until(
            "Istio's kinds to be noticed",
            || scene.api.get(Kind::DESTINATION_RULE, "load-mesh"),
            Value::is_object,
        );

        // The CRD accepts this number, though it is too large for a port.
        let mut malformed = cluster("malformed", 0);
        malformed["spec"]["suspend"] = true.into();
        malformed["spec"]["headGroupSpec"]["headService"] =
            json!({"spec": {"ports": [{"port": 70000}]}});
        scene.api.create(Kind::RAY_CLUSTER, &malformed);
        let ready = until(
            "the malformed cluster's status",
            || condition(&scene.api.get(Kind::RAY_MESH, "malformed"), "Ready").clone(),
            |ready| ready["reason"] == "Unreadable",
        );
        assert_eq!(ready["status"], "False");

        // A new API server has no history, so every watch that resumes from before it has expired.
        let lists = |scene: &Scene| {
            let requests = scene.node.plane.raymesh_requests();
            requests
                .iter()
                .filter(|request| request.verb == "list" && request.resource == "services")
                .count()
        };
        let before = lists(&scene);
        scene.node.plane.restart_apiserver();
        // A watch that only broke would resume. One that has expired lists again.
        until(
            "both replicas to list again",
            || lists(&scene),
            |now| *now >= before + 2,
        );
        scene.api.delete(Kind::SERVICE, "load-mesh");
        eventually("admission", || admit(&scene.api));
        scene.api.create(Kind::RAY_CLUSTER, &cluster("later", 0));
        for name in ["load-mesh", "later-mesh"] {
            until(
                name,
                || scene.api.get(Kind::SERVICE, name),
                Value::is_object,
            );
        }
        for replica in scene.replicas() {
            assert_eq!(replica["status"]["containerStatuses"][0]["restartCount"], 0);
            let log = scene.node.logs(&replica, "raymesh");
            assert!(log.contains("unexpected shape"), "{log}");
        }
    });
}
