//! The changes to a Pod whose sidecar has Istio's stock resources.
//!
//! They are made to the injected container. Istio's annotations for them would discard the mesh's
//! other defaults, the memory limit among them. A stock sidecar's memory request is below its
//! limit, so its Pod is Burstable whatever CPU it gets.

use super::size;
use crate::api::SidecarCpu;
use crate::mesh::lifecycle::sidecar::Proxy;
use crate::mesh::mode::Plan;
use crate::mesh::names::Variable;
use crate::model::istio::resources::{self, STOCK_CPU};
use crate::model::istio::sidecar;
use crate::model::k8s::{Container, ContainerCpu, CpuBounds, JsonPatch, Pod};

/// Ray's variable for the number of connections to each peer's object manager.
const CONNECTIONS: &str = "RAY_object_manager_client_connection_num";

/// What raymesh would give a stock sidecar.
#[derive(Debug)]
pub struct Tuning<'a> {
    plan: &'a Plan,
    /// The list of containers that the proxy is in, and its index there.
    place: (&'static str, usize),
    proxy: &'a Container,
    /// The best first. Each one after it does without a part that a namespace may refuse.
    choices: [ContainerCpu; 3],
    has_own_concurrency: bool,
}

impl<'a> Tuning<'a> {
    /// `None` if the Pod's sidecar is to be left alone, or has not been injected yet.
    pub fn of(plan: &'a Plan, pod: &'a Pod, ray_cpus: u32) -> Option<Self> {
        let (list, index, proxy) = Proxy::of(pod).location()?;
        // Resources on the Pod itself bound its containers', and decide its QoS class.
        if plan.overrides.sidecar_cpu == SidecarCpu::Off
            || !resources::is_stock(pod, proxy)
            || !pod.spec.resources.is_empty()
        {
            return None;
        }
        let has_own_concurrency = resources::has_own_concurrency(pod, proxy);
        let request = size::asked_request(plan, ray_cpus).unwrap_or(STOCK_CPU.request);
        let limit = if has_own_concurrency {
            STOCK_CPU.limit
        } else {
            size::proportional_limit(ray_cpus)
        };
        Some(Self {
            plan,
            place: (list, index),
            proxy,
            choices: [
                size::cpu(request, limit),
                size::cpu(request, STOCK_CPU.limit),
                size::cpu(STOCK_CPU.request, limit),
            ],
            has_own_concurrency,
        })
    }

    /// Whether the outcome depends on the namespace's [`CpuBounds`].
    pub fn would_resize(&self) -> bool {
        self.choices.iter().any(|&cpu| cpu != STOCK_CPU)
    }

    /// `ray` is Ray's container, with its index.
    pub fn apply(&self, ops: &mut JsonPatch, ray: (usize, &Container), bounds: &CpuBounds) {
        let mut choices = self.choices.into_iter();
        let cpu = choices
            .find(|&cpu| bounds.allow(STOCK_CPU, cpu))
            .unwrap_or(STOCK_CPU);
        let (list, index) = (self.place.0, &self.place.1.to_string());
        for (field, stock, new) in [
            ("requests", STOCK_CPU.request, cpu.request),
            ("limits", STOCK_CPU.limit, cpu.limit),
        ] {
            if new != stock {
                ops.add(&["spec", list, index, "resources", field, "cpu"], new);
            }
        }
        if self.plan.transport().has_envoy_filter()
            && self.proxy.env_var(sidecar::SMALL_BUFFERS).is_none()
        {
            let mark = Variable {
                name: sidecar::SMALL_BUFFERS,
                value: "true",
            };
            ops.add_env(list, self.place.1, mark);
        }
        if !self.has_own_concurrency {
            self.set_connections(ops, ray, cpu.limit.whole_cpus());
        }
    }

    fn set_connections(
        &self,
        ops: &mut JsonPatch,
        (index, ray): (usize, &Container),
        threads: u32,
    ) {
        // A variable would override one from `envFrom`, whose contents raymesh cannot read.
        if ray.env_var(CONNECTIONS).is_some() || !ray.env_from.is_empty() {
            return;
        }
        if let Some(count) = size::connections(self.plan, threads) {
            let variable = Variable {
                name: CONNECTIONS,
                value: &count.to_string(),
            };
            ops.add_env("containers", index, variable);
        }
    }
}
