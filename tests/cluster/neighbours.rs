//! Another tenant's Service cannot push a cluster's sidecars past their listener budget.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rig::objects::protocols;
use rig::verdicts::codes;
use rig::{Api, Kind, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_coverage, await_finding, await_pass, await_reason, peer_authentication, pods,
    run_pods, scale,
};

const LISTENER_BUDGET: usize = 10_000;

/// Ports that Linux may give a server that asks for any.
const EPHEMERAL: RangeInclusive<u16> = 40000..=40899;

/// Ports in the range of Ray's workers at `mtls`.
const OF_WORKERS: RangeInclusive<u16> = 16000..=16899;

fn grpc_service(name: &str, ports: RangeInclusive<u16>) -> Value {
    let ports: Vec<Value> = ports.map(|port| json!({"name": format!("grpc-{port}"), "port": port})).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": "neighbour"},
        "spec": {"ports": ports},
    })
}

/// The ports of the mesh Service that are there only because of the neighbour.
fn listed_for_the_neighbour(api: &Api) -> BTreeSet<u16> {
    let ports = protocols(&api.get(Kind::SERVICE, "example-mesh")).into_keys();
    ports.filter(|port| EPHEMERAL.contains(port) || OF_WORKERS.contains(port)).collect()
}

/// Every sidecar has a listener for each TCP port of the mesh Service on each Pod.
#[track_caller]
fn assert_within_budget(api: &Api, pod_count: usize) {
    pods(api, "example", pod_count);
    await_pass(api, "example");
    let ports = protocols(&api.get(Kind::SERVICE, "example-mesh"));
    let tcp = ports.values().filter(|protocol| !["http", "grpc"].contains(&protocol.as_str())).count();
    assert!(tcp > 0 && pod_count * tcp <= LISTENER_BUDGET, "{pod_count} Pods have {tcp} TCP ports each");
}

#[test]
fn a_service_with_900_ports_is_listed_only_within_the_budget() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        api.create(Kind::PEER_AUTHENTICATION, &peer_authentication("STRICT"));
        api.create(Kind::RAY_CLUSTER, &at_level("mtls", 19));
        run_pods(api, "example", 20);
        await_reason(api, "example", "InPlace");
        await_coverage(api, "example", "PeerChains");

        let neighbour = scene.plane.mesh_namespace("neighbour");
        neighbour.create(Kind::SERVICE, &grpc_service("wide", EPHEMERAL));
        until("some of its ports to be listed", || listed_for_the_neighbour(api), |ports| !ports.is_empty());
        assert_within_budget(api, 20);
        await_finding(api, "example", "RM057");
        await_coverage(api, "example", "PortsShadowed");
        await_reason(api, "example", "InPlace");

        scale(api, "example", 44);
        assert_within_budget(api, 45);
        let listed = listed_for_the_neighbour(api);

        neighbour.create(Kind::SERVICE, &grpc_service("in-the-range", OF_WORKERS));
        await_finding(api, "example", "RM058");
        await_reason(api, "example", "PortsShadowed");
        await_coverage(api, "example", "PortsShadowed");
        assert_within_budget(api, 45);

        neighbour.delete(Kind::SERVICE, "wide");
        neighbour.delete(Kind::SERVICE, "in-the-range");
        await_reason(api, "example", "InPlace");
        await_coverage(api, "example", "PeerChains");
        // A listed port stays while Pods live, since dropping it would end its connections.
        assert_within_budget(api, 45);
        assert!(!listed.is_empty() && listed.is_subset(&listed_for_the_neighbour(api)), "{listed:?}");

        api.patch(Kind::RAY_CLUSTER, "example", &json!({"spec": {"suspend": true}}));
        until("the ports to go with the Pods", || listed_for_the_neighbour(api), BTreeSet::is_empty);
    });
}

#[test]
fn check_warns_of_such_a_service() {
    let mut manifests = vec![at_level("mtls", 100), peer_authentication("STRICT")];
    assert_eq!(codes(&Raymesh::check(&manifests).findings()), [""; 0]);

    manifests.push(grpc_service("wide", EPHEMERAL));
    let checked = Raymesh::check(&manifests);
    assert_eq!((checked.status, codes(&checked.findings())), (0, vec!["RM057"]));
}
