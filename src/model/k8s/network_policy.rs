//! The ports that the rules of a NetworkPolicy allow.

use serde::Deserialize;

use super::values::Scalar;
use super::values::decode::short_list;

/// An ingress or egress rule. Its peers are not read, because raymesh cannot tell which Pods they
/// select.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicyRule {
    #[serde(deserialize_with = "short_list")]
    ports: Vec<RulePort>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RulePort {
    protocol: Option<String>,
    port: Option<Scalar>,
    end_port: Option<u64>,
}

impl NetworkPolicyRule {
    /// Whether the rule may allow this port. A named port could be any number, so it counts as a
    /// match.
    pub fn may_allow(&self, protocol: &str, port: u16) -> bool {
        let holds_it = |entry: &RulePort| match &entry.port {
            Some(Scalar::Number(first)) => first.as_u64().is_some_and(|first| {
                (first..=entry.end_port.unwrap_or(first)).contains(&port.into())
            }),
            _ => true,
        };
        let of_protocol =
            |entry: &&RulePort| entry.protocol.as_deref().unwrap_or("TCP") == protocol;
        self.ports.is_empty() || self.ports.iter().filter(of_protocol).any(holds_it)
    }
}
