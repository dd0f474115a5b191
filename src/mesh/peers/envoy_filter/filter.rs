//! The filter as a whole, and the patches that every transport has.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::{buffers, chains, collisions, matcher, retries};
use crate::api::{Level, annotations, labels};
use crate::mesh::mode::{Adoption, Plan};
use crate::mesh::objects::{OwnedKind, OwnedObject};
use crate::mesh::peers::addresses::Peers;
use crate::mesh::ports::{Collisions, admitted_nodes, may_bind_uncaptured_port};
use crate::model::istio::UNCAPTURED_PORT;

pub fn envoy_filter(plan: &Plan, peers: &Peers, collisions: &Collisions) -> OwnedObject {
    let mut patches = Vec::new();
    if plan.level() == Level::L7 {
        patches.push(unlimited_streams());
    }
    if peers.has_connect_retries {
        patches.extend(retries::patches());
    }
    patches.extend(collisions::removals(plan, collisions));
    if let Some(port) = peers.upstream_port {
        // This is Envoy's cluster for one port of the mesh Service. It connects over mTLS to
        // whatever address and port were asked for, and accepts only the identities of this
        // cluster's Pods.
        let upstream = format!(
            "outbound|{port}||{}",
            plan.names.service_fqdn(&plan.names.service)
        );
        patches.extend(
            peers
                .dashboard
                .map(|dashboard| route_by_address(dashboard, &upstream)),
        );
        if plan.transport().has_matcher() {
            let ranges = peers.ranges(plan.pod_networks());
            // No sidecar ends mTLS on that port, so a task there has to be called in plaintext.
            let plaintext_port = may_bind_uncaptured_port(plan).then_some(UNCAPTURED_PORT);
            patches.extend(matcher::patches(&ranges, plaintext_port, &upstream));
        } else {
            patches.extend(
                peers
                    .nodes
                    .iter()
                    .map(|addresses| chains::patch(addresses, &upstream)),
            );
        }
        patches.extend(collisions::reclaims(plan, peers, collisions, &upstream));
        patches.extend(buffers::patches(&upstream));
    }
    let mut selector = admitted_nodes(&plan.cluster);
    let selects_adopted = plan.adoption == Adoption::InForce;
    if selects_adopted {
        selector.remove(labels::NODE);
    }
    let spec = json!({
        "workloadSelector": {"labels": selector},
        // Apply this filter before the user's own, so that those can modify its result. Without a
        // priority, `istioctl analyze` also warns about the REMOVE operations.
        "priority": -1,
        "configPatches": patches,
    });
    let name = &plan.names.service;
    let mut filter = OwnedObject::with_spec(&plan.cluster, OwnedKind::EnvoyFilter, name, spec);
    if selects_adopted {
        filter.annotate(annotations::ADOPTED, "true");
    }
    filter
}

/// Adds a route for this address to the port's wildcard listener, which would otherwise pass its
/// requests through in plaintext.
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

/// Lifts Envoy's limit of 1,024 concurrent streams per connection. Ray holds a call open for each
/// pending task of an actor, so at the limit the call that would release the others never arrives.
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
