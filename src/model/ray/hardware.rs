//! The CPUs and the accelerators of a node.

use compact_str::CompactString;
use litemap::LiteMap;
use serde::Deserialize;

use super::flags::{Flag, Flags, variable_name};
use super::launch::Form;
use crate::model::k8s::decode::short_map;
use crate::model::k8s::{Container, Meta, Millicores, Pod, Scalar};

/// Parts of the names of the extended resources that are known not to be accelerators. Vendors of
/// accelerators are too many to list, so any other extended resource is taken for one.
const OTHER_DEVICES: [&str; 13] = [
    "kubernetes.io/",
    "kubevirt.io/",
    "fuse",
    "/kvm",
    "/tun",
    "sgx",
    "rdma",
    "sriov",
    "hostdev",
    "network",
    "/efa",
    "/pod-eni",
    "/privateipv4address",
];

/// The annotations by which the KAI scheduler gives a Pod a share of a GPU.
const GPU_SHARES: [&str; 2] = ["gpu-fraction", "gpu-memory"];

/// Ray's own names for accelerators, in capitals.
const RAY_ACCELERATORS: [&str; 10] = [
    "GPU",
    "TPU",
    "NPU",
    "HPU",
    "MLU",
    "RBLN",
    "MBLT",
    "FURIOSA",
    "NEURON_CORES",
    "ACCELERATOR_TYPE",
];

/// The number of CPUs that Ray will count on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpus {
    Known(u32),
    /// A lower bound. Ray detects the number at startup, and may count all the CPUs of a large
    /// machine.
    AtLeast(u32),
}

impl Cpus {
    /// Works out a node's CPUs. KubeRay sets `--num-cpus` to the limit, or else the request.
    /// Without that flag Ray reads only the limit.
    pub fn of(pod: &Pod, ray: &Container, flags: &Flags, form: Form) -> Self {
        let quantity =
            |quantity: Option<&Scalar>| whole_cpus(&quantity?.to_string()).filter(|&cpus| cpus > 0);
        let (limit, request) = (
            quantity(ray.resources.limits.get("cpu")),
            quantity(ray.resources.requests.get("cpu")),
        );
        let by_downward_api = |value| {
            let source = ray.env_var(variable_name(value)?)?.value_from.as_ref()?;
            match source.resource_field_ref.as_ref()?.resource.as_str() {
                "limits.cpu" => limit,
                "requests.cpu" => request,
                _ => None,
            }
        };
        let pods_limit = || quantity(pod.spec.resources.limits.get("cpu"));
        let known = match flags.get(Flag::NumCpus) {
            Some(value) => whole_cpus(value).or_else(|| by_downward_api(value)),
            None if form == Form::Written => limit.or_else(pods_limit),
            None => limit.or(request).or_else(pods_limit),
        };
        match known {
            Some(count) => Self::Known(count),
            None => Self::AtLeast(limit.or(request).unwrap_or(1)),
        }
    }

    pub fn count(self) -> u32 {
        match self {
            Self::Known(count) | Self::AtLeast(count) => count,
        }
    }

    /// The CPUs that the node can use. A head is often told to count none, whatever its size.
    pub fn or_containers(self, ray: &Container) -> u32 {
        let quantity = ray.limit_or_request("cpu").map(ToString::to_string);
        let containers = quantity.as_deref().and_then(whole_cpus);
        self.count().max(containers.unwrap_or(0))
    }

    /// How many ports a node needs for its drivers, tasks and actors. Idle, blocked and I/O workers
    /// each hold a port too, so the result is well above the number of CPUs.
    pub fn needed_worker_ports(self) -> usize {
        usize::try_from(self.count())
            .unwrap_or(usize::MAX)
            .saturating_mul(4)
            .saturating_add(32)
    }

    /// The size of a worker range that a Service has to list. Actors that take no CPU need ports
    /// too, so even a small node gets 100.
    pub fn listed_worker_ports(self) -> usize {
        self.needed_worker_ports().max(100)
    }

    pub fn are_known(self) -> bool {
        matches!(self, Self::Known(_))
    }
}

/// How far Ray's autoscaler may resize a cluster's Pods in place.
#[derive(Default, Deserialize)]
pub struct Resizing {
    #[serde(deserialize_with = "short_map")]
    groups: LiteMap<CompactString, Limits>,
}

#[derive(Deserialize)]
struct Limits {
    #[serde(rename = "max-cpu")]
    max_cpu: Scalar,
}

impl Resizing {
    const ANNOTATION: &str = "ray.io/ippr";

    /// Reads the cluster's annotation. Ray resizes nothing if that is malformed.
    pub fn of(cluster: &Meta) -> Self {
        let annotation = cluster.annotation(Self::ANNOTATION);
        annotation
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// The most CPUs that a node of this group can get. It keeps the ports that it started with, so
    /// those must do for its largest size.
    pub fn most_cpus(&self, group: &str, at_start: Cpus) -> Cpus {
        let limits = self.groups.get(group);
        match limits.and_then(|limits| whole_cpus(&limits.max_cpu.to_string())) {
            Some(most) if most > at_start.count() => Cpus::Known(most),
            _ => at_start,
        }
    }
}

/// Parses a CPU quantity such as `2`, `1.5` or `500m`, and rounds it up.
pub fn whole_cpus(quantity: &str) -> Option<u32> {
    Millicores::parse(quantity).map(Millicores::whole_cpus)
}

pub fn has_accelerator(pod: &Pod, flags: &Flags) -> bool {
    let asks_for_one = |container: &Container| {
        let mut resources = container
            .resources
            .limits
            .iter()
            .chain(&container.resources.requests);
        !container.resources.claims.is_empty()
            || resources.any(|(name, count)| is_accelerator(name) && !is_zero(&count.to_string()))
    };
    flags
        .get(Flag::NumGpus)
        .is_some_and(|count| !is_zero(count))
        || pod.spec.containers.iter().any(asks_for_one)
        || GPU_SHARES
            .iter()
            .any(|&name| pod.metadata.annotation(name).is_some())
}

fn is_accelerator(resource: &str) -> bool {
    let resource = resource.to_ascii_lowercase();
    resource.contains('/') && !OTHER_DEVICES.iter().any(|part| resource.contains(part))
}

/// Whether a Ray resource, such as `TPU`, is an accelerator and has a count other than zero.
pub fn is_ray_accelerator(resource: &str, count: &str) -> bool {
    let resource = resource.to_ascii_uppercase();
    !is_zero(count) && RAY_ACCELERATORS.iter().any(|name| resource.contains(name))
}

fn is_zero(count: &str) -> bool {
    count.trim().parse() == Ok(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_round_up() {
        assert_eq!(
            ["500m", "1.5", "64", "-1", "many"].map(whole_cpus),
            [Some(1), Some(2), Some(64), Some(0), None]
        );
    }
}
