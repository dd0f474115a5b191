//! How much CPU a sidecar gets, and how many connections Ray opens through it.

use crate::api::{Level, SidecarCpu};
use crate::mesh::mode::Plan;
use crate::model::istio::resources::STOCK_CPU;
use crate::model::k8s::{ContainerCpu, Millicores};

/// A sidecar's share is an eighth of Ray's CPUs, up to eight. Those carry about 40 Gbit/s.
const RAY_CPUS_FOR_EACH: u64 = 8;
const LARGEST_SHARE: Millicores = Millicores::of_cpus(8);

/// The connections that Ray opens to each peer's object manager, unless it is told otherwise.
const RAYS_OWN_CONNECTIONS: usize = 2;

/// The most connections that a node is told to open to all its peers together. If these and as
/// many from the peers all stalled, Envoy would still fit a stock sidecar's memory limit.
const MOST_CONNECTIONS: usize = 256;

fn share(ray_cpus: u32) -> Millicores {
    Millicores(Millicores::of_cpus(ray_cpus).0 / RAY_CPUS_FOR_EACH).min(LARGEST_SHARE)
}

/// The request that the user asks for, if any.
pub(super) fn asked_request(plan: &Plan, ray_cpus: u32) -> Option<Millicores> {
    match plan.overrides.sidecar_cpu {
        SidecarCpu::Unset | SidecarCpu::Off => None,
        SidecarCpu::Auto => Some(share(ray_cpus).max(STOCK_CPU.request)),
        SidecarCpu::Request(request) => Some(request),
    }
}

/// The sidecar's limit in proportion to Ray's CPUs.
pub(super) fn proportional_limit(ray_cpus: u32) -> Millicores {
    share(ray_cpus).max(STOCK_CPU.limit)
}

/// The limit is a whole number of threads, and no less than the request.
pub(super) fn cpu(request: Millicores, limit: Millicores) -> ContainerCpu {
    let limit = Millicores::of_cpus(limit.max(request).whole_cpus());
    ContainerCpu { request, limit }
}

/// The connections to each peer, if those are to be more than Ray's own. The kernel gives each one
/// to a thread at random, so it takes twice as many as there are threads to keep most of them busy.
pub(super) fn connections(plan: &Plan, threads: u32) -> Option<usize> {
    // Here the sidecars end the object manager's HTTP/2, and each connection holds a window of many megabytes.
    if plan.level() == Level::L7 {
        return None;
    }
    let peers = plan.cluster.max_pods().saturating_sub(1).max(1);
    let count = usize::try_from(threads).ok()?.saturating_mul(2);
    let count = count.min(MOST_CONNECTIONS / peers);
    (count > RAYS_OWN_CONNECTIONS).then_some(count)
}
