//! What is wrong with raymesh's or Istio's installation, whatever the cluster.

use super::rules::{ISTIO_BREAKS_GRPC, WEBHOOK_SILENT};
use crate::api::Finding;
use crate::k8s::{Meta, Pod};

/// `why` says how the probe ended.
pub fn webhook_silent(why: &str) -> Finding {
    let configuration = Meta { name: "00-raymesh".to_owned(), ..Meta::default() };
    let message = format!(
        "The webhook did not answer a dry run: {why}. New Ray Pods will be refused, or start without their ports."
    );
    WEBHOOK_SILENT.at(
        "MutatingWebhookConfiguration",
        &configuration,
        "webhooks",
        &message,
        WEBHOOK_SILENT.fix,
    )
}

/// `mesh_config` is the text of Istio's own settings.
pub fn istio_version(istiod: &Pod, mesh_config: &str) -> Option<Finding> {
    let image = &istiod.spec.containers.first()?.image;
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    let has_workaround =
        mesh_config.lines().any(|line| line.contains("sanitize_te") && line.contains("false"));
    let message = "Istio 1.21.0 strips the `te` header that Ray's gRPC needs, so calls through a port declared as grpc fail.";
    (tag.split('-').next() == Some("1.21.0") && !has_workaround).then(|| {
        ISTIO_BREAKS_GRPC.at(
            "Pod",
            &istiod.metadata,
            "spec.containers[0].image",
            message,
            ISTIO_BREAKS_GRPC.fix,
        )
    })
}
