//! What a probe reads from its Pod's Envoy: the configuration that is really in force.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sidecar {
    pub certificate: Option<Certificate>,
    pub peer_chain: Option<PeerChain>,
    /// The addresses that it has lately called in plaintext, with the number of open connections to each.
    #[serde(default)]
    passthrough: BTreeMap<String, u32>,
    /// The authorization rules, by Istio's name for each: `ns[NAMESPACE]-policy[NAME]-rule[INDEX]`.
    rules: BTreeMap<String, Rule>,
    /// The number of calls that policies have denied since the probe started, whoever made them.
    pub denials: i64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Certificate {
    pub identity: String,
    pub serial: String,
    pub expires: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PeerChain {
    /// The Envoy cluster that it connects through.
    pub cluster: String,
    /// That cluster's type. `None` if the sidecar has no such cluster.
    pub discovery: Option<String>,
    pub has_tls: bool,
}

#[derive(Clone, Debug, Deserialize)]
struct Rule {
    action: String,
    patterns: Vec<String>,
}

impl Sidecar {
    /// Each address that it has lately called in plaintext, and how many such connections are open.
    pub fn plaintext_calls(&self) -> impl Iterator<Item = (SocketAddr, u32)> {
        let calls = self.passthrough.iter();
        calls.filter_map(|(address, &open)| Some((address.parse().ok()?, open)))
    }

    /// The AuthorizationPolicies that it enforces, as in `DENY ml/demo-mesh`.
    pub fn policies(&self) -> BTreeSet<String> {
        let describe = |(name, rule): (&String, &Rule)| {
            let (namespace, rest) = name.strip_prefix("ns[")?.split_once("]-policy[")?;
            Some(format!(
                "{} {namespace}/{}",
                rule.action,
                rest.split_once(']')?.0
            ))
        };
        self.rules.iter().filter_map(describe).collect()
    }

    /// The callers that one rule of raymesh's own policy does not deny, as `raymesh.dev/allow` spells them.
    pub fn exempt(&self, namespace: &str, policy: &str, index: usize) -> Option<BTreeSet<String>> {
        let name = format!("ns[{namespace}]-policy[{policy}]-rule[{index}]");
        let rule = self.rules.get(&name).filter(|rule| rule.action == "DENY")?;
        let principal = |pattern: &String| {
            let (_, path) = pattern.split_once("/ns/")?;
            Some(path.trim_end_matches("/.*").replacen("/sa/", "/", 1))
        };
        Some(rule.patterns.iter().filter_map(principal).collect())
    }
}
