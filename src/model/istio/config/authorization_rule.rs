//! One rule of an AuthorizationPolicy, and the ports on which it matches a call.

use std::collections::BTreeMap;

use get_size2::GetSize;
use serde::Deserialize;

use super::call::{Call, Text};
use super::matched::Matched;
use super::pattern;
use super::pattern::Truth;
use crate::model::k8s::decode::nullable;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(from = "WrittenRule")]
pub(super) struct Rule {
    /// The rule matches if one clause of each list does. An empty list matches every call.
    from: Vec<Clause>,
    to: Vec<Clause>,
    when: Clause,
}

/// Conditions that all have to hold.
type Clause = Vec<Condition>;

#[derive(Clone, Debug, PartialEq, GetSize)]
struct Condition {
    attribute: Attribute,
    values: Vec<String>,
    is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
enum Attribute {
    Principal,
    Namespace,
    ServiceAccount,
    TrustDomain,
    SourceAddress,
    Port,
    Method,
    Path,
    Jwt,
    /// A host or a header, whose value is not known.
    OtherOfRequest,
    /// An attribute of the connection, or of a later Istio, whose value is not known.
    Other,
}

impl Rule {
    pub fn has_http_condition(&self) -> bool {
        let clauses = self.from.iter().chain(&self.to).chain([&self.when]);
        clauses
            .flatten()
            .any(|condition| condition.attribute.is_http())
    }

    /// Whether every operation names its ports.
    pub fn names_ports(&self) -> bool {
        let names_them = |clause: &Clause| {
            clause
                .iter()
                .any(|condition| condition.attribute == Attribute::Port && !condition.is_negated)
        };
        names_them(&self.when) || (!self.to.is_empty() && self.to.iter().all(names_them))
    }

    /// The ports on which the rule matches a call. On TCP, HTTP conditions are ignored, as
    /// Istio does for a DENY rule.
    pub fn matches(&self, call: Call, policy_namespace: &str) -> Matched {
        let holds = |clause: &Clause| {
            let applying = clause
                .iter()
                .filter(|condition| call.request.is_some() || !condition.attribute.is_http());
            Matched::all_of(applying.map(|condition| condition.holds(call, policy_namespace)))
        };
        let lists = [&self.from, &self.to]
            .into_iter()
            .filter(|clauses| !clauses.is_empty());
        let of_lists = lists.map(|clauses| Matched::any_of(clauses.iter().map(holds)));
        Matched::all_of(of_lists.chain([holds(&self.when)]))
    }
}

impl Condition {
    fn holds(&self, call: Call, policy_namespace: &str) -> Matched {
        let matched = match self.attribute {
            Attribute::Port => Matched::on(
                self.values
                    .iter()
                    .filter_map(|port| port.parse::<u16>().ok())
                    .collect(),
            ),
            Attribute::SourceAddress => pattern::addresses(&self.values, call.sources).into(),
            attribute => {
                let answers = self
                    .values
                    .iter()
                    .map(|value| attribute.matches(value, call, policy_namespace));
                answers.max().unwrap_or(Truth::No).into()
            }
        };
        if self.is_negated {
            matched.negated()
        } else {
            matched
        }
    }
}

impl Attribute {
    /// The attribute that a field of a source or an operation tests. `name` is in lower case,
    /// without any `not` prefix.
    fn of_field(name: &str) -> Self {
        match name {
            "principals" => Self::Principal,
            "namespaces" => Self::Namespace,
            "serviceaccounts" => Self::ServiceAccount,
            "trustdomains" => Self::TrustDomain,
            "ipblocks" | "remoteipblocks" => Self::SourceAddress,
            "ports" => Self::Port,
            "methods" => Self::Method,
            "paths" => Self::Path,
            "requestprincipals" => Self::Jwt,
            "hosts" => Self::OtherOfRequest,
            _ => Self::Other,
        }
    }

    /// The attribute that the `key` of a `when` entry tests.
    fn of_key(key: &str) -> Self {
        match key {
            "source.principal" => Self::Principal,
            "source.namespace" => Self::Namespace,
            "source.serviceAccount" => Self::ServiceAccount,
            "source.trustDomain" => Self::TrustDomain,
            "source.ip" | "remote.ip" => Self::SourceAddress,
            "destination.port" => Self::Port,
            _ if key.starts_with("request.auth.") => Self::Jwt,
            _ if key.starts_with("request.") => Self::OtherOfRequest,
            _ => Self::Other,
        }
    }

    fn is_http(self) -> bool {
        matches!(
            self,
            Self::Method | Self::Path | Self::Jwt | Self::OtherOfRequest
        )
    }

    fn matches(self, value: &str, call: Call, policy_namespace: &str) -> Truth {
        let Call {
            caller,
            trust_domain,
            request,
            ..
        } = call;
        match (self, caller, request) {
            (Self::Principal, Some(caller), _) => pattern::principal(value, caller, trust_domain),
            (Self::Namespace, Some(caller), _) => pattern::namespace(value, caller).into(),
            (Self::ServiceAccount, Some(caller), _) => {
                pattern::service_account(value, caller, policy_namespace).into()
            }
            (Self::TrustDomain, Some(_), _) => {
                pattern::text(value, trust_domain.map_or(Text::UNKNOWN, Text::Is))
            }
            (
                Self::Principal | Self::Namespace | Self::ServiceAccount | Self::TrustDomain,
                None,
                _,
            ) => Truth::No,
            (Self::Jwt, ..) => pattern::text(value, Text::Absent),
            (Self::Method, _, Some(request)) => pattern::text(value, request.method),
            (Self::Path, _, Some(request)) => pattern::text(value, request.path),
            _ => pattern::text(value, Text::UNKNOWN),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenRule {
    #[serde(deserialize_with = "nullable")]
    from: Vec<WrittenClause>,
    #[serde(deserialize_with = "nullable")]
    to: Vec<WrittenClause>,
    #[serde(deserialize_with = "nullable")]
    when: Vec<WrittenCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenClause {
    #[serde(alias = "source", alias = "operation", deserialize_with = "nullable")]
    fields: BTreeMap<String, Option<Vec<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenCondition {
    key: String,
    values: Option<Vec<String>>,
    not_values: Option<Vec<String>>,
}

impl From<WrittenRule> for Rule {
    fn from(WrittenRule { from, to, when }: WrittenRule) -> Self {
        fn condition(
            attribute: Attribute,
            values: Option<Vec<String>>,
            is_negated: bool,
        ) -> Option<Condition> {
            Some(Condition {
                attribute,
                values: values.filter(|values| !values.is_empty())?,
                is_negated,
            })
        }

        let of_field = |(name, values): (String, _)| {
            let name = name.to_ascii_lowercase();
            let positive = name.strip_prefix("not");
            condition(
                Attribute::of_field(positive.unwrap_or(&name)),
                values,
                positive.is_some(),
            )
        };
        let clauses = |written: Vec<WrittenClause>| {
            written
                .into_iter()
                .map(|clause| clause.fields.into_iter().filter_map(of_field).collect())
                .collect()
        };
        let of_entry = |WrittenCondition {
                            key,
                            values,
                            not_values,
                        }| {
            let attribute = Attribute::of_key(&key);
            [
                condition(attribute, values, false),
                condition(attribute, not_values, true),
            ]
        };
        Self {
            from: clauses(from),
            to: clauses(to),
            when: when.into_iter().flat_map(of_entry).flatten().collect(),
        }
    }
}
