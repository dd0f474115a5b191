//! The NetworkPolicies that KubeRay creates for a cluster, and the mesh traffic that they block.

use serde::Deserialize;

use crate::model::k8s::NetworkPolicyRule;
use crate::model::k8s::decode::{nullable, short_list};
use crate::model::ray::NodeKind;

pub const DNS: u16 = 53;
pub const ISTIOD: u16 = 15012;

/// ztunnel's inbound port. In ambient mode every call arrives on it, whichever port was called.
pub const HBONE: u16 = 15008;

/// A cluster's `networkPolicy`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkPolicyConfig {
    mode: String,
    #[serde(deserialize_with = "nullable")]
    head: Rules,
    #[serde(deserialize_with = "nullable")]
    worker: Rules,
    #[serde(deserialize_with = "short_list")]
    worker_groups: Vec<Rules>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rules {
    group_name: String,
    #[serde(rename = "ingressRules", deserialize_with = "short_list")]
    ingress: Vec<NetworkPolicyRule>,
    #[serde(rename = "egressRules", deserialize_with = "short_list")]
    egress: Vec<NetworkPolicyRule>,
}

/// The traffic that the mesh needs and that one group's NetworkPolicy denies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Denied {
    /// Whether the policy limits each direction. It always allows the cluster's own Pods.
    pub limits_egress: bool,
    pub limits_ingress: bool,
    pub dns: bool,
    pub istiod: bool,
    /// Whether only the cluster's own Pods may reach [`HBONE`].
    pub hbone: bool,
    /// Whether the user has added an ingress rule, for any port.
    pub has_own_ingress: bool,
}

impl NetworkPolicyConfig {
    pub(super) fn denied_to(&self, kind: NodeKind, group: &str) -> Denied {
        let rules = match kind {
            NodeKind::Head => &self.head,
            NodeKind::Worker => self
                .worker_groups
                .iter()
                .find(|rules| rules.group_name == group)
                .unwrap_or(&self.worker),
        };
        let denies = |rules: &[NetworkPolicyRule], protocol, port| {
            !rules.iter().any(|rule| rule.ports(protocol).contains(port))
        };
        let (limits_egress, limits_ingress) =
            (self.mode != "DenyAllIngress", self.mode != "DenyAllEgress");
        Denied {
            limits_egress,
            limits_ingress,
            dns: limits_egress && denies(&rules.egress, "UDP", DNS),
            istiod: limits_egress && denies(&rules.egress, "TCP", ISTIOD),
            hbone: limits_ingress && denies(&rules.ingress, "TCP", HBONE),
            has_own_ingress: !rules.ingress.is_empty(),
        }
    }
}
