//! The two kinds of policy that can cut one Pod off from another.

use std::sync::Arc;

use serde::Deserialize;

use super::resource::{Identity, Selector};
use crate::k8s::Map;

/// A Sidecar resource, which limits the Services that a proxy knows of.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SidecarResource {
    metadata: Identity,
    spec: SidecarSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SidecarSpec {
    workload_selector: Selector,
    egress: Vec<Egress>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Egress {
    hosts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Authorization {
    metadata: Identity,
    spec: AuthorizationSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AuthorizationSpec {
    selector: Selector,
    target_ref: Option<serde_json::Value>,
    target_refs: Vec<serde_json::Value>,
    action: Option<String>,
    rules: Vec<AccessRule>,
}

/// Conditions by name, such as `namespaces` or `notPorts`.
type Conditions = std::collections::BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct AccessRule {
    from: Vec<Clause>,
    to: Vec<Clause>,
    when: Vec<serde_json::Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Clause {
    #[serde(alias = "source", alias = "operation")]
    conditions: Conditions,
}

impl SidecarResource {
    pub fn selects(&self, labels: &Map) -> bool {
        self.spec.workload_selector.selects(labels)
    }
}

impl Authorization {
    pub fn selects(&self, labels: &Map) -> bool {
        self.spec.selector.selects(labels)
    }
}

/// A Pod, as policies see it.
#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub namespace: &'a str,
    pub labels: &'a Map,
}

/// A call from some Pod of a namespace.
#[derive(Clone, Copy)]
struct Call<'a> {
    from_namespace: &'a str,
    port: u16,
}

/// The Sidecar resource, if any, that keeps a Pod's proxy from knowing a Service.
pub(super) fn hiding_sidecar<'a>(
    sidecars: &'a [Arc<SidecarResource>],
    root_namespace: &str,
    client: Peer,
    service_namespace: &str,
    fqdn: &str,
) -> Option<&'a Identity> {
    let find = |namespace: &str, by_selector: bool| {
        sidecars.iter().find(|sidecar| {
            let selector = &sidecar.spec.workload_selector;
            sidecar.metadata.namespace == namespace
                && selector.is_empty() != by_selector
                && selector.selects(client.labels)
        })
    };
    let sidecar = find(client.namespace, true)
        .or_else(|| find(client.namespace, false))
        .or_else(|| find(root_namespace, false))?;
    let imports = |host: &String| {
        host.split_once('/').is_some_and(|(namespace, name)| {
            let namespace = if namespace == "." { client.namespace } else { namespace };
            (namespace == "*" || namespace == service_namespace) && matches(name, fqdn)
        })
    };
    let egress = &sidecar.spec.egress;
    (!egress.is_empty() && !egress.iter().flat_map(|egress| &egress.hosts).any(imports))
        .then_some(&sidecar.metadata)
}

/// An AuthorizationPolicy that surely refuses calls to a Pod's port from its own namespace.
pub(super) fn denying_policy<'a>(
    authorizations: &'a [Arc<Authorization>],
    root_namespace: &str,
    server: Peer,
    port: u16,
) -> Option<&'a Identity> {
    let call = Call { from_namespace: server.namespace, port };
    let applying = |action: &'static str| {
        authorizations.iter().filter(move |policy| {
            let spec = &policy.spec;
            [server.namespace, root_namespace].contains(&policy.metadata.namespace.as_str())
                && spec.action.as_deref().unwrap_or("ALLOW") == action
                && (spec.target_ref.is_none()
                    && spec.target_refs.is_empty()
                    && spec.selector.selects(server.labels))
        })
    };
    let has_rule =
        |policy: &Authorization, if_unsure| policy.spec.rules.iter().any(|rule| rule.covers(call, if_unsure));
    let is_allowed = applying("ALLOW").any(|policy| has_rule(policy, true));
    let culprit = applying("DENY")
        .find(|policy| has_rule(policy, false))
        .or(applying("ALLOW").next().filter(|_| !is_allowed))?;
    Some(&culprit.metadata)
}

impl AccessRule {
    /// `if_unsure` is the answer for a condition that a manifest cannot settle.
    fn covers(&self, call: Call, if_unsure: bool) -> bool {
        let holds = |(name, values): (&String, &Vec<String>)| {
            let any_is = |actual: &str| values.iter().any(|pattern| matches(pattern, actual));
            match name.as_str() {
                _ if values.is_empty() => true,
                "namespaces" => any_is(call.from_namespace),
                "notNamespaces" => !any_is(call.from_namespace),
                "ports" => any_is(&call.port.to_string()),
                "notPorts" => !any_is(&call.port.to_string()),
                "principals" => {
                    if_unsure
                        && values.iter().any(|name| {
                            name.contains('*') || name.contains(&format!("/ns/{}/", call.from_namespace))
                        })
                }
                // Nodes carry no JWT.
                "requestPrincipals" => false,
                _ => if_unsure,
            }
        };
        let any_clause = |clauses: &[Clause]| {
            clauses.is_empty() || clauses.iter().any(|clause| clause.conditions.iter().all(holds))
        };
        any_clause(&self.from) && any_clause(&self.to) && (if_unsure || self.when.is_empty())
    }
}

/// Istio's patterns have a `*` at one end, or none.
fn matches(pattern: &str, text: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(suffix), _) => text.ends_with(suffix),
        (_, Some(prefix)) => text.starts_with(prefix),
        _ => pattern == text,
    }
}
