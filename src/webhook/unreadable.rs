//! Handles a Ray Pod that cannot be decoded. It cannot be patched, so it is refused if it needed a patch.

use std::sync::Arc;

use super::state::Webhook;
use super::wire::{DecodeError, Request, Verdict};
use crate::api::labels;
use crate::cache::{Key, Unavailable};
use crate::mesh::cluster::checks;
use crate::model::k8s::Pod;
use crate::model::kuberay::{NodeOf, RayCluster};

/// The refusal, or `None` if raymesh would not have patched the Pod.
pub async fn refuse_pod(
    webhook: &Webhook,
    request: &Request<'_>,
    error: &DecodeError,
) -> Result<Option<Verdict>, Unavailable> {
    let metadata = request.metadata();
    let has_metadata = metadata.is_some();
    let pod = Pod {
        metadata: metadata.unwrap_or_default(),
        ..Pod::default()
    };
    let namespace = request.namespace_or(&pod.metadata.namespace);
    let known = match NodeOf::pod(&pod) {
        _ if labels::is_skipped(&pod.metadata.labels) => return Ok(None),
        Some(place) => {
            let key = Key::new(namespace, place.cluster);
            webhook
                .reader
                .cluster(&key, |cluster| cluster.meta.uid == place.cluster_uid)
                .await?
        }
        None if has_metadata => return Ok(None),
        // The metadata is unreadable too. The webhook's selectors matched the Pod as KubeRay's, so its
        // Namespace decides.
        None => None,
    };
    let cluster = known.unwrap_or_else(|| Arc::new(RayCluster::stock(namespace, "")));
    let plan = webhook.plan_of(cluster).await?;
    if !plan.manages(plan.snapshot.template_data_plane(&pod)) {
        return Ok(None);
    }
    let field = error.path.strip_prefix('.').unwrap_or("spec");
    Ok(Some(Verdict::refusing(checks::unreadable(
        "Pod",
        &pod.metadata,
        field,
    ))))
}
