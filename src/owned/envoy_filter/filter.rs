//! The filter as a whole, and the patches that every form has.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::{chains, matcher, tcp_proxy};
use crate::api::Level;
use crate::istio::sidecar::{RAY_WORKER_KEY, RETRY_CONNECT_KEY};
use crate::owned::object::OwnedObject;
use crate::owned::service::admitted_nodes;
use crate::owned::slot::OwnedKind;
use crate::plan::{MeshPlan, PeerForm};

pub fn envoy_filter(MeshPlan { plan, peers, listing, .. }: &MeshPlan, form: PeerForm) -> OwnedObject {
    let mut patches = Vec::new();
    if plan.level() == Level::L7 {
        patches.push(unlimited_streams());
    }
    if peers.has_connect_retries {
        patches.push(connect_retries());
    }
    patches.extend(peers.released_ports.iter().copied().flat_map(leave_to_the_chains));
    patches.extend(listing.unrouted.iter().flat_map(remove_wildcard_listener));
    if let Some(port) = peers.upstream_port {
        // This is Envoy's cluster for one port of the mesh Service. It connects over mTLS to whatever
        // address and port were asked for, and accepts only the identities of this cluster's Pods.
        let upstream = format!("outbound|{port}||{}", plan.names.service_fqdn(&plan.names.service));
        patches.extend(peers.dashboard.map(|dashboard| route_by_address(dashboard, &upstream)));
        if form.has_matcher() {
            patches.extend(matcher::patches(&peers.ranges(&plan.settings.pod_networks), &upstream));
        } else {
            patches.extend(peers.nodes.iter().map(|addresses| chains::patch(addresses, &upstream)));
        }
    }
    let spec = json!({
        "workloadSelector": {"labels": admitted_nodes(&plan.cluster)},
        // Apply this filter before the user's own, so that those can modify its result. Without a priority,
        // `istioctl analyze` also warns about the REMOVE operations.
        "priority": -1,
        "configPatches": patches,
    });
    OwnedObject::with_spec(&plan.cluster, OwnedKind::EnvoyFilter, &plan.names.service, spec)
}

/// Removes a port's wildcard listener, and keeps its listeners for specific addresses. Istio names the
/// listener after the wildcard address of the Pod's first IP family, so both names are removed.
fn remove_wildcard_listener(port: u16) -> [Value; 2] {
    ["0.0.0.0", "::"].map(|wildcard| {
        json!({
            "applyTo": "LISTENER",
            "match": {"context": "SIDECAR_OUTBOUND", "listener": {"name": format!("{wildcard}_{port}")}},
            "patch": {"operation": "REMOVE"},
        })
    })
}

/// Adds a route for this address to the port's wildcard listener, which would otherwise pass its requests
/// through in plaintext.
fn route_by_address(server: SocketAddr, upstream: &str) -> Value {
    let host = match server.ip() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    };
    json!({
        "applyTo": "VIRTUAL_HOST",
        "match": {"context": "SIDECAR_OUTBOUND", "routeConfiguration": {"name": server.port().to_string()}},
        "patch": {
            "operation": "ADD",
            "value": {
                "name": "ray-head",
                "domains": [host],
                "routes": [{"match": {"prefix": "/"}, "route": {"cluster": upstream, "timeout": "0s"}}],
            },
        },
    })
}

/// Removes a declared port's outbound listeners and the workers' inbound chain, so that the peer chain
/// carries it as TCP and a server that binds it is not treated as HTTP. The head keeps its inbound chain, and
/// with it any policy for that port.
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
            "listener": {"filterChain": {"name": "virtualInbound", "filter": {"name": tcp_proxy::NAME}}},
        },
        "patch": {
            "operation": "MERGE",
            "value": tcp_proxy::with(json!({
                // Envoy's jitter halves the mean interval, so this lasts two minutes, as LightGBM's own retries do.
                "max_connect_attempts": 250,
                "backoff_options": {"base_interval": "0.25s", "max_interval": "1s"},
            })),
        },
    })
}

/// Lifts Envoy's limit of 1,024 concurrent streams per connection. Ray holds a call open for each pending
/// task of an actor, so at the limit the call that would release the others never arrives.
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
