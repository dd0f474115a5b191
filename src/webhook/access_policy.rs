//! Delays a head's admission until its cluster's AuthorizationPolicy exists, so that the head never listens
//! without access control.
//!
//! Workers need no such wait, since Ray does not start on them before it answers on the head.

use std::time::Duration;

use super::state::Webhook;
use crate::api::Access;
use crate::mesh::cluster::ClusterPlan;
use crate::mesh::mode::Plan;

/// How long a head waits for the policy, which the controller writes some milliseconds after it sees the
/// cluster. After this timeout the head is refused, and KubeRay retries.
const PATIENCE: Duration = Duration::from_secs(1);

/// Returns whether the head of this plan's cluster may start.
pub async fn await_policy(webhook: &Webhook, plan: &Plan) -> bool {
    let reader = &webhook.reader;
    if plan.access() == Access::Mesh || reader.index().has_access_policy(&plan.cluster) {
        return true;
    }
    // Wait only for a policy that the controller will write. It has not seen this Pod, so plan from the stored
    // Pods, as it does.
    let mut stored = plan.snapshot.clone();
    stored.set_pods(plan.snapshot.pods.clone());
    if ClusterPlan::new(stored, &reader.settings)
        .enforced_isolation()
        .is_none()
    {
        return true;
    }
    reader.await_access_policy(&plan.cluster, PATIENCE).await
}
