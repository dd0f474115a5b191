//! Holds a head back until its cluster's AuthorizationPolicy exists, so that it never listens unguarded.
//!
//! Workers need no such wait, since Ray does not start on them before it answers on the head.

use std::time::Duration;

use super::Webhook;
use crate::api::Access;
use crate::plan::{ClusterState, Facts, MeshPlan, Plan};

/// The controller writes the policy some milliseconds after it sees the cluster. A head that has waited this
/// long is refused, and KubeRay sends it again.
const PATIENCE: Duration = Duration::from_secs(1);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// Returns whether the head of this plan's cluster may start.
pub async fn await_policy(webhook: &Webhook, plan: &Plan) -> bool {
    let reader = &webhook.reader;
    let is_closed = || reader.index().has_access_policy(&plan.cluster);
    if plan.access() == Access::Mesh || !reader.is_live() || is_closed() {
        return true;
    }
    // The controller has not seen what this Pod shows, and only a policy that it will write is worth a wait.
    let stored = reader.index().state(&plan.cluster, &reader.settings);
    let facts = Facts { pod_summary: stored.facts.pod_summary, ..plan.facts.clone() };
    if MeshPlan::new(ClusterState { facts, ..stored }, &reader.settings).enforced_isolation().is_none() {
        return true;
    }
    let closed = async {
        while !is_closed() {
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    };
    tokio::time::timeout(PATIENCE, closed).await.is_ok()
}
