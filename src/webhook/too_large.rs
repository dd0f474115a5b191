//! A Ray resource that is over one of raymesh's limits. In the mesh it is refused at once, and not examined.

use std::sync::Arc;

use super::state::{Enforcement, Webhook};
use super::wire::{DecodeError, Operation, Request, Verdict};
use crate::api::Level;
use crate::mesh::cluster::checks;
use crate::mesh::report;
use crate::model::kuberay::{self, RayCluster};

/// The refusal, or `None` if the resource is to be admitted. `was_within_limits` says whether the old object
/// of an update was within the limits.
pub async fn refuse(
    webhook: &Webhook,
    request: &Request<'_>,
    error: &DecodeError,
    was_within_limits: impl FnOnce() -> bool,
) -> Option<Verdict> {
    if webhook.enforcement != Enforcement::Deny {
        return None;
    }
    let limit = error.limit.as_ref()?;
    let mut meta = request.metadata().unwrap_or_default();
    // As with any error, this never refuses an object that KubeRay made or that was already over the limit.
    let is_added = request.operation == Operation::Create || was_within_limits();
    if !is_added || meta.is_terminating() || kuberay::controller_of(&meta).is_some() {
        return None;
    }
    meta.namespace = request.namespace_or(&meta.namespace).to_owned();
    let cluster = Arc::new(RayCluster::stock(&meta.namespace, &meta.name).with_meta(meta));
    let plan = webhook.plan_of(cluster).await.ok()?;
    if plan.level() == Level::Off {
        return None;
    }
    let field = error.path.strip_prefix('.').unwrap_or("spec");
    let finding = checks::too_large(request.subject().label(), &plan.cluster.meta, field, limit);
    report::without_ignored(vec![finding], &plan.snapshot, &plan.cluster.meta)
        .pop()
        .map(Verdict::refusing)
}
