//! The patch for KubeRay's Jobs: a RayJob's submitter, and the Redis clean-up.
//!
//! A classic sidecar never exits, which would keep such a Job running and block its cluster for
//! five minutes.

use super::sidecar;
use crate::api::labels;
use crate::mesh::mode::Plan;
use crate::model::istio::{self, DataPlane};
use crate::model::k8s::{Job, JsonPatch};

pub fn prepare_job(plan: &Plan, job: &Job) -> JsonPatch {
    let mut ops = JsonPatch::default();
    let template = &job.template();
    let meta = &template.metadata;
    if plan.snapshot.template_data_plane(template) != DataPlane::Sidecar
        || template.spec.containers.is_empty()
    {
        return ops;
    }
    let native = sidecar::native_annotation(template, plan.has_native_sidecars());
    if !job.has_template_metadata() {
        ops.add(&["spec", "template", "metadata"], serde_json::Map::new());
    }
    // The label makes the webhook match the Job's Pods, in case Istio injects a classic sidecar
    // after all.
    ops.update_map(
        &["spec", "template", "metadata", "labels"],
        &meta.labels,
        &[(labels::HELPER, Some("true"))],
    );
    ops.update_map(
        &["spec", "template", "metadata", "annotations"],
        &meta.annotations,
        &[(istio::sidecar::NATIVE, native)],
    );
    ops
}
