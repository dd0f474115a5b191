//! The patterns in Istio's policies, matched against values that may be only partly known.

use std::net::IpAddr;

use ipnet::IpNet;

use super::call::Text;
use crate::model::k8s::ServiceAccount;

/// Three-valued logic. The variants are ordered so that `min` is "and" and `max` is "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Truth {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Truth {
    fn from(is_true: bool) -> Self {
        if is_true { Self::Yes } else { Self::No }
    }
}

/// Matches an exact, prefix or suffix pattern. Most of Istio's policy fields allow a `*` only at
/// one end.
pub fn matches(pattern: &str, text: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(suffix), _) => text.ends_with(suffix),
        (_, Some(prefix)) => text.starts_with(prefix),
        _ => pattern == text,
    }
}

pub fn text(pattern: &str, text: Text) -> Truth {
    let known = match text {
        Text::Absent => return Truth::No,
        // A path template, such as `/api/{*}`, is not evaluated.
        _ if pattern.contains('{') => return Truth::Maybe,
        Text::Is(text) => return matches(pattern, text).into(),
        Text::StartsWith(known) => known,
    };
    if pattern
        .strip_suffix('*')
        .is_some_and(|prefix| known.starts_with(prefix))
    {
        Truth::Yes
    } else if pattern.starts_with('*') || pattern.starts_with(known) {
        Truth::Maybe
    } else {
        Truth::No
    }
}

/// What follows the trust domain in a SPIFFE identity.
fn identity_path(account: &ServiceAccount) -> String {
    format!("/ns/{}/sa/{}", account.namespace, account.name)
}

/// The principal pattern that matches a ServiceAccount in any trust domain, and therefore under
/// any mesh configuration.
pub fn principal_pattern(account: &ServiceAccount) -> String {
    format!("*{}", identity_path(account))
}

/// The identity in the certificate of a Pod that runs as `account`. Istio's default applies if the trust
/// domain is not known.
pub fn spiffe_id(account: &ServiceAccount, trust_domain: Option<&str>) -> String {
    let domain = trust_domain.unwrap_or("cluster.local");
    format!("spiffe://{domain}{}", identity_path(account))
}

pub(super) fn principal(
    pattern: &str,
    caller: &ServiceAccount,
    trust_domain: Option<&str>,
) -> Truth {
    // In a full, five-part principal, Istio treats this domain as an alias of the mesh's trust
    // domain.
    const OWN_DOMAIN: &str = "cluster.local";

    let path = identity_path(caller);
    let matches_in = |domain: &str| matches(pattern, &[domain, &path].concat());
    let written = pattern.split('/').next().unwrap_or_default();
    match trust_domain {
        _ if written == OWN_DOMAIN && pattern.split('/').count() == 5 => {
            matches_in(OWN_DOMAIN).into()
        }
        Some(domain) => matches_in(domain).into(),
        None if matches_in("") => Truth::Yes,
        None if matches_in(written.trim_matches('*')) => Truth::Maybe,
        None => Truth::No,
    }
}

/// Matches a namespace pattern. Istio searches the identity for `/ns/PATTERN/`, and allows a
/// `*` anywhere in the pattern.
pub fn namespace(pattern: &str, caller: &ServiceAccount) -> bool {
    let path = identity_path(caller);
    let wanted = format!("/ns/{pattern}/");
    wanted
        .split('*')
        .try_fold(path.as_str(), |rest, part| Some(rest.split_once(part)?.1))
        .is_some()
}

/// Matches `namespace/name`, or a bare name in the policy's namespace.
pub(super) fn service_account(
    pattern: &str,
    caller: &ServiceAccount,
    policy_namespace: &str,
) -> bool {
    let (namespace, name) = pattern
        .split_once('/')
        .unwrap_or((policy_namespace, pattern));
    caller.namespace == namespace && caller.name == name
}

/// Whether the IP ranges contain a call's source address, which may be any of `sources`.
pub fn addresses(ranges: &[String], sources: &[IpAddr]) -> Truth {
    let parse = |range: &String| {
        range
            .parse()
            .ok()
            .or_else(|| range.parse::<IpAddr>().ok().map(IpNet::from))
    };
    let ranges: Vec<IpNet> = ranges.iter().filter_map(parse).collect();
    let inside = sources
        .iter()
        .filter(|&source| ranges.iter().any(|range| range.contains(source)))
        .count();
    match inside {
        _ if sources.is_empty() => Truth::Maybe,
        0 => Truth::No,
        _ if inside == sources.len() => Truth::Yes,
        _ => Truth::Maybe,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::istio::config::pattern::{Truth::Maybe, Truth::No, Truth::Yes};

    #[test]
    fn a_principal_matches_by_the_meshs_trust_domain() {
        let caller = ServiceAccount::new("ml", "ray");
        // The answers where the domain is not known, and where it is `corp.example`.
        for (pattern, expected) in [
            ("*", [Yes, Yes]),
            ("*/ns/ml/sa/ray", [Yes, Yes]),
            ("*/sa/web", [No, No]),
            ("cluster.local/ns/ml/sa/ray", [Yes, Yes]),
            ("cluster.local/ns/ml/sa/*", [Yes, Yes]),
            ("cluster.local/ns/ml/*", [Maybe, No]),
            ("cluster.local/ns/other/sa/*", [No, No]),
            ("corp.example/ns/ml/sa/ray", [Maybe, Yes]),
            ("corp.example/*", [Maybe, Yes]),
            ("other.example/ns/ml/sa/ray", [Maybe, No]),
            ("spiffe://cluster.local/ns/ml/sa/ray", [No, No]),
            ("cluster.local/ns/*/sa/ray", [No, No]),
        ] {
            let answers =
                [None, Some("corp.example")].map(|domain| principal(pattern, &caller, domain));
            assert_eq!(answers, expected, "{pattern}");
        }
    }

    #[test]
    fn a_namespace_may_have_a_wildcard_anywhere() {
        let caller = ServiceAccount::new("team-ml-prod", "ray");
        for (pattern, expected) in [
            ("team-ml-prod", true),
            ("team-*-prod", true),
            ("*", true),
            ("team", false),
            ("*-dev", false),
        ] {
            assert_eq!(namespace(pattern, &caller), expected, "{pattern}");
        }
    }

    #[test]
    fn the_start_of_a_path_settles_some_patterns() {
        for (pattern, expected) in [
            ("*", Yes),
            ("/api/*", Yes),
            ("/api/jobs*", Yes),
            ("/api/jobs/one", Maybe),
            ("*/logs", Maybe),
            ("/api/jobs", No),
            ("/api/serve*", No),
        ] {
            assert_eq!(
                text(pattern, Text::StartsWith("/api/jobs/")),
                expected,
                "{pattern}"
            );
        }
    }
}
