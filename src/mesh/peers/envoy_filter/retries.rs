//! The patches that make a sidecar retry a connection to its own Pod, until a server listens there.
//!
//! Istio has one inbound chain for all undeclared ports, and Envoy cannot retry on only some of a
//! chain's ports. Ray learns of a process's death from a refusal, so on its ports the caller's
//! first bytes end the retries. The first attempt is always made before those are read.
//!
//! A second TCP proxy behind an internal listener must not do the retrying: Envoy drops what it has
//! not yet passed to such a listener when both ends of a connection close.
//!
//! Each patch matches only sidecars that were marked at admission, so none changes a running one.

use serde_json::{Value, json};

use super::tcp_proxy;
use crate::model::istio::sidecar::{
    FIXED_PORTS_KEY, RETRY_CONNECT_KEY, RETRY_EVERY_PORT, RETRY_EXCEPT_RAY, WORKER_PORTS_KEY,
};

/// Istio's Envoy cluster that has no endpoints. An attempt to connect to it is the last.
const BLACK_HOLE: &str = "BlackHoleCluster";

/// Any proxy but that of an Istio before 1.26, whose Envoy would use up all its attempts at once.
const CAN_RETRY: &str = r"^(1\.(2[6-9]|[3-9]\d)|[^1])";

/// Any proxy but that of an Istio before 1.30, whose Envoy cannot act on a caller's first bytes.
const CAN_SPARE_PORTS: &str = r"^(1\.[3-9]\d|[^1])";

/// Envoy stops reading from a caller once it holds this much and has not connected. By default it
/// reads nothing. A short upload thus leaves the caller's sidecar, which would drop it if the server
/// half-closed at once.
const EARLY_BYTES: u32 = 1024 * 1024;

pub fn patches() -> [Value; 4] {
    let every_port = json!({"metadata": {RETRY_CONNECT_KEY: RETRY_EVERY_PORT}});
    let except_ray = |versions: &str| json!({"metadata": {RETRY_CONNECT_KEY: RETRY_EXCEPT_RAY}, "proxyVersion": versions});
    let read_early = tcp_proxy::with(json!({"max_early_data_bytes": EARLY_BYTES}));
    [
        patch(&every_port, "MERGE", &attempts("0.25s")),
        // A refusal on one of Ray's ports is passed on after one interval, so that is short.
        patch(&except_ray(CAN_RETRY), "MERGE", &attempts("0.01s")),
        patch(&except_ray(CAN_SPARE_PORTS), "MERGE", &read_early),
        patch(
            &except_ray(CAN_SPARE_PORTS),
            "INSERT_BEFORE",
            &spare_rays_ports(),
        ),
    ]
}

/// A patch at the TCP proxy of Istio's chain for undeclared ports.
fn patch(proxy: &Value, operation: &str, value: &Value) -> Value {
    json!({
        "applyTo": "NETWORK_FILTER",
        "match": {
            "context": "SIDECAR_INBOUND",
            "proxy": proxy,
            "listener": {"filterChain": {"name": "virtualInbound", "filter": {"name": tcp_proxy::NAME}}},
        },
        "patch": {"operation": operation, "value": value},
    })
}

/// Envoy's jitter halves the mean interval, so these last two minutes, as LightGBM's own retries
/// do.
fn attempts(first_interval: &str) -> Value {
    tcp_proxy::with(json!({
        "max_connect_attempts": 250,
        "backoff_options": {"base_interval": first_interval, "max_interval": "1s"},
    }))
}

/// The filter that sends any further attempt on one of Ray's ports nowhere. Those ports are in the
/// sidecar's own metadata, so that the filter is the same for every Pod and never has to change.
fn spare_rays_ports() -> Value {
    let (fixed, workers) = (
        format!("xds.node.metadata.{FIXED_PORTS_KEY}"),
        format!("xds.node.metadata.{WORKER_PORTS_KEY}"),
    );
    let is_rays = format!(
        "double(destination.port) in {fixed} || destination.port >= int({workers}[0]) && destination.port <= int({workers}[1])"
    );
    // An empty result, which an error gives too, lets the retries go on.
    let cluster = json!({
        "object_key": "envoy.tcp_proxy.cluster",
        "skip_if_empty": true,
        "format_string": {
            "text_format_source": {"inline_string": format!("%CEL({is_rays} ? '{BLACK_HOLE}' : '')%")},
            "omit_empty_values": true,
            "formatters": [{
                "name": "envoy.formatter.cel",
                "typed_config": {"@type": "type.googleapis.com/envoy.extensions.formatter.cel.v3.Cel"},
            }],
        },
    });
    json!({
        "name": "envoy.filters.network.set_filter_state",
        "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config",
            "on_downstream_data": [cluster],
        },
    })
}
