//! The labels that raymesh reads from Pods, and puts on Pods and on its own objects.

use crate::model::k8s::Map;

/// Set to `true` by the user, this keeps a Pod away from the webhook.
pub const SKIP: &str = "raymesh.dev/skip";

/// `true` on every admitted node. The mesh Service selects it, because KubeRay's own labels are
/// also on the Redis clean-up Job and on Pods that raymesh never saw.
pub const NODE: &str = "raymesh.dev/node";

/// The level at which a node was admitted.
pub const LEVEL: &str = "raymesh.dev/level";

/// A copy of `spec.hostname`, so that a metadata-only read shows which host names are in use.
pub const HOSTNAME: &str = "raymesh.dev/hostname";

/// `true` on the Pods of KubeRay's Jobs. They are not Ray nodes, but must complete despite a
/// sidecar.
pub const HELPER: &str = "raymesh.dev/helper";

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// The value of [`MANAGED_BY`] on raymesh's objects, and its name as a field manager.
pub const MANAGER: &str = "raymesh";

pub fn is_skipped(labels: &Map) -> bool {
    labels.get(SKIP).is_some_and(|value| value == "true")
}
