//! The form with one filter chain for each peer.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::tcp_proxy::{self, cidr_range};
use crate::istio::outbound;

/// One Pod's filter chain. It holds nothing of any other Pod, because Envoy ends the connections of a
/// chain that changes. For the same reason it must stay as the first release wrote it.
pub fn patch(addresses: &[IpAddr], upstream: &str) -> Value {
    let ranges = Vec::from_iter(addresses.iter().map(|&address| cidr_range(address.into())));
    json!({
        "applyTo": "FILTER_CHAIN",
        "match": {"context": "SIDECAR_OUTBOUND", "listener": {"name": outbound::LISTENER}},
        "patch": {
            "operation": "ADD",
            "value": {"filter_chain_match": {"prefix_ranges": ranges}, "filters": [tcp_proxy::to_peers(upstream)]},
        },
    })
}
