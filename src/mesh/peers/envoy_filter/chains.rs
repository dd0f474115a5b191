//! One filter chain for each peer, where a user's EnvoyFilter or an earlier release rules the
//! matcher out, and on the wildcard listeners of an adopted sidecar.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::tcp_proxy::{self, cidr_range};
use crate::model::istio::outbound;

/// The patch that adds one Pod's filter chain. Envoy drains the connections of a chain that
/// changes, so the chain depends on no other Pod, and must stay exactly as the first release wrote
/// it.
pub fn patch(addresses: &[IpAddr], upstream: &str) -> Value {
    json!({
        "applyTo": "FILTER_CHAIN",
        "match": {"context": "SIDECAR_OUTBOUND", "listener": {"name": outbound::LISTENER}},
        "patch": {
            "operation": "ADD",
            "value": chain(addresses, upstream),
        },
    })
}

pub fn chain(addresses: &[IpAddr], upstream: &str) -> Value {
    let ranges = Vec::from_iter(addresses.iter().map(|&address| cidr_range(address.into())));
    json!({"filter_chain_match": {"prefix_ranges": ranges}, "filters": [tcp_proxy::to_peers(upstream)]})
}

/// The same with a name, which Envoy requires of every chain in a listener that has a matcher.
pub fn named_chain(addresses: &[IpAddr], upstream: &str) -> Value {
    let name = Vec::from_iter(addresses.iter().map(IpAddr::to_string)).join(",");
    let mut named = json!({"name": name});
    json_patch::merge(&mut named, &chain(addresses, upstream));
    named
}
