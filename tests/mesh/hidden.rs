//! A Sidecar resource that hides the mesh Service must not break a cluster that PERMISSIVE lets work.

use rig::Kind;

use crate::scene::{Scene, Setup, annotated, cluster, ip, named};

#[test]
fn a_permissive_cluster_works_in_plaintext() {
    let setup = Setup {
        mtls_mode: "PERMISSIVE",
        ..Setup::default()
    };
    Scene::run_on(&setup, |scene| {
        for (level, egress) in [
            ("mtls", "[{hosts: [istio-system/*]}]"),
            (
                "l7",
                "[{port: {number: 6379, name: gcs, protocol: TCP}, hosts: [./*]}]",
            ),
        ] {
            let sidecar = format!(
                "{{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {{name: default}}, spec: {{egress: {egress}}}}}"
            );
            scene.node.plane.apply("ml", &sidecar);
            let nodes = scene.launch(&named(level, annotated(cluster(), "level", level)));
            scene.await_reason(level, "SidecarHidesNodes");
            scene.check(&nodes.head, &["work.tasks"]);
            let (_server, port) = scene.serve_banner(&nodes.workers[0], &["0"]);
            assert_eq!(
                scene.check(&nodes.head, &["net.echo", ip(&nodes.workers[0]), &port]),
                "echoed"
            );
            scene.api.delete(Kind::RAY_CLUSTER, level);
        }
    });
}
