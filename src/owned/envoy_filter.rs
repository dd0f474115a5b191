//! A cluster's EnvoyFilter. It selects only the cluster's own Pods.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::object::OwnedObject;
use super::service::admitted_nodes;
use super::slot::OwnedKind;
use crate::api::Level;
use crate::istio::sidecar::{RAY_WORKER_KEY, RETRY_CONNECT_KEY};
use crate::plan::MeshPlan;

const TCP_PROXY: &str = "envoy.filters.network.tcp_proxy";
const TCP_PROXY_TYPE: &str = "type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy";

pub fn envoy_filter(MeshPlan { plan, peers, .. }: &MeshPlan) -> OwnedObject {
    let mut patches = Vec::new();
    if plan.level() == Level::L7 {
        patches.push(unlimited_streams());
    }
    if peers.has_connect_retries {
        patches.push(connect_retries());
    }
    patches.extend(peers.released_ports.iter().copied().flat_map(leave_to_the_chains));
    if let Some(port) = peers.upstream_port {
        // This is Envoy's cluster for one port of the mesh Service. It connects over mTLS to whatever
        // address and port were asked for, and accepts only the identities of this cluster's Pods.
        let upstream = format!("outbound|{port}||{}", plan.names.service_fqdn(&plan.names.service));
        patches.extend(peers.chains.iter().map(|addresses| peer_chain(addresses, &upstream)));
    }
    let spec = json!({
        "workloadSelector": {"labels": admitted_nodes(&plan.cluster)},
        // It comes before the user's own, which may then change it. Without a priority,
        // `istioctl analyze` warns of REMOVE.
        "priority": -1,
        "configPatches": patches,
    });
    OwnedObject::with_spec(&plan.cluster, OwnedKind::EnvoyFilter, &plan.names.service, spec)
}

/// One Pod's filter chain. It holds nothing of any other Pod, because Envoy ends the connections of a
/// chain that changes.
fn peer_chain(addresses: &[IpAddr], upstream: &str) -> Value {
    let range = |address: &IpAddr| {
        let bits = if address.is_ipv4() { 32 } else { 128 };
        json!({"address_prefix": address, "prefix_len": bits})
    };
    json!({
        "applyTo": "FILTER_CHAIN",
        "match": {"context": "SIDECAR_OUTBOUND", "listener": {"name": "virtualOutbound"}},
        "patch": {
            "operation": "ADD",
            "value": {
                "filter_chain_match": {"prefix_ranges": Vec::from_iter(addresses.iter().map(range))},
                "filters": [{
                    "name": TCP_PROXY,
                    "typed_config": {
                        "@type": TCP_PROXY_TYPE,
                        "stat_prefix": "ray-peers",
                        "cluster": upstream,
                        "idle_timeout": "0s",
                    },
                }],
            },
        },
    })
}

/// Makes a declared port like any other between nodes, so that a server which binds it is not taken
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

/// Makes a sidecar retry a connection to a port of its own Pod that no Service declares, until a server
/// listens there. It matches only sidecars that were marked at admission, so it changes no running one.
fn connect_retries() -> Value {
    json!({
        "applyTo": "NETWORK_FILTER",
        "match": {
            "context": "SIDECAR_INBOUND",
            "proxy": {"metadata": {RETRY_CONNECT_KEY: "true"}},
            "listener": {"filterChain": {"name": "virtualInbound", "filter": {"name": TCP_PROXY}}},
        },
        "patch": {
            "operation": "MERGE",
            "value": {
                "name": TCP_PROXY,
                "typed_config": {
                    "@type": TCP_PROXY_TYPE,
                    // Envoy's jitter halves the mean interval, so this lasts two minutes, as LightGBM's own retries do.
                    "max_connect_attempts": 250,
                    "backoff_options": {"base_interval": "0.25s", "max_interval": "1s"},
                },
            },
        },
    })
}

/// Lifts Envoy's limit of 1,024 streams a connection. Ray holds a call open for each pending task of an
/// actor, so at the limit the call that would release the others never arrives.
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
