//! The ports on which another tenant's Service gives every sidecar an HTTP listener. raymesh reclaims them
//! for the nodes, within a budget, and reports those that it cannot.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rig::objects::{flags, items, text};
use rig::verdicts::codes;
use rig::{Api, Kind, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_coverage, await_finding, await_pass, await_reason, existing,
    finding_codes, grpc_service, peer_authentication, pod_called, pods, run_pods, scale,
};

/// About this many ports fit in the budget of a small cluster's sidecar.
const BUDGET: RangeInclusive<usize> = 200..=280;

/// The mesh Service's own HTTP and gRPC ports at `mtls`.
const OWN: [u16; 4] = [8000, 8080, 8265, 10001];

/// Ports that Linux may give a server that asks for any.
const EPHEMERAL: RangeInclusive<u16> = 40000..=40899;

/// Ports in the range of Ray's workers at `mtls`.
const OF_WORKERS: RangeInclusive<u16> = 16000..=16899;

/// Returns the patches of the cluster `example` that reach only sidecars which were admitted for reclaiming.
fn reclaiming_patches(api: &Api) -> Vec<Value> {
    let mut patches =
        items(&api.get(Kind::ENVOY_FILTER, "example-mesh")["spec"]["configPatches"]).to_vec();
    patches.retain(|patch| patch["match"]["proxy"]["metadata"]["RAYMESH_RECLAIM"] == "true");
    patches
}

/// Returns the ports whose wildcard listener gets a matcher with the head's address, but for raymesh's own.
fn reclaimed(api: &Api) -> BTreeSet<u16> {
    let mut ports = BTreeSet::new();
    for patch in reclaiming_patches(api) {
        let has_the_head = rig::envoy::peer_addresses(&patch).contains(&"10.0.0.1".to_owned());
        if let Some(port) = text(&patch["match"]["listener"]["name"]).strip_prefix("0.0.0.0_")
            && has_the_head
        {
            ports.insert(port.parse().unwrap());
        }
    }
    ports.retain(|port| !OWN.contains(port));
    ports
}

#[track_caller]
fn await_reclaimed(api: &Api, expected: &[u16]) {
    until(
        "the reclaimed ports",
        || Vec::from_iter(reclaimed(api)),
        |ports| ports == expected,
    );
}

/// Starts the cluster `example` with one worker, and returns its mesh Service.
fn start(api: &Api) -> Value {
    api.create(Kind::RAY_CLUSTER, &at_level("mtls", 1));
    run_pods(api, "example", 2);
    await_reason(api, "example", "InPlace");
    await_coverage(api, "example", "PeerChains");
    existing(api, Kind::SERVICE, "example-mesh")
}

#[test]
fn a_port_is_reclaimed_while_a_service_or_a_service_entry_routes_it() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        let mesh_service = start(api);
        let neighbour = scene.plane.mesh_namespace("neighbour");

        let mut unseen = grpc_service("unseen", [50000]);
        unseen["metadata"]["annotations"] = json!({"networking.istio.io/exportTo": "."});
        neighbour.create(Kind::SERVICE, &unseen);
        neighbour.create(Kind::SERVICE, &grpc_service("search", [9090, 16686, 50051]));
        await_reclaimed(api, &[9090, 16686, 50051]);
        await_pass(api, "example");
        await_coverage(api, "example", "PeerChains");
        assert_eq!(finding_codes(api, "example"), [""; 0]);

        // A TCP port without an address shares the wildcard listener, and a matcher would hide its chain.
        let entry = |port: u16, protocol: &str| {
            let ports = [json!({"name": "port", "number": port, "protocol": protocol})];
            let spec = json!({"hosts": ["api.example.com"], "ports": ports});
            let entry = json!({"apiVersion": "networking.istio.io/v1", "kind": "ServiceEntry", "metadata": {"name": "api"}, "spec": spec});
            scene.plane.apply("neighbour", &entry.to_string());
        };
        entry(50051, "TCP");
        await_reclaimed(api, &[9090, 16686]);
        await_finding(api, "example", "RM057");
        assert!(await_coverage(api, "example", "PortsShadowed").contains("50051"));
        await_reason(api, "example", "InPlace");

        entry(50052, "HTTP");
        await_reclaimed(api, &[9090, 16686, 50051, 50052]);
        await_coverage(api, "example", "PeerChains");

        neighbour.delete(Kind::SERVICE, "search");
        await_reclaimed(api, &[50052]);
        scene
            .plane
            .kubectl(&["delete", "serviceentry", "api", "--namespace=neighbour"]);
        await_reclaimed(api, &[]);
        assert_eq!(api.get(Kind::SERVICE, "example-mesh"), mesh_service);
    });
}

#[test]
fn a_service_with_900_ports_is_reclaimed_only_within_the_budget() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        let mesh_service = start(api);

        let neighbour = scene.plane.mesh_namespace("neighbour");
        neighbour.create(Kind::SERVICE, &grpc_service("wide", EPHEMERAL));
        until(
            "some of its ports",
            || reclaimed(api).len(),
            |count| BUDGET.contains(count),
        );
        await_finding(api, "example", "RM057");
        await_coverage(api, "example", "PortsShadowed");
        await_reason(api, "example", "InPlace");

        neighbour.create(Kind::SERVICE, &grpc_service("in-the-range", OF_WORKERS));
        let are_the_workers =
            |ports: &BTreeSet<u16>| ports.iter().all(|port| OF_WORKERS.contains(port));
        let ports = until(
            "worker ports to come first",
            || reclaimed(api),
            are_the_workers,
        );
        assert!(BUDGET.contains(&ports.len()), "{ports:?}");
        await_finding(api, "example", "RM058");
        await_reason(api, "example", "PortsShadowed");

        scale(api, "example", 2);
        let new = flags(&pod_called(&pods(api, "example", 3), "cpu-1"));
        let [first, last] =
            ["min-worker-port", "max-worker-port"].map(|flag| new[flag].parse::<u16>().unwrap());
        assert!(
            (first..=last).all(|port| !OF_WORKERS.contains(&port) || ports.contains(&port)),
            "{new:?}"
        );

        neighbour.delete(Kind::SERVICE, "wide");
        neighbour.delete(Kind::SERVICE, "in-the-range");
        await_reclaimed(api, &[]);
        await_reason(api, "example", "InPlace");
        await_coverage(api, "example", "PeerChains");
        assert_eq!(api.get(Kind::SERVICE, "example-mesh"), mesh_service);
    });
}

#[test]
fn check_warns_of_such_a_service_only_if_a_pod_could_be_given_its_ports() {
    let verdict = |cluster: &Value| {
        let checked = Raymesh::check(&[
            cluster.clone(),
            peer_authentication("STRICT"),
            grpc_service("wide", EPHEMERAL),
        ]);
        (checked.status, codes(&checked.findings()).join(" "))
    };
    let mut cluster = at_level("mtls", 100);
    assert_eq!(verdict(&cluster), (0, String::new()));

    cluster["spec"]["workerGroupSpecs"][0]["template"]["spec"]["runtimeClassName"] =
        "sandboxed".into();
    assert_eq!(verdict(&cluster), (0, "RM057".to_owned()));
}
