//! The patches that bound what Envoy holds for a connection whose reader has stalled.
//!
//! They match only sidecars that were marked at admission, since changing a listener's field closes
//! its connections. The inbound listener keeps Envoy's 1 MiB, because that is also the largest body
//! which a user's HTTP filter can buffer.

use serde_json::{Value, json};

use crate::model::istio::outbound;
use crate::model::istio::sidecar::SMALL_BUFFERS_KEY;

/// A quarter of Envoy's default. Much less than this costs CPU.
const BYTES: u32 = 256 * 1024;

/// `upstream` is the Envoy cluster that leads to the peers.
pub fn patches(upstream: &str) -> [Value; 3] {
    let patch = |apply_to: &str, mut target: Value| {
        json_patch::merge(
            &mut target,
            &json!({"proxy": {"metadata": {SMALL_BUFFERS_KEY: "true"}}}),
        );
        json!({
            "applyTo": apply_to,
            "match": target,
            "patch": {"operation": "MERGE", "value": {"per_connection_buffer_limit_bytes": BYTES}},
        })
    };
    [
        patch(
            "LISTENER",
            json!({"context": "SIDECAR_OUTBOUND", "listener": {"name": outbound::LISTENER}}),
        ),
        patch(
            "CLUSTER",
            json!({"context": "SIDECAR_OUTBOUND", "cluster": {"name": upstream}}),
        ),
        patch("CLUSTER", json!({"context": "SIDECAR_INBOUND"})),
    ]
}
