//! AuthorizationPolicies, and the calls that they surely refuse.
//!
//! Istio refuses a call that a DENY rule matches. If any ALLOW policy selects the server, it also
//! refuses one that no ALLOW rule matches. On a TCP port a DENY rule loses its HTTP conditions, and
//! so matches more, while an ALLOW rule that has one is dropped.

use std::sync::Arc;

use get_size2::GetSize;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::authorization_rule::Rule;
use super::call::{Call, Peer};
use super::matched::Matched;
use super::resource::{ResourceMeta, Selector};
use crate::model::k8s::decode::nullable;
use crate::model::k8s::{Map, PortSet, Unread};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
pub struct Authorization {
    pub metadata: ResourceMeta,
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Selector,
    #[get_size(ignore)]
    target_ref: Option<IgnoredAny>,
    #[get_size(ignore)]
    target_refs: Vec<IgnoredAny>,
    action: Action,
    #[serde(deserialize_with = "nullable")]
    rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, GetSize)]
#[serde(rename_all = "UPPERCASE")]
enum Action {
    #[default]
    Allow,
    Deny,
    /// AUDIT or CUSTOM. AUDIT refuses nothing, and CUSTOM leaves the decision to an external
    /// server.
    #[serde(other)]
    Other,
}

/// Some ports on which a call is surely refused.
#[derive(Debug)]
pub struct Refusal<'a> {
    pub policy: &'a ResourceMeta,
    pub cause: RefusalCause,
    pub ports: PortSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalCause {
    /// The DENY rule at this index matches.
    Denied(usize),
    /// The DENY rule at this index names no port, and matches once its HTTP conditions are left
    /// out.
    Widened(usize),
    NotAllowed,
    /// An ALLOW rule would match, but Istio drops it on a TCP port because it has an HTTP
    /// condition.
    AllowedOnHttpOnly,
}

impl Authorization {
    /// Keeps which Pods it applies to, and drops its rules.
    pub fn cut(&mut self, why: Unread) {
        self.metadata.cut(why);
        self.spec.selector.cut();
        self.spec.rules = Vec::new();
    }

    /// Whether the server's proxy may refuse a call because of rules that raymesh has not read.
    pub(super) fn is_unread_on(&self, server: Peer, root_namespace: &str) -> bool {
        self.metadata.unread.is_some()
            && self.spec.action != Action::Other
            && self.is_enforced_on(server, root_namespace)
    }

    pub fn selects(&self, labels: &Map) -> bool {
        self.spec.selector.selects(labels)
    }

    /// Whether the server's own proxy enforces this policy. A policy with a target reference
    /// applies to a gateway or a waypoint instead.
    fn is_enforced_on(&self, server: Peer, root_namespace: &str) -> bool {
        [server.namespace, root_namespace].contains(&self.metadata.namespace.as_str())
            && self.spec.target_ref.is_none()
            && self.spec.target_refs.is_empty()
            && !self.metadata.is_dry_run()
            && self.selects(server.labels)
    }

    fn denials(&self, call: Call) -> impl Iterator<Item = Refusal<'_>> {
        self.spec
            .rules
            .iter()
            .enumerate()
            .map(move |(index, rule)| {
                let is_widened =
                    call.request.is_none() && rule.has_http_condition() && !rule.names_ports();
                Refusal {
                    policy: &self.metadata,
                    cause: if is_widened {
                        RefusalCause::Widened(index)
                    } else {
                        RefusalCause::Denied(index)
                    },
                    ports: rule.matches(call, &self.metadata.namespace).surely,
                }
            })
    }

    /// The ports on which one of the rules that pass `test` may match.
    fn may_match(&self, call: Call, test: impl Fn(&Rule) -> bool) -> PortSet {
        if self.metadata.unread.is_some() {
            return PortSet::all();
        }
        let rules = self.spec.rules.iter().filter(|rule| test(rule));
        Matched::any_of(rules.map(|rule| rule.matches(call, &self.metadata.namespace))).possibly
    }
}

/// The first reason, if any, why a call to some of the `server`'s `ports` is refused.
pub(super) fn refusal<'a>(
    policies: &'a [Arc<Authorization>],
    root_namespace: &str,
    server: Peer,
    call: Call,
    ports: &PortSet,
) -> Option<Refusal<'a>> {
    let enforced = |action| {
        let policies = policies.iter().map(AsRef::as_ref);
        policies.filter(move |policy| {
            policy.spec.action == action && policy.is_enforced_on(server, root_namespace)
        })
    };
    let mut denials = enforced(Action::Deny).flat_map(|policy| policy.denials(call));
    if let Some(denial) = denials.find(|denial| denial.ports.intersects(ports)) {
        return Some(Refusal {
            ports: denial.ports.intersection(ports),
            ..denial
        });
    }

    let first = enforced(Action::Allow).next()?;
    let is_dropped = |rule: &Rule| call.request.is_none() && rule.has_http_condition();
    let allowed =
        enforced(Action::Allow).map(|policy| policy.may_match(call, |rule| !is_dropped(rule)));
    let ports = ports.without(&allowed.sum());
    if ports.is_empty() {
        return None;
    }

    let on_http_only = enforced(Action::Allow)
        .find(|policy| policy.may_match(call, is_dropped).intersects(&ports));
    let (policy, cause) = match on_http_only {
        Some(policy) => (policy, RefusalCause::AllowedOnHttpOnly),
        None => (first, RefusalCause::NotAllowed),
    };
    Some(Refusal {
        policy: &policy.metadata,
        cause,
        ports,
    })
}
