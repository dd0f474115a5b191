//! Envoy's TCP proxy, which carries every call between peers.

use ipnet::IpNet;
use serde_json::{Value, json};

pub const NAME: &str = "envoy.filters.network.tcp_proxy";

/// The name of the peers' chain, and the prefix of its statistics.
pub(super) const PEERS: &str = "ray-peers";

/// A TCP proxy filter with these fields in its `typed_config`.
pub fn with(mut config: Value) -> Value {
    let type_url = "type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy";
    json_patch::merge(&mut config, &json!({"@type": type_url}));
    json!({"name": NAME, "typed_config": config})
}

/// The filter that connects to a peer through the Envoy cluster `upstream`.
pub(super) fn to_peers(upstream: &str) -> Value {
    with(json!({"stat_prefix": PEERS, "cluster": upstream, "idle_timeout": "0s"}))
}

pub(super) fn cidr_range(range: IpNet) -> Value {
    json!({"address_prefix": range.addr(), "prefix_len": range.prefix_len()})
}
