//! The CPU of KubeRay's wait for the GCS, which is the longest step of a worker's start.

use crate::api::SidecarCpu;
use crate::mesh::mode::Plan;
use crate::model::k8s::{Container, ContainerCpu, JsonPatch, Millicores, Pod, cpu_in};
use crate::model::kuberay::GCS_WAIT;

/// What KubeRay gives the container, which needs over a CPU-second to import Ray.
const THROTTLED: ContainerCpu = ContainerCpu {
    request: Millicores(200),
    limit: Millicores(200),
};

/// Gives the wait the CPU of Ray's own container, which wins back the seconds that a sidecar takes
/// to start. The two never run together, so the Pod needs no more of a node or a quota, and the
/// wait passes whatever LimitRange Ray's container passes.
pub fn unthrottle_gcs_wait(ops: &mut JsonPatch, plan: &Plan, pod: &Pod, ray: &Container) {
    let mut init_containers = pod.spec.init_containers.iter();
    let is_throttled =
        |it: &Container| it.name == GCS_WAIT && it.resources.cpu() == Some(THROTTLED);
    let Some(index) = init_containers.position(is_throttled) else {
        return;
    };
    let limit = ray.resources.limits.get("cpu");
    let has_more = limit.is_none() || cpu_in(&ray.resources.limits) > Some(THROTTLED.limit);
    if plan.overrides.sidecar_cpu == SidecarCpu::Off || !has_more {
        return;
    }
    let index = index.to_string();
    let path = |field| ["spec", "initContainers", &index, "resources", field, "cpu"];
    match limit {
        Some(limit) => ops.add(&path("limits"), limit.to_string()),
        None => ops.remove(&path("limits")),
    }
    if let Some(request) = cpu_in(&ray.resources.requests)
        && request > THROTTLED.request
    {
        ops.add(&path("requests"), request);
    }
}
