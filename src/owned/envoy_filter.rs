//! A cluster's EnvoyFilter. It selects only the cluster's own Pods.

use std::net::IpAddr;
use std::sync::Arc;

use serde_json::{Value, json};

use super::MeshService;
use crate::api::{self, Level};
use crate::istio::sidecar::RAY_WORKER_KEY;
use crate::plan::{Plan, RayPod};
use crate::ray::{NodeKind, Role, labels};

pub fn spec(plan: &Plan, service: &MeshService, pods: &[Arc<RayPod>]) -> Option<Value> {
    if !plan.has_peer_chains() {
        return None;
    }
    let mut patches = Vec::from_iter((plan.level() == Level::L7).then(unlimited_streams));
    patches.extend(ports_free_on_workers(plan).flat_map(leave_to_the_chains));
    if let Some(upstream) = upstream(plan, service, pods) {
        patches.extend(plan.peers(pods).chains.iter().map(|addresses| peer_chain(addresses, &upstream)));
    }
    Some(json!({
        "workloadSelector": {"labels": {labels::CLUSTER: plan.cluster.meta.name, api::labels::NODE: "true"}},
        // Before the user's own, which may then change ours. Without one, `istioctl analyze` warns of REMOVE.
        "priority": -1,
        "configPatches": patches,
    }))
}

/// Envoy's cluster for any one port of the mesh Service. It dials whatever address and port were
/// asked for, over mTLS, and accepts only the identities of this cluster's Pods.
///
/// A change of name would end every connection, so the running head's port comes before the plan's.
fn upstream(plan: &Plan, service: &MeshService, pods: &[Arc<RayPod>]) -> Option<String> {
    let heads = pods.iter().filter(|pod| pod.kind == NodeKind::Head).map(|head| &head.ray_ports);
    let port = heads
        .chain(plan.ports.groups.iter().map(|group| &group.ray_ports))
        .filter_map(|ray_ports| ray_ports.port(Role::NodeManager).or(ray_ports.port(Role::AgentHttp)))
        .find(|port| service.ports.contains_key(port))?;
    Some(format!("outbound|{port}||{}", plan.names.service_fqdn(&plan.names.service)))
}

/// Envoy ends the connections of a chain that changes, so one holds nothing of any other Pod.
fn peer_chain(addresses: &[IpAddr], upstream: &str) -> Value {
    let range = |address: &IpAddr| json!({"address_prefix": address, "prefix_len": if address.is_ipv4() { 32 } else { 128 }});
    json!({
        "applyTo": "FILTER_CHAIN",
        "match": {"context": "SIDECAR_OUTBOUND", "listener": {"name": "virtualOutbound"}},
        "patch": {
            "operation": "ADD",
            "value": {
                "filter_chain_match": {"prefix_ranges": Vec::from_iter(addresses.iter().map(range))},
                "filters": [{
                    "name": "envoy.filters.network.tcp_proxy",
                    "typed_config": {
                        "@type": "type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy",
                        "stat_prefix": "ray-peers",
                        "cluster": upstream,
                        "idle_timeout": "0s",
                    },
                }],
            },
        },
    })
}

/// Two of the head's metrics ports lie where Linux draws random ones, and no worker holds them.
/// One that a cluster IP leads to keeps its listener, since no chain matches that address.
fn ports_free_on_workers(plan: &Plan) -> impl Iterator<Item = u16> {
    let has_cluster_ip = |port| {
        let services = plan.facts.services.iter().filter(|service| !service.is_headless());
        services.flat_map(|service| service.tcp_ports()).any(|declared| declared.port == port)
    };
    [Role::AutoscalerMetrics, Role::DashboardMetrics].into_iter().filter_map(move |role| {
        let port = role.default_port()?;
        (plan.roles_of(port).eq([role]) && !has_cluster_ip(port)).then_some(port)
    })
}

/// Makes a declared port like any other between nodes, so that a server which draws it is not taken
/// for HTTP. The head keeps its inbound chain, and with it any policy for that port.
fn leave_to_the_chains(port: u16) -> [Value; 2] {
    [
        json!({
            "applyTo": "LISTENER",
            "match": {"context": "SIDECAR_OUTBOUND", "listener": {"portNumber": port}},
            "patch": {"operation": "REMOVE"},
        }),
        json!({
            "applyTo": "FILTER_CHAIN",
            "match": {
                "context": "SIDECAR_INBOUND",
                "proxy": {"metadata": {RAY_WORKER_KEY: "true"}},
                "listener": {"filterChain": {"destinationPort": port}},
            },
            "patch": {"operation": "REMOVE"},
        }),
    ]
}

/// Ray holds a call open for each pending task of an actor. At Envoy's 1,024 streams a connection,
/// the call that would release the others never arrives.
fn unlimited_streams() -> Value {
    const FILTER: &str = "envoy.filters.network.http_connection_manager";
    json!({
        "applyTo": "NETWORK_FILTER",
        "match": {"context": "SIDECAR_OUTBOUND", "listener": {"filterChain": {"filter": {"name": FILTER}}}},
        "patch": {
            "operation": "MERGE",
            "value": {
                "name": FILTER,
                "typed_config": {
                    "@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
                    "http2_protocol_options": {"max_concurrent_streams": i32::MAX},
                },
            },
        },
    })
}
