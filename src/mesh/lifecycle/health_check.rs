//! How long the head waits before it first checks a new node. Ray kills a node that it cannot reach
//! within 17 s, and the mesh can need longer to make one reachable.

use crate::api::Level;
use crate::mesh::mode::Plan;

/// The time added to the DNS cache's TTL: Ray's own delay before a node's first health check, plus
/// a margin.
const MARGIN_SECONDS: u32 = 10;

/// The time allowed for a new node's address to reach the head's matcher. It is twice the sum of
/// the Lease's expiry (15 s), the next leader's pause between edits (5 s) and istiod's longest
/// debounce (10 s).
const MATCHER_SECONDS: u32 = 60;

/// The delay before the head's first health check of a node, or `None` if Ray's default is enough.
pub fn first_health_check_seconds(plan: &Plan) -> Option<u32> {
    let cache_seconds = u32::from(plan.settings.dns_cache_seconds);
    match plan.level() {
        // A DNS cache may hold a miss from just before the node's name appeared.
        Level::L7 if cache_seconds > 0 => Some(cache_seconds + MARGIN_SECONDS),
        // The node manager's port is unreachable until the head's matcher has the node's address.
        Level::Mtls if plan.mode.relies_on_matcher() => Some(MATCHER_SECONDS),
        _ => None,
    }
}
