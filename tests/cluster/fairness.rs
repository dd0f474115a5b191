//! A running cluster's new node does not wait for other clusters. The order of the writes shows that, and
//! the benchmark `fairness` times it.

use rig::platform::stall_istio_writes;
use rig::{Api, Kind, Sandbox, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, await_peers, await_reason, cluster, ignored_by_kuberay, pod_called, pods, ready_cluster,
    scale, with_sidecars,
};

/// Starts a cluster, and returns a worker of it that has no address yet.
fn pending_node(api: &Api) -> Value {
    ready_cluster(api, 0);
    scale(api, "example", 1);
    pod_called(&pods(api, "example", 2), "cpu-0")
}

fn create_idle_clusters(api: &Api, count: usize) {
    for number in 0..count {
        let manifest = ignored_by_kuberay(with_sidecars(cluster(&format!("c{number}"), 0)));
        api.create(Kind::RAY_CLUSTER, &manifest);
    }
}

#[test]
fn a_new_node_and_a_new_cluster_overtake_another_namespaces_burst() {
    const BURST: usize = 150;
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let (api, node) = (&scene.api, pending_node(&scene.api));
        let other = scene.plane.mesh_namespace("other");
        // The clusters all become work at once, as their namespace joins the mesh.
        let burst = scene.plane.namespace("burst", json!({}));
        create_idle_clusters(&burst, BURST);
        let joins = json!({"metadata": {"labels": {"istio-injection": "enabled"}}});
        api.patch(Kind::NAMESPACE, "burst", &joins);
        let served = || burst.list(Kind::RAY_MESH, "").len();
        until("the burst to begin", served, |count| *count > 0);
        pretend_running(api, &node, "10.0.0.2");
        create_idle_clusters(&other, 1);

        await_peers(api, 2);
        until("the burst to end", served, |count| *count == BURST);
        let mut writes = scene.plane.raymesh_requests();
        writes.retain(|request| request.is_write() && request.resource == "envoyfilters");
        for namespace in ["ml", "other"] {
            let later = writes
                .iter()
                .rev()
                .take_while(|write| write.namespace != namespace);
            let overtaken = later.filter(|write| write.namespace == "burst").count();
            assert!(overtaken > BURST / 3, "{namespace} overtook {overtaken}");
        }
    });
}

#[test]
fn writes_that_hang_hold_up_no_other_cluster() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let (api, node) = (&scene.api, pending_node(&scene.api));
        let slow = scene.plane.mesh_namespace("slow");
        let _silent = stall_istio_writes(&slow, 30);
        let failed = || {
            let of_replica =
                |replica: &rig::Raymesh| replica.metric(&["raymesh_reconciles_total", "failed"]);
            scene.replicas.iter().map(of_replica).sum::<f64>()
        };
        let before = failed();
        create_idle_clusters(&slow, 6);
        until(
            "the slow writes to begin",
            || slow.list(Kind::SERVICE, "").len(),
            |count| *count >= 4,
        );

        pretend_running(api, &node, "10.0.0.2");
        await_peers(api, 2);
        assert!(
            failed() < before + 1.0,
            "the node waited for a write to time out"
        );

        slow.delete(Kind::VALIDATING_WEBHOOKS, "slow");
        await_reason(&slow, "c5", "NoHead");
    });
}
