//! The host name that a new Pod should get.

use crate::api::{Level, NameStyle};
use crate::mesh::mode::Plan;
use crate::model::k8s::dns_label;
use crate::model::kuberay::{Group, NodeOf, labels};
use crate::model::ray::{Address, NodeKind, RayNode};

/// How one new Pod is to be named. The caller has to find out which names are free.
#[derive(Debug, PartialEq)]
pub enum Naming {
    /// The Pod already has a host name, or has a subdomain that raymesh does not own.
    Keep,
    /// DNS names the Pod after its IP, as it does any Pod without a host name under the mesh
    /// Service.
    DashedIp,
    Unique(Sequence),
    /// KubeRay gave the Pod a replica index. The Pod gets this name if the name is free.
    Indexed(Sequence, String),
    LowestFree(Sequence),
}

/// The names that one group's Pods can have.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequence {
    /// The name of the worker group, or `None` for the head.
    group: Option<String>,
    hosts: u32,
    /// Whether these names could collide with another group's.
    is_ambiguous: bool,
}

impl Sequence {
    fn name(&self, suffix: &str) -> String {
        let stem = self.group.as_deref().unwrap_or("head");
        if self.is_ambiguous {
            dns_label::hashed(stem, suffix)
        } else {
            dns_label::join(stem, suffix)
        }
    }

    fn numbered(&self, replica: u32, host: Option<u32>) -> String {
        match host {
            Some(host) => self.name(&format!("{replica}-{host}")),
            None => self.name(&replica.to_string()),
        }
    }

    /// The stable names, lowest first. KubeRay creates a multi-host replica's Pods one after
    /// another.
    pub fn stable(&self) -> impl Iterator<Item = String> {
        let count = if self.group.is_some() { u32::MAX } else { 1 };
        (0..count).map(|index| match (&self.group, self.hosts) {
            (None, _) => "head".to_owned(),
            (Some(_), 0 | 1) => self.numbered(index, None),
            (Some(_), hosts) => self.numbered(index / hosts, Some(index % hosts)),
        })
    }

    /// Names that are not used twice, derived from `seed`.
    pub fn unique(&self, seed: &str) -> impl Iterator<Item = String> {
        (0..u32::MAX)
            .map(move |attempt| self.name(&dns_label::letters(&format!("{attempt}{seed}"), 5)))
    }
}

impl Naming {
    /// Decides how a new Pod is named. `expands` says whether bash expands variables in its
    /// `ray start`.
    pub fn choose(plan: &Plan, place: NodeOf, node: &RayNode, expands: bool) -> Self {
        let advertises_a_name = plan.level() == Level::L7 && node.address == Address::Unset;
        if plan.names.is_foreign_subdomain(node) {
            // At `l7` only names under the mesh Service get mTLS, so a Pod with another subdomain
            // that joins a cluster running at that level advertises its dashed IP.
            return if advertises_a_name && expands {
                Self::DashedIp
            } else {
                Self::Keep
            };
        }
        if node.hostname.is_some() {
            return Self::Keep;
        }
        let group = plan.cluster.group(place.kind, place.group);
        let sequence = Sequence {
            group: match place.kind {
                NodeKind::Head => None,
                NodeKind::Worker => Some(place.group.to_owned()),
            },
            hosts: group.map_or(1, |group| group.hosts),
            is_ambiguous: place.kind == NodeKind::Worker
                && plan
                    .cluster
                    .workers
                    .iter()
                    .any(|other| spells(other, place.group)),
        };
        match plan.names.style {
            NameStyle::DashedIp if expands || !advertises_a_name => Self::DashedIp,
            NameStyle::DashedIp | NameStyle::Unique => Self::Unique(sequence),
            NameStyle::Stable => {
                let index = |label| node.labels.get(label)?.parse::<u32>().ok();
                // An index label in the template is not KubeRay's, and is the same on every
                // replica.
                let is_kuberays = group
                    .is_none_or(|group| group.node.labels.get(labels::REPLICA_INDEX).is_none());
                match index(labels::REPLICA_INDEX) {
                    Some(replica) if is_kuberays && place.kind == NodeKind::Worker => {
                        let name = sequence.numbered(replica, index(labels::HOST_INDEX));
                        Self::Indexed(sequence, name)
                    }
                    _ => Self::LowestFree(sequence),
                }
            }
        }
    }
}

/// Whether a replica of `group` is called `name`, so that host names can collide. For example,
/// multi-host group `a` and single-host group `a-1` both produce `a-1-0`.
fn spells(group: &Group, name: &str) -> bool {
    let replica = name
        .strip_prefix(&group.name)
        .and_then(|rest| rest.strip_prefix('-'));
    group.hosts > 1 && replica.is_some_and(|replica| replica.parse::<u32>().is_ok())
}
