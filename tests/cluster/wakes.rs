//! What makes the controller look at a cluster, and how often it wakes KubeRay. No operator runs.

use rig::objects::text;
use rig::{Api, ControlPlane, Istio, Kind, KubeRay, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{await_finding, await_pass, cluster, existing};

fn start(sandbox: &Sandbox) -> (ControlPlane<'_>, Api, Raymesh) {
    let plane = KubeRay::V1_8.control_plane(sandbox);
    Istio::install_crds(&plane);
    Raymesh::install_crd(&plane);
    let (api, raymesh) = (
        plane.mesh_namespace("ml"),
        Raymesh::start(&plane, "raymesh", &[]),
    );
    (plane, api, raymesh)
}

fn destination_rule(host: &str) -> Value {
    json!({"apiVersion": "networking.istio.io/v1", "kind": "DestinationRule", "metadata": {"generateName": "rule-"}, "spec": {"host": host}})
}

#[test]
fn an_edit_wakes_only_the_clusters_that_it_can_affect() {
    const CLUSTERS: u32 = 20;

    Sandbox::test(|sandbox| {
        let (plane, api, raymesh) = start(sandbox);
        let names = Vec::from_iter((0..CLUSTERS).map(|number| format!("ray-{number}")));
        for name in &names {
            api.create(Kind::RAY_CLUSTER, &cluster(name, 0));
            existing(&api, Kind::RAY_MESH, name);
        }
        await_pass(&api, &names[0]);
        let before = raymesh.metric(&["raymesh_reconciles_total"]);

        // An HTTP port would affect every cluster, since each reclaims it.
        let neighbour = plane.mesh_namespace("neighbour");
        for port in 9090..9093 {
            let service = json!({"metadata": {"generateName": "web-"}, "spec": {"ports": [{"name": "tcp", "port": port}]}});
            for api in [&api, &neighbour] {
                api.create(Kind::SERVICE, &service);
                api.create(Kind::DESTINATION_RULE, &destination_rule("postgres"));
            }
            await_pass(&api, &names[0]);
        }
        api.create(Kind::DESTINATION_RULE, &destination_rule("ray-7-mesh"));
        await_finding(&api, "ray-7", "RM067");
        // The test's own waits cost some passes. Any one kind of edit would cost three for each cluster.
        let passes = raymesh.metric(&["raymesh_reconciles_total"]) - before;
        assert!(passes < f64::from(2 * CLUSTERS), "{passes}");
    });
}

#[test]
fn kuberay_is_woken_ever_less_often_and_not_for_somebody_elses_refusal() {
    Sandbox::test(|sandbox| {
        let (_plane, api, _raymesh) = start(sandbox);
        for (name, message) in [
            (
                "refused",
                "ValidatingAdmissionPolicy 'labels' denied request: raymesh.dev/level is not allowed",
            ),
            (
                "cut-off",
                r#"failed calling webhook "nodes.raymesh.dev": context deadline exceeded"#,
            ),
        ] {
            api.create(Kind::RAY_CLUSTER, &cluster(name, 0));
            existing(&api, Kind::RAY_MESH, name);
            let failure = json!({
                "type": "ReplicaFailure", "status": "True", "reason": "FailedCreateHeadPod", "message": message,
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            });
            api.patch(
                Kind::RAY_CLUSTER,
                &format!("{name}/status"),
                &json!({"status": {"conditions": [failure]}}),
            );
        }
        let woken_at = |cluster: &str| {
            api.get(Kind::SERVICE, &format!("{cluster}-mesh"))["metadata"]["annotations"]["raymesh.dev/woken-at"].take()
        };
        let mut last = Value::Null;
        let wakes = [(); 3].map(|()| {
            last = until("a wake", || woken_at("cut-off"), |now| *now != last);
            text(&last).parse::<k8s_openapi::jiff::Timestamp>().unwrap()
        });
        // A busy machine only makes the pause longer.
        assert!(
            wakes[2].duration_since(wakes[1]).as_secs() >= 9,
            "{wakes:?}"
        );
        assert_eq!(woken_at("refused"), Value::Null);
    });
}
