//! Waypoints, the L7 proxies of ambient mode.

use compact_str::CompactString;

use crate::model::k8s::{Map, Service};

pub const USE_WAYPOINT: &str = "istio.io/use-waypoint";
const WAYPOINT_NAMESPACE: &str = "istio.io/use-waypoint-namespace";
const WAYPOINT_FOR: &str = "istio.io/waypoint-for";

/// The namespace and the name of the waypoint that the labels of a Pod or a Namespace ask for.
pub fn asked_for<'a>(labels: &'a Map, own_namespace: &'a str) -> Option<(&'a str, &'a str)> {
    let name = labels
        .get(USE_WAYPOINT)
        .map(CompactString::as_str)
        .filter(|&name| name != "none")?;
    match labels.get(WAYPOINT_NAMESPACE) {
        Some(namespace) => Some((namespace, name)),
        None => Some((own_namespace, name)),
    }
}

/// Whether a Service may be a waypoint's. istiod puts this label on the Service of every Gateway.
pub fn may_be_one(service: &Service) -> bool {
    service
        .metadata
        .labels
        .contains_key("gateway.networking.k8s.io/gateway-name")
}

/// Whether a waypoint handles calls to Pod IPs. istiod copies a Gateway's labels to its Service.
pub fn takes_calls_to_pods(waypoint: &Service) -> bool {
    matches!(
        waypoint.metadata.label(WAYPOINT_FOR),
        Some("all" | "workload")
    )
}
