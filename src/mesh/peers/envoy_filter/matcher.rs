//! One filter chain for all peers, which a matcher selects by
//! destination address.
//!
//! Only the matcher holds addresses, and Envoy swaps a matcher without ending any connection.

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::tcp_proxy::{PEERS, cidr_range};
use super::{access_log, tcp_proxy};
use crate::api::{AccessLog, Choice};
use crate::model::istio::outbound::{
    self, BLACKHOLE_CHAIN, CATCH_ALL_CHAIN, DYNAMIC_DNS_CHAIN, HTTP_PROTOCOLS,
};
use crate::model::istio::sidecar::ACCESS_LOG_KEY;

const BLACKHOLE_CLUSTER: &str = "BlackHoleCluster";

/// A call to `plaintext_port` is left to Istio's catch-all chain, whatever its address.
pub fn patches(ranges: &[IpNet], plaintext_port: Option<u16>, upstream: &str) -> Vec<Value> {
    let mut patches = Vec::from(peers_chain(upstream));
    patches.extend(AccessLog::ALL.iter().copied().filter_map(log_connections));
    let otherwise = tree(by_protocol(DYNAMIC_DNS_CHAIN), chain(CATCH_ALL_CHAIN));
    patches.push(json!({
        "applyTo": "LISTENER",
        "match": on_the_listener(),
        "patch": {"operation": "MERGE", "value": {"filter_chain_matcher": by_port(plaintext_port, by_address(ranges, otherwise))}},
    }));
    patches
}

/// What gives a port's wildcard listener a peer chain. Any other call goes to `http_chain` if it is
/// HTTP, and otherwise to the listener's default chain, as it does without a matcher.
pub(super) fn for_wildcard_listener(ranges: &[IpNet], upstream: &str, http_chain: &str) -> Value {
    json!({
        "filter_chains": [{"name": PEERS, "filters": [tcp_proxy::to_peers(upstream)]}],
        "filter_chain_matcher": by_address(ranges, json!({"matcher_tree": by_protocol(http_chain)})),
    })
}

/// Turns Istio's blackhole filter chain into the peers' chain, and adds a new blackhole chain.
///
/// A patch cannot copy a chain, and an added chain gets neither Istio's telemetry filters nor the
/// patches of other EnvoyFilters. The blackhole chain has both, and carries no real traffic.
fn peers_chain(upstream: &str) -> [Value; 3] {
    // With a matcher, Envoy ignores `filter_chain_match`, but it must still be unique among the
    // chains.
    let renamed = json!({"name": PEERS, "filter_chain_match": {"destination_port": 1}});
    let blackhole = json!({
        "name": BLACKHOLE_CHAIN,
        "filter_chain_match": {"destination_port": outbound::PORT},
        "filters": [tcp_proxy::with(json!({"stat_prefix": BLACKHOLE_CLUSTER, "cluster": BLACKHOLE_CLUSTER}))],
    });
    [
        json!({
            "applyTo": "FILTER_CHAIN",
            "match": on_the_chain(&json!({"name": BLACKHOLE_CHAIN})),
            "patch": {"operation": "MERGE", "value": renamed},
        }),
        json!({
            "applyTo": "NETWORK_FILTER",
            "match": on_the_peers_proxy(),
            "patch": {"operation": "MERGE", "value": tcp_proxy::to_peers(upstream)},
        }),
        json!({
            "applyTo": "FILTER_CHAIN",
            "match": on_the_listener(),
            "patch": {"operation": "ADD", "value": blackhole},
        }),
    ]
}

/// The patch that adds an access log to the peers' chain. It matches only sidecars that were marked
/// for this log format at admission, so changing the setting does not affect running sidecars.
fn log_connections(format: AccessLog) -> Option<Value> {
    let logger = access_log::logger(format)?;
    let mut marked = on_the_peers_proxy();
    json_patch::merge(
        &mut marked,
        &json!({"proxy": {"metadata": {ACCESS_LOG_KEY: format.word()}}}),
    );
    Some(json!({
        "applyTo": "NETWORK_FILTER",
        "match": marked,
        "patch": {"operation": "MERGE", "value": tcp_proxy::with(json!({"access_log": [logger]}))},
    }))
}

fn on_the_listener() -> Value {
    json!({"context": "SIDECAR_OUTBOUND", "listener": {"name": outbound::LISTENER}})
}

fn on_the_chain(chain: &Value) -> Value {
    json!({"context": "SIDECAR_OUTBOUND", "listener": {"name": outbound::LISTENER, "filterChain": chain}})
}

fn on_the_peers_proxy() -> Value {
    on_the_chain(&json!({"name": PEERS, "filter": {"name": tcp_proxy::NAME}}))
}

/// Matches on the destination port. A matcher overrides every chain's `filter_chain_match`, so this
/// and [`by_protocol`] reproduce the conditions of Istio's own chains.
fn by_port(plaintext_port: Option<u16>, otherwise: Value) -> Value {
    let mut map = Map::from_iter([(outbound::PORT.to_string(), chain(BLACKHOLE_CHAIN))]);
    map.extend(plaintext_port.map(|port| (port.to_string(), chain(CATCH_ALL_CHAIN))));
    tree(
        json!({"input": input("DestinationPortInput"), "exact_match_map": {"map": map}}),
        nested(otherwise),
    )
}

fn by_address(ranges: &[IpNet], otherwise: Value) -> Value {
    // Envoy refuses an empty list of ranges.
    if ranges.is_empty() {
        return otherwise;
    }
    let ranges = Vec::from_iter(ranges.iter().copied().map(cidr_range));
    let ip_matcher = json!({
        "name": "ip",
        "typed_config": {
            "@type": "type.googleapis.com/xds.type.matcher.v3.IPMatcher",
            "range_matchers": [{"ranges": ranges, "on_match": chain(PEERS)}],
        },
    });
    tree(
        json!({"input": input("DestinationIPInput"), "custom_match": ip_matcher}),
        nested(otherwise),
    )
}

fn by_protocol(http_chain: &str) -> Value {
    // This input puts each protocol in quotes.
    let map =
        Map::from_iter(HTTP_PROTOCOLS.map(|protocol| (format!("'{protocol}'"), chain(http_chain))));
    json!({"input": input("ApplicationProtocolInput"), "exact_match_map": {"map": map}})
}

fn tree(matcher_tree: Value, on_no_match: Value) -> Value {
    Value::from_iter([("matcher_tree", matcher_tree), ("on_no_match", on_no_match)])
}

fn nested(matcher: Value) -> Value {
    Value::from_iter([("matcher", matcher)])
}

fn input(name: &str) -> Value {
    let type_url =
        format!("type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.{name}");
    json!({"name": name, "typed_config": {"@type": type_url}})
}

fn chain(name: &str) -> Value {
    let value = json!({"@type": "type.googleapis.com/google.protobuf.StringValue", "value": name});
    json!({"action": {"name": name, "typed_config": value}})
}
