//! Connect retries, for software that connects to a peer before that peer listens.
//!
//! Such software retries a `connect()` that fails. Behind a sidecar `connect()` always succeeds, so
//! the peer's sidecar has to retry instead.

use crate::mesh::mode::Plan;

/// Whether a new Pod gets connect retries, which are part of the EnvoyFilter. A RayService does
/// without, since they would delay its requests to a crashed replica.
pub fn retries_connects(plan: &Plan) -> bool {
    let by_default = plan.cluster.ray_service().is_none();
    plan.transport().has_envoy_filter() && plan.overrides.retry_connect.unwrap_or(by_default)
}
