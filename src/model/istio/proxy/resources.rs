//! The resources of Istio's sidecar, and the number of threads that Envoy takes from them.

use super::sidecar::PROXY_CONFIG;
use crate::model::k8s::{Container, ContainerCpu, Millicores, Pod, Quantities};

/// What Istio's chart gives every sidecar.
pub const STOCK_CPU: ContainerCpu = ContainerCpu {
    request: Millicores(100),
    limit: Millicores::of_cpus(2),
};

/// The annotation that the injector leaves on a Pod.
const INJECTED: &str = "sidecar.istio.io/status";

/// The Pod annotations that size a sidecar. The last records that the Pod came with a container of
/// the sidecar's name.
const SIZED_BY_THE_POD: [&str; 5] = [
    "sidecar.istio.io/proxyCPU",
    "sidecar.istio.io/proxyCPULimit",
    "sidecar.istio.io/proxyMemory",
    "sidecar.istio.io/proxyMemoryLimit",
    "proxy.istio.io/overrides",
];

/// Whether the injector has added this proxy, and neither the Pod nor the mesh has sized it.
pub fn is_stock(pod: &Pod, proxy: &Container) -> bool {
    let has = |annotation| pod.metadata.annotation(annotation).is_some();
    let memory = |list: &Quantities| list.get("memory").map(ToString::to_string);
    let resources = &proxy.resources;
    has(INJECTED)
        && !SIZED_BY_THE_POD.into_iter().any(has)
        && resources.cpu() == Some(STOCK_CPU)
        && memory(&resources.requests).as_deref() == Some("128Mi")
        && matches!(memory(&resources.limits).as_deref(), Some("1Gi" | "1024Mi"))
}

/// Whether the Pod or the mesh sets the number of Envoy's threads. Otherwise there is one for each
/// CPU of the proxy's limit.
pub fn has_own_concurrency(pod: &Pod, proxy: &Container) -> bool {
    // The injector merges the mesh's settings and any ProxyConfig resource into this variable.
    let merged = proxy.env_literal("PROXY_CONFIG").unwrap_or_default();
    let own = pod.metadata.annotation(PROXY_CONFIG).unwrap_or_default();
    let mut settings = proxy.words().chain([merged, own]);
    settings.any(|text| text.contains("concurrency"))
}
