//! The patches that keep other Services' listeners from taking the calls between nodes.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{chains, matcher};
use crate::mesh::mode::Plan;
use crate::mesh::peers::addresses::Peers;
use crate::mesh::ports::Collisions;
use crate::model::istio::outbound::WILDCARDS;
use crate::model::istio::sidecar::{RAY_WORKER_KEY, RECLAIM_KEY};

/// The name that is given to Istio's HTTP filter chains, since a matcher picks a chain by name.
const HTTP_CHAIN: &str = "outbound-http";

/// Removes the listeners and the inbound chains that would treat a call between nodes as HTTP. An adopted
/// sidecar keeps its listeners, since they may have connections.
pub(super) fn removals(plan: &Plan, collisions: &Collisions) -> Vec<Value> {
    let remove_listeners = |listener: &Value| {
        let sidecars = if plan.adoption.carries_pods() {
            on_marked_sidecars(listener)
        } else {
            on_all_sidecars(listener)
        };
        json!({"applyTo": "LISTENER", "match": sidecars, "patch": {"operation": "REMOVE"}})
    };
    let mut patches = Vec::new();
    for port in collisions.metrics.iter() {
        patches.push(remove_listeners(&json!({"portNumber": port})));
        // The head keeps its inbound chain, and with it any policy for that port.
        patches.push(remove_inbound_chain(port, &json!({RAY_WORKER_KEY: "true"})));
    }
    for port in collisions.removed.iter() {
        patches.extend(
            WILDCARDS
                .map(|wildcard| remove_listeners(&json!({"name": format!("{wildcard}_{port}")}))),
        );
    }
    for port in collisions.free_on_workers.iter() {
        patches.push(remove_inbound_chain(
            port,
            &json!({RAY_WORKER_KEY: "true", RECLAIM_KEY: "true"}),
        ));
    }
    patches
}

/// Gives each port's wildcard listener a peer chain. Calls to other addresses keep their chains.
pub fn reclaims(plan: &Plan, peers: &Peers, collisions: &Collisions, upstream: &str) -> Vec<Value> {
    let mut patches = Vec::new();
    let addition = if plan.transport().has_matcher() {
        patches.push(name_http_chains());
        matcher::for_wildcard_listener(&peers.ranges(plan.pod_networks()), upstream, HTTP_CHAIN)
    } else {
        json!({"filter_chains": Vec::from_iter(peers.nodes.iter().map(|addresses| chains::chain(addresses, upstream)))})
    };
    let [ipv4, ipv6] = WILDCARDS;
    let mut addresses = plan.nodes().flat_map(|pod| &pod.addresses).peekable();
    let is_ipv6_only = addresses.peek().is_some() && addresses.all(IpAddr::is_ipv6);
    let wildcard = if is_ipv6_only { ipv6 } else { ipv4 };
    let listener = |port| json!({"name": format!("{wildcard}_{port}")});
    for port in collisions.reclaimed.iter() {
        patches.push(merge(&on_marked_sidecars(&listener(port)), &addition));
    }

    // An adopted sidecar cannot have a matcher here, because naming its HTTP chain would drain that. No
    // patch can match on the lack of a mark, so the other sidecars get these chains too, and never use them.
    let named = |addresses: &Vec<IpAddr>| chains::named_chain(addresses, upstream);
    if !collisions.adopted.reclaimed.is_empty() {
        let addition = json!({"filter_chains": Vec::from_iter(peers.nodes.iter().map(named))});
        for port in collisions.adopted.reclaimed.iter() {
            patches.push(merge(&on_all_sidecars(&listener(port)), &addition));
        }
    }
    patches
}

fn merge(listeners: &Value, addition: &Value) -> Value {
    json!({"applyTo": "LISTENER", "match": listeners, "patch": {"operation": "MERGE", "value": addition}})
}

/// Names the HTTP chain of every outbound listener. Envoy drains a chain whose name changes, so
/// this is done from a sidecar's start, whichever ports are reclaimed later.
fn name_http_chains() -> Value {
    json!({
        "applyTo": "FILTER_CHAIN",
        "match": on_marked_sidecars(&json!({"filterChain": {"transportProtocol": "raw_buffer"}})),
        "patch": {"operation": "MERGE", "value": {"name": HTTP_CHAIN}},
    })
}

fn on_marked_sidecars(listener: &Value) -> Value {
    json!({"context": "SIDECAR_OUTBOUND", "proxy": {"metadata": {RECLAIM_KEY: "true"}}, "listener": listener})
}

fn on_all_sidecars(listener: &Value) -> Value {
    json!({"context": "SIDECAR_OUTBOUND", "listener": listener})
}

/// Leaves a declared port to the catch-all chains, which choose HTTP or TCP by what the caller's
/// sidecar says.
fn remove_inbound_chain(port: u16, metadata: &Value) -> Value {
    json!({
        "applyTo": "FILTER_CHAIN",
        "match": {
            "context": "SIDECAR_INBOUND",
            "proxy": {"metadata": metadata},
            "listener": {"filterChain": {"destinationPort": port}},
        },
        "patch": {"operation": "REMOVE"},
    })
}
