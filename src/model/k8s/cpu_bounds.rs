//! What a namespace's ResourceQuotas and LimitRanges say about a container's CPU.

use serde::Deserialize;

use super::pod::{ContainerCpu, Quantities, cpu_in};
use super::values::decode::{nullable, short_map};

/// A ResourceQuota or a LimitRange.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourcePolicy {
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    /// A ResourceQuota's totals.
    #[serde(deserialize_with = "short_map")]
    hard: Quantities,
    /// A LimitRange's entries.
    #[serde(deserialize_with = "nullable")]
    limits: Vec<Range>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Range {
    #[serde(rename = "type")]
    type_: String,
    #[serde(deserialize_with = "short_map")]
    min: Quantities,
    #[serde(deserialize_with = "short_map")]
    max: Quantities,
    #[serde(deserialize_with = "short_map")]
    max_limit_request_ratio: Quantities,
}

/// The policies of a namespace.
#[derive(Debug)]
pub enum CpuBounds {
    Known(Vec<ResourcePolicy>),
    /// They were not read, so any change might be refused.
    Unknown,
}

impl CpuBounds {
    /// Whether changing a container's CPU is certain to get no Pod refused, now or later.
    pub fn allow(&self, old: ContainerCpu, new: ContainerCpu) -> bool {
        match self {
            Self::Known(policies) => policies.iter().all(|policy| policy.allows(old, new)),
            Self::Unknown => old == new,
        }
    }
}

impl ResourcePolicy {
    /// A quota allows no rise, however much of it is free, since a later Pod may need that.
    fn allows(&self, old: ContainerCpu, new: ContainerCpu) -> bool {
        let counts = |resource: &str| self.spec.hard.contains_key(resource);
        if new.limit > old.limit && counts("limits.cpu") {
            return false;
        }
        if new.request > old.request && (counts("requests.cpu") || counts("cpu")) {
            return false;
        }
        old == new || self.spec.limits.iter().all(|range| range.allows(new))
    }
}

impl Range {
    fn allows(&self, cpu: ContainerCpu) -> bool {
        let bounds = [&self.min, &self.max, &self.max_limit_request_ratio].map(cpu_in);
        // A Pod's total is not known yet, because a later webhook may add to it.
        if self.type_ != "Container" {
            return bounds == [None; 3];
        }
        let [min, max, thousandfold_ratio] = bounds;
        min.is_none_or(|min| cpu.request >= min)
            && max.is_none_or(|max| cpu.limit <= max)
            && thousandfold_ratio.is_none_or(|ratio| {
                cpu.limit.0.saturating_mul(1000) <= cpu.request.0.saturating_mul(ratio.0)
            })
    }
}
