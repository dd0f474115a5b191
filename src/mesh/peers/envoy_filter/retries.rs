//! The patches that make a sidecar retry a connection to its own Pod, until a server listens there.
//!
//! Istio has one inbound chain for all undeclared ports, and Envoy cannot retry on only some of a
//! chain's ports. Ray learns of a process's death from a refusal, so its ports stay on that chain,
//! and the others are passed on to an internal listener that retries. Every connection still passes
//! Istio's own mTLS and authorization first.
//!
//! Each patch matches only sidecars that were marked at admission, so none changes a running one.

use serde_json::{Value, json};

use super::tcp_proxy;
use crate::model::istio::sidecar::{
    FIXED_PORTS_KEY, RETRY_CONNECT_KEY, RETRY_EVERY_PORT, RETRY_EXCEPT_RAY,
    RETRY_EXCEPT_RAY_TPROXY, TPROXY_MARK, WORKER_PORTS_KEY,
};

/// The name of the internal listener, and of the Envoy cluster that leads to it.
const RETRY: &str = "ray-retry";

/// Istio's Envoy cluster that connects to the Pod's own address.
const PASSTHROUGH: &str = "InboundPassthroughCluster";

/// Any proxy but that of an Istio before 1.26, whose Envoy would use up all its attempts at once.
const PROXY_VERSIONS: &str = r"^(1\.(2[6-9]|[3-9]\d)|[^1])";

/// The address from which the internal listener connects to the Pod.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Loopback,
    /// Only a sidecar in TPROXY mode may use it.
    Caller,
}

pub fn patches() -> Vec<Value> {
    let mut patches = vec![json!({
        "applyTo": "NETWORK_FILTER",
        "match": on_the_passthrough_proxy(&json!({"metadata": {RETRY_CONNECT_KEY: RETRY_EVERY_PORT}})),
        "patch": {"operation": "MERGE", "value": tcp_proxy::with(attempts())},
    })];
    for (mark, source) in [
        (RETRY_EXCEPT_RAY, Source::Loopback),
        (RETRY_EXCEPT_RAY_TPROXY, Source::Caller),
    ] {
        let marked = json!({"metadata": {RETRY_CONNECT_KEY: mark}, "proxyVersion": PROXY_VERSIONS});
        let inbound = json!({"context": "SIDECAR_INBOUND", "proxy": marked});
        patches.extend([
            json!({"applyTo": "CLUSTER", "match": inbound, "patch": {"operation": "ADD", "value": cluster()}}),
            json!({"applyTo": "LISTENER", "match": inbound, "patch": {"operation": "ADD", "value": listener(source)}}),
            json!({
                "applyTo": "NETWORK_FILTER",
                "match": on_the_passthrough_proxy(&marked),
                "patch": {"operation": "INSERT_BEFORE", "value": divert_other_ports(source)},
            }),
        ]);
    }
    patches
}

fn on_the_passthrough_proxy(proxy: &Value) -> Value {
    json!({
        "context": "SIDECAR_INBOUND",
        "proxy": proxy,
        "listener": {"filterChain": {"name": "virtualInbound", "filter": {"name": tcp_proxy::NAME}}},
    })
}

/// Envoy's jitter halves the mean interval, so these last two minutes, as LightGBM's own retries
/// do.
fn attempts() -> Value {
    json!({"max_connect_attempts": 250, "backoff_options": {"base_interval": "0.25s", "max_interval": "1s"}})
}

/// The filter that sends a connection to the internal listener, unless it is for one of Ray's
/// ports. Those are in the sidecar's own metadata, so that the filter is the same for every Pod and
/// never has to change.
fn divert_other_ports(source: Source) -> Value {
    let (fixed, workers) = (
        format!("xds.node.metadata.{FIXED_PORTS_KEY}"),
        format!("xds.node.metadata.{WORKER_PORTS_KEY}"),
    );
    let is_rays = format!(
        "double(destination.port) in {fixed} || destination.port >= int({workers}[0]) && destination.port <= int({workers}[1])"
    );
    // An empty result, which an error gives too, leaves the connection as Istio would carry it.
    let cluster = json!({
        "object_key": "envoy.tcp_proxy.cluster",
        "skip_if_empty": true,
        "format_string": {
            "text_format_source": {"inline_string": format!("%CEL({is_rays} ? '' : '{RETRY}')%")},
            "omit_empty_values": true,
            "formatters": [extension("envoy.formatter.cel", "formatter.cel.v3.Cel", json!({}))],
        },
    });
    let mut state = vec![cluster, pass_on("local_ip", "%DOWNSTREAM_LOCAL_ADDRESS%")];
    if source == Source::Caller {
        state.push(pass_on("remote_ip", "%DOWNSTREAM_REMOTE_ADDRESS%"));
    }
    extension(
        "envoy.filters.network.set_filter_state",
        "filters.network.set_filter_state.v3.Config",
        json!({"on_new_connection": state}),
    )
}

/// The filter state from which the internal listener restores one of the connection's addresses.
fn pass_on(key: &str, address: &str) -> Value {
    json!({
        "object_key": format!("envoy.filters.listener.original_dst.{key}"),
        "shared_with_upstream": "ONCE",
        "format_string": {"text_format_source": {"inline_string": address}},
    })
}

fn cluster() -> Value {
    let endpoint = json!({"address": {"envoy_internal_address": {"server_listener_name": RETRY}}});
    let raw = extension(
        "envoy.transport_sockets.raw_buffer",
        "transport_sockets.raw_buffer.v3.RawBuffer",
        json!({}),
    );
    json!({
        "name": RETRY,
        "type": "STATIC",
        "load_assignment": {"cluster_name": RETRY, "endpoints": [{"lb_endpoints": [{"endpoint": endpoint}]}]},
        // Envoy's own default would allow a Pod only 1,024 connections.
        "circuit_breakers": {"thresholds": [{"max_connections": i32::MAX, "max_pending_requests": i32::MAX}]},
        "transport_socket": extension(
            "envoy.transport_sockets.internal_upstream",
            "transport_sockets.internal_upstream.v3.InternalUpstreamTransport",
            json!({"transport_socket": raw}),
        ),
    })
}

/// It must not inspect the first bytes, for example to spare gRPC: Envoy would then drop the
/// message of a client that closes right after sending it.
fn listener(source: Source) -> Value {
    let mut proxy = json!({"stat_prefix": RETRY, "cluster": PASSTHROUGH, "idle_timeout": "0s"});
    json_patch::merge(&mut proxy, &attempts());
    let mut filters = vec![extension(
        "envoy.filters.listener.original_dst",
        "filters.listener.original_dst.v3.OriginalDst",
        json!({}),
    )];
    if source == Source::Caller {
        filters.push(extension(
            "envoy.filters.listener.original_src",
            "filters.listener.original_src.v3.OriginalSrc",
            json!({"mark": TPROXY_MARK}),
        ));
    }
    json!({
        "name": RETRY,
        "internal_listener": {},
        "listener_filters": filters,
        "filter_chains": [{"filters": [tcp_proxy::with(proxy)]}],
    })
}

fn extension(name: &str, type_name: &str, mut config: Value) -> Value {
    json_patch::merge(
        &mut config,
        &json!({"@type": format!("type.googleapis.com/envoy.extensions.{type_name}")}),
    );
    json!({"name": name, "typed_config": config})
}
