//! Services that need more than the usual.

use rig::Raymesh;
use rig::objects::protocols;
use serde_json::{Value, json};

use crate::golden;

/// The protocols of the GCS, Serve, metrics, the dashboard and Ray Client.
fn admitted(cluster: Value, service: &Value) -> Vec<String> {
    protocols(&Raymesh::standalone(&[cluster]).mutate(service).object)
        .into_values()
        .collect()
}

#[test]
fn the_head_service_by_level_and_annotation() {
    for (annotations, expected) in [
        (&[("level", "l7")], ["tcp", "http", "http", "http", "grpc"]),
        (&[("level", "mtls")], ["tcp", "http", "tcp", "", "grpc"]),
        (&[("level", "plain")], ["tcp", "http", "http", "", "grpc"]),
        (&[("level", "off")], ["tcp"; 5]),
        (
            &[("protocols", "6379=grpc, 10001=tcp")],
            ["grpc", "http", "tcp", "", "tcp"],
        ),
    ] {
        assert_eq!(
            admitted(golden::annotated(annotations), &golden::head_service()),
            expected,
            "{annotations:?}"
        );
    }
}

#[test]
fn grpc_is_opaque_under_rays_own_tls() {
    let mut cluster = golden::cluster();
    cluster["spec"]["tlsOptions"] = json!({"enabled": true});
    assert_eq!(admitted(cluster, &golden::head_service())[4], "tcp");
}

#[test]
fn a_port_is_sniffed_whatever_its_name_and_a_chosen_protocol_stays() {
    let mut service = golden::head_service();
    service["spec"]["ports"][3]["name"] = "http-dashboard".into();
    service["spec"]["ports"][4]["appProtocol"] = "kubernetes.io/h2c".into();
    assert_eq!(
        admitted(golden::annotated(&[("level", "mtls")]), &service)[3..],
        ["raymesh.dev/auto", "kubernetes.io/h2c"]
    );
}

#[test]
fn a_service_of_the_users_is_left_alone() {
    let mut service = golden::head_service();
    service["metadata"]["ownerReferences"] = json!([]);
    assert_eq!(admitted(golden::cluster(), &service), ["tcp"; 5]);
}

#[test]
fn an_update_keeps_the_address_and_the_serve_services_protocol() {
    let owners = json!([{"apiVersion": "ray.io/v1", "kind": "RayService", "name": "shop", "controller": true}]);
    let mut cluster = golden::cluster();
    cluster["metadata"]["ownerReferences"] = owners.clone();
    let written = json!({"spec": {"ports": [{"name": "serve-grpc", "port": 9000, "appProtocol": "kubernetes.io/h2c"}]}});
    let shop = json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "shop", "namespace": "ml"}, "spec": {"serveService": written}});
    let new = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "shop-serve-svc", "namespace": "ml", "ownerReferences": owners},
        "spec": {"selector": {"ray.io/cluster": "forms"}, "ports": [{"name": "serve", "port": 8000}, {"name": "serve-grpc", "port": 9000}]},
    });
    let mut old = new.clone();
    old["spec"]["clusterIP"] = "10.96.0.9".into();

    let updated = Raymesh::standalone(&[cluster, shop])
        .review("/mutate", "Service", &new, &old)
        .object;
    assert_eq!(updated["spec"]["clusterIP"], "10.96.0.9");
    assert_eq!(
        Vec::from_iter(protocols(&updated).into_values()),
        ["http", "kubernetes.io/h2c"]
    );
}
