//! The sysctl that keeps the kernel from giving a node a colliding port that raymesh cannot reclaim.

use rig::objects::{manifest, named, text};
use rig::{Api, ControlPlane, Istio, Kind, KubeRay, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_coverage, await_finding, await_pass, await_reason, controlled_by,
    finding_codes, grpc_service, is_stamped, run_pods,
};

const SYSCTL: &str = "net.ipv4.ip_local_reserved_ports";

/// Gives every sidecar a listener on 50051 that has both HTTP routes and a TCP chain.
fn add_a_port_that_cannot_be_reclaimed(plane: &ControlPlane) {
    plane
        .mesh_namespace("neighbour")
        .create(Kind::SERVICE, &grpc_service("search", [50051, 50052]));
    let spec = json!({"hosts": ["db.example.com"], "ports": [{"name": "tcp", "number": 50051, "protocol": "TCP"}]});
    let entry = json!({"apiVersion": "networking.istio.io/v1", "kind": "ServiceEntry", "metadata": {"name": "db"}, "spec": spec});
    plane.apply("neighbour", &entry.to_string());
}

#[test]
fn a_new_pod_reserves_the_port_wherever_that_cannot_keep_it_from_starting() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        Istio::install_crds(&scene.plane);
        add_a_port_that_cannot_be_reclaimed(&scene.plane);
        let class = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandboxed}, handler: runsc}";
        scene
            .plane
            .apply("default", &rig::objects::yaml(class).to_string());
        scene.install_raymesh();

        let own = json!({"securityContext": {"sysctls": [{"name": SYSCTL, "value": "40000"}]}});
        let other = json!({"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_syncookies", "value": "1"}]}});
        let stock = json!({});
        scene.side_by_side(&[
            ("baseline", &|api| {
                is_reserved(api, &baseline(api, "latest", &stock));
            }),
            ("pinned-at-1-27", &|api| {
                is_reserved(api, &baseline(api, "v1.27", &stock));
            }),
            ("other-sysctl", &|api| {
                let head = baseline(api, "latest", &other);
                assert_eq!(
                    head["spec"]["securityContext"]["sysctls"][0],
                    other["securityContext"]["sysctls"][0]
                );
                is_reserved(api, &head);
            }),
            ("pinned-at-1-26", &|api| {
                is_exposed(api, &baseline(api, "v1.26", &stock), "");
            }),
            ("runtime-class", &|api| {
                is_exposed(
                    api,
                    &head(api, &json!({"runtimeClassName": "sandboxed"})),
                    "",
                );
            }),
            ("own-value", &|api| {
                is_exposed(api, &head(api, &own), "40000");
            }),
            ("host-network", &another_webhook_adds_host_network),
        ]);
    });
}

/// A template with `hostNetwork` makes the cluster `off`, so only a Pod that differs from its template can have it.
fn another_webhook_adds_host_network(api: &Api) {
    head(api, &json!({}));
    let mut pod = worker_of(&api.get(Kind::RAY_CLUSTER, "example"));
    for (is_on_the_host, expected) in [(false, "50051"), (true, "")] {
        pod["spec"]["hostNetwork"] = is_on_the_host.into();
        let admitted = api.call("POST", Kind::POD, "?dryRun=All", &pod).unwrap();
        assert_eq!(reserved(&admitted), expected);
    }
}

/// A worker as KubeRay would create it for this stored RayCluster.
fn worker_of(cluster: &Value) -> Value {
    let mut pod = manifest("examples/worker-pod.yaml");
    pod["metadata"]["namespace"] = cluster["metadata"]["namespace"].clone();
    pod["metadata"]["ownerReferences"] = json!([controlled_by(cluster)]);
    pod
}

/// Starts a cluster whose templates have these further fields in their spec, and returns its head.
fn head(api: &Api, fields: &Value) -> Value {
    let mut cluster = at_level("mtls", 0);
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        json_patch::merge(
            &mut cluster.pointer_mut(group).unwrap()["template"]["spec"],
            fields,
        );
    }
    api.create(Kind::RAY_CLUSTER, &cluster);
    let head = run_pods(api, "example", 1).remove(0);
    assert!(is_stamped(&head), "{head}");
    head
}

/// The same, in a namespace that enforces this version of Pod Security's `baseline`.
fn baseline(api: &Api, version: &str, fields: &Value) -> Value {
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline", "pod-security.kubernetes.io/enforce-version": version});
    api.patch(
        Kind::NAMESPACE,
        &api.namespace,
        &json!({"metadata": {"labels": labels}}),
    );
    let spec = json!({"hostPID": true, "containers": [{"name": "probe", "image": "none"}]});
    let probe = json!({"metadata": {"name": "probe"}, "spec": spec});
    let refusal = || {
        api.call("POST", Kind::POD, "?dryRun=All", &probe)
            .err()
            .unwrap_or_default()
    };
    until("Pod Security to be enforced", refusal, |refusal| {
        refusal.contains("violates PodSecurity")
    });
    head(api, fields)
}

fn reserved(pod: &Value) -> &str {
    text(&named(&pod["spec"]["securityContext"]["sysctls"], SYSCTL)["value"])
}

/// The neighbour's other port is reclaimed, and so is not reserved.
fn is_reserved(api: &Api, head: &Value) {
    assert_eq!(reserved(head), "50051");
    await_reason(api, "example", "InPlace");
    await_pass(api, "example");
    assert!(await_coverage(api, "example", "PeerChains").contains("50051"));
    assert_eq!(finding_codes(api, "example"), [""; 0]);
}

fn is_exposed(api: &Api, head: &Value, own_value: &str) {
    assert_eq!(reserved(head), own_value);
    await_finding(api, "example", "RM057");
    assert!(await_coverage(api, "example", "PortsShadowed").contains("50051"));
    await_reason(api, "example", "InPlace");
}

/// An older kubelet would refuse the Pod, and the API server's version is all that tells of one.
#[test]
fn no_pod_gets_it_from_an_api_server_before_1_30() {
    Sandbox::test(|sandbox| {
        for (version, is_reserving) in [
            (rig::tools::KUBERNETES, true),
            ("kubernetes-server-1.20.3", false),
        ] {
            let folder = sandbox.inner(version);
            let plane = ControlPlane::start_version(&folder, version);
            install_schemaless_crds(&folder, &plane);
            Raymesh::install_crd(&plane);
            plane
                .mesh_namespace("neighbour")
                .create(Kind::SERVICE, &grpc_service("wide", 40000..=40899));
            let api = plane.mesh_namespace("ml");
            let stored = api.create(Kind::RAY_CLUSTER, &at_level("mtls", 0));

            let admitted = Raymesh::start(&plane, "raymesh", &[])
                .mutate(&worker_of(&stored))
                .object;
            assert!(is_stamped(&admitted));
            assert_eq!(
                reserved(&admitted).ends_with("-40899"),
                is_reserving,
                "{version}: {admitted}"
            );
        }
    });
}

/// The old API server refuses the schemas of KubeRay and Istio.
fn install_schemaless_crds(sandbox: &Sandbox, plane: &ControlPlane) {
    let crds = [
        ("ray.io", "v1", "RayCluster", "rayclusters"),
        ("ray.io", "v1", "RayJob", "rayjobs"),
        ("ray.io", "v1", "RayService", "rayservices"),
        ("networking.istio.io", "v1beta1", "ServiceEntry", "serviceentries"),
        ("networking.istio.io", "v1alpha3", "EnvoyFilter", "envoyfilters"),
    ]
    .map(|(group, version, kind, plural)| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": version, "served": true, "storage": true, "schema": schema});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")}, "spec": spec})
    });
    let file = sandbox.write(
        "crds.json",
        json!({"apiVersion": "v1", "kind": "List", "items": crds}).to_string(),
    );
    plane.install_crds(&file, &[Kind::RAY_CLUSTER, Kind::ENVOY_FILTER]);
}
