//! KubeRay's labels and annotations.

pub const DOMAIN: &str = "ray.io/";
pub const CLUSTER: &str = "ray.io/cluster";
pub const NODE_TYPE: &str = "ray.io/node-type";
pub const GROUP: &str = "ray.io/group";
pub const IDENTIFIER: &str = "ray.io/identifier";
pub const MULTI_HOST_SERVICE: &str = "ray.io/headless-worker-svc";

/// On every worker where the operator's `RayMultiHostIndexing` gate is on.
pub const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
/// Beside [`REPLICA_INDEX`], in multi-host groups.
pub const HOST_INDEX: &str = "ray.io/replica-host-index";

/// The annotation that makes KubeRay keep the user's command.
pub(super) const OVERWRITE_COMMAND: &str = "ray.io/overwrite-container-cmd";

/// The value of [`GROUP`] on the head.
pub(super) const HEAD_GROUP: &str = "headgroup";

/// The labels by which KubeRay lists its own Services. It stops reconciling if it finds an extra
/// match.
pub const SERVICES_ARE_LISTED_BY: [&str; 5] = [
    NODE_TYPE,
    IDENTIFIER,
    MULTI_HOST_SERVICE,
    "ray.io/originated-from-cr-name",
    "ray.io/originated-from-crd",
];
