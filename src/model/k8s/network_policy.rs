//! NetworkPolicies, and the most that their rules may allow.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::label_selector::{Label, LabelSelector, NAMESPACE_NAME};
use super::meta::Meta;
use super::values::decode::{nullable, short_list};
use super::values::{PortSet, Scalar};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicy {
    pub metadata: Meta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "nullable")]
    pod_selector: LabelSelector,
    #[serde(deserialize_with = "short_list")]
    policy_types: Vec<Direction>,
    #[serde(deserialize_with = "short_list")]
    ingress: Vec<NetworkPolicyRule>,
    #[serde(deserialize_with = "short_list")]
    egress: Vec<NetworkPolicyRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Direction {
    Ingress,
    Egress,
}

/// An ingress or egress rule.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicyRule {
    #[serde(deserialize_with = "short_list")]
    ports: Vec<RulePort>,
    #[serde(rename = "from", alias = "to", deserialize_with = "short_list")]
    peers: Vec<RulePeer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RulePort {
    protocol: Option<String>,
    port: Option<Scalar>,
    end_port: Option<u16>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RulePeer {
    pod_selector: Option<LabelSelector>,
    namespace_selector: Option<LabelSelector>,
    ip_block: Option<IgnoredAny>,
}

/// What is known of the Pod at the other end of a connection.
#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    /// `None` for a namespace of unknown name that is not the policy's.
    pub namespace: Option<&'a str>,
    pub label: &'a dyn Fn(&str) -> Label<'a>,
}

impl NetworkPolicy {
    /// Its `apiVersion` and `kind`.
    pub const TYPE: (&str, &str) = ("networking.k8s.io/v1", "NetworkPolicy");

    /// Whether it limits this direction for a Pod of its namespace, or `None` if that depends on an
    /// unknown label.
    pub fn limits<'a>(
        &self,
        direction: Direction,
        label: impl Fn(&str) -> Label<'a>,
    ) -> Option<bool> {
        let spec = &self.spec;
        let has_direction = if spec.policy_types.is_empty() {
            direction == Direction::Ingress || !spec.egress.is_empty()
        } else {
            spec.policy_types.contains(&direction)
        };
        if !has_direction {
            return Some(false);
        }
        spec.pod_selector.verdict(label)
    }

    /// The ports that its rules may allow to or from a peer.
    pub fn ports(&self, direction: Direction, protocol: &str, peer: Endpoint) -> PortSet {
        let rules = match direction {
            Direction::Ingress => &self.spec.ingress,
            Direction::Egress => &self.spec.egress,
        };
        let is_peer = |entry: &RulePeer| entry.may_be(peer, &self.metadata.namespace);
        rules
            .iter()
            .filter(|rule| rule.peers.is_empty() || rule.peers.iter().any(is_peer))
            .map(|rule| rule.ports(protocol))
            .sum()
    }
}

impl NetworkPolicyRule {
    /// The ports that the rule may allow for its peers. A named port could be any number.
    pub fn ports(&self, protocol: &str) -> PortSet {
        if self.ports.is_empty() {
            return PortSet::all();
        }
        let entries = self.ports.iter();
        entries
            .filter(|entry| entry.protocol.as_deref().unwrap_or("TCP") == protocol)
            .filter_map(|entry| match &entry.port {
                Some(Scalar::Number(first)) => {
                    let first = u16::try_from(first.as_u64()?).ok()?;
                    Some(first..=entry.end_port.unwrap_or(first).max(first))
                }
                _ => Some(1..=u16::MAX),
            })
            .collect()
    }
}

impl RulePeer {
    /// Whether this may select a Pod. A block of addresses may hold any, and a Namespace may have any
    /// label besides its name.
    fn may_be(&self, peer: Endpoint, policys_namespace: &str) -> bool {
        let of_namespace = |key: &str| match peer.namespace {
            Some(name) if key == NAMESPACE_NAME => Label::Is(name),
            _ => Label::Unknown,
        };
        let is_in_namespace = match &self.namespace_selector {
            Some(selector) => selector.verdict(of_namespace) != Some(false),
            None => peer.namespace == Some(policys_namespace),
        };
        let may_select = |selector: &LabelSelector| selector.verdict(peer.label) != Some(false);
        self.ip_block.is_some()
            || (is_in_namespace && self.pod_selector.as_ref().is_none_or(may_select))
    }
}
