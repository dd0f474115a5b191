//! Kubernetes 1.20, which refuses a blank `clusterIP`, and more than 100 ports in an EndpointSlice.

use std::net::UdpSocket;
use std::time::Duration;

use rig::objects::{flags, items, manifest, protocols};
use rig::{ControlPlane, Kind, Raymesh, Relay, Sandbox, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::cluster;

#[test]
fn a_service_switches_clusters_and_nodes_get_dns() {
    Sandbox::test(|sandbox| {
        let plane = ControlPlane::start_version(sandbox, "kubernetes-server-1.20.3");
        install_schemaless_crds(sandbox, &plane);
        Raymesh::install_crd(&plane);
        let api = plane.mesh_namespace("ml");
        // Only at `l7` does a node need its name in DNS.
        let l7 = json!({"raymesh.dev/level": "l7"});
        let shop = json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "shop", "annotations": l7}, "spec": {"rayClusterConfig": cluster("", 0)["spec"]}});
        let shop = api.create(Kind::RAY_SERVICE, &shop);
        let owned_by = |owner: &Value| json!([{"apiVersion": "ray.io/v1", "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": true}]);
        let [blue, _green] = ["blue", "green"].map(|name| {
            let mut cluster = cluster(name, 0);
            cluster["metadata"]["annotations"] = l7.clone();
            cluster["metadata"]["ownerReferences"] = owned_by(&shop);
            api.create(Kind::RAY_CLUSTER, &cluster)
        });
        let spec = |cluster| json!({"selector": {"ray.io/cluster": cluster}, "ports": [{"name": "serve", "port": 8000}]});
        let created = api.create(Kind::SERVICE, &json!({"metadata": {"name": "shop-serve-svc", "ownerReferences": owned_by(&shop)}, "spec": spec("blue")}));
        let switch = || {
            let mut service = api.get(Kind::SERVICE, "shop-serve-svc");
            service["spec"] = spec("green");
            api.call("PUT", Kind::SERVICE, "/shop-serve-svc", &service)
        };
        assert!(switch().unwrap_err().contains("422"));

        let raymesh = Raymesh::start(&plane, "raymesh", &[]);
        Relay::install(&plane, &[&raymesh]);
        until(
            "the controller's first pass",
            || protocols(&api.get(Kind::SERVICE, "shop-serve-svc")),
            |ports| ports[&8000] == "http",
        );
        let switched = switch().unwrap();
        assert_eq!(
            (
                &switched["spec"]["clusterIP"],
                protocols(&switched)[&8000].as_str()
            ),
            (&created["spec"]["clusterIP"], "http")
        );

        // This controller-manager makes an endpoint only for a Pod on a Node that exists.
        api.create(Kind::NODE, &json!({"metadata": {"name": "pretend"}}));
        let mut pod = manifest("examples/review.json")["request"]["object"].take();
        (
            pod["metadata"]["ownerReferences"],
            pod["metadata"]["labels"]["ray.io/cluster"],
        ) = (owned_by(&blue), "blue".into());
        (
            pod["spec"]["containers"][0]["image"],
            pod["spec"]["nodeName"],
        ) = ("none".into(), "pretend".into());
        let pod = api.create(Kind::POD, &pod);
        pretend_running(&api, &pod, "10.244.0.10");
        let slices = || {
            api.list(
                Kind::OLD_ENDPOINT_SLICE,
                "kubernetes.io/service-name=blue-mesh",
            )
        };
        let slices = until("an EndpointSlice", slices, |slices| {
            slices
                .iter()
                .any(|slice| !items(&slice["endpoints"]).is_empty())
        });
        let last: u64 = flags(&pod)["max-worker-port"].parse().unwrap();
        assert!(
            slices
                .iter()
                .flat_map(|slice| items(&slice["ports"]))
                .any(|port| port["port"] == last)
        );

        let _dns = plane.start_dns("127.0.0.1", "");
        until(
            "DNS",
            || address_of(&flags(&pod)["node-ip-address"]),
            |address| address.ends_with(&[10, 244, 0, 10]),
        );
    });
}

/// This API server refuses the empty defaults in KubeRay's schemas.
fn install_schemaless_crds(sandbox: &Sandbox, plane: &ControlPlane) {
    let crds = ["RayCluster", "RayService"].map(|kind| {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        let spec = json!({"group": "ray.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.ray.io")}, "spec": spec})
    });
    let file = sandbox.write(
        "crds.json",
        json!({"apiVersion": "v1", "kind": "List", "items": crds}).to_string(),
    );
    plane.install_crds(&file, &[Kind::RAY_CLUSTER, Kind::RAY_SERVICE]);
}

/// The answer to one query for an A record, which ends with the address if there is one.
fn address_of(name: &str) -> Vec<u8> {
    let labels = name.split('.').flat_map(|label| {
        [u8::try_from(label.len()).unwrap()]
            .into_iter()
            .chain(label.bytes())
    });
    let query: Vec<u8> = [0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]
        .into_iter()
        .chain(labels)
        .chain([0, 0, 1, 0, 1])
        .collect();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(1)))
        .unwrap();
    socket.send_to(&query, "127.0.0.1:53").unwrap();
    let mut answer = vec![0; 512];
    let length = socket.recv(&mut answer).unwrap_or(0);
    answer.truncate(length);
    answer
}
