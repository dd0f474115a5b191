//! How long the head waits before it first checks a new node. Ray kills a node that it cannot reach
//! within 17 s, and the mesh can need longer to make one reachable.

use super::cluster_plan::Plan;
use crate::api::Level;

/// Ray's own delay before a node's first health check, and then some.
const MARGIN_SECONDS: u32 = 10;

/// Enough for the Lease to run out, the next leader's pause between edits, and istiod's longest debounce,
/// which take 15, 5 and 10 s, twice over.
const MATCHER_SECONDS: u32 = 60;

impl Plan {
    /// `None` where Ray's own delay will do.
    pub fn first_health_check_seconds(&self) -> Option<u32> {
        let cache_seconds = u32::from(self.settings.dns_cache_seconds);
        match self.level() {
            // A DNS cache may hold a miss from just before the node's name appeared.
            Level::L7 => (cache_seconds > 0).then_some(cache_seconds + MARGIN_SECONDS),
            // The node manager's port is unreachable until the head's matcher has the node's address.
            Level::Mtls => self.transport.is_matcher_only().then_some(MATCHER_SECONDS),
            Level::Off | Level::Plain => None,
        }
    }
}
