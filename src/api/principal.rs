//! A caller that a user lets in, as `raymesh.dev/allow` and `--operators` name it.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;

use crate::model::k8s::{ServiceAccount, dns_label};

/// A namespace or a ServiceAccount. Parsing validates the names, so that no wildcard reaches an
/// AuthorizationPolicy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Principal {
    /// Every ServiceAccount of a namespace.
    Namespace(CompactString),
    ServiceAccount(ServiceAccount),
}

impl Principal {
    pub fn namespace(&self) -> &str {
        match self {
            Self::Namespace(namespace) => namespace,
            Self::ServiceAccount(account) => &account.namespace,
        }
    }

    pub fn includes(&self, account: &ServiceAccount) -> bool {
        match self {
            Self::Namespace(namespace) => *namespace == account.namespace,
            Self::ServiceAccount(own) => own == account,
        }
    }
}

impl FromStr for Principal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_subdomain = |name: &str| name.split('.').all(dns_label::is_valid);
        match text.trim().split_once('/') {
            None if dns_label::is_valid(text.trim()) => Ok(Self::Namespace(text.trim().into())),
            Some((namespace, name)) if dns_label::is_valid(namespace) && is_subdomain(name) => {
                Ok(Self::ServiceAccount(ServiceAccount::new(namespace, name)))
            }
            _ => Err("expected namespace or namespace/serviceaccount"),
        }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace(namespace) => f.write_str(namespace),
            Self::ServiceAccount(account) => account.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_names_are_read() {
        for text in ["gw", "gw/ingress", "gw/ingress.v2"] {
            assert_eq!(
                format!(" {text} ")
                    .parse::<Principal>()
                    .unwrap()
                    .to_string(),
                text
            );
        }
        for text in [
            "",
            "*",
            "gw/*",
            "gw/",
            "/ingress",
            "Gw",
            "cluster.local/ns/gw/sa/ingress",
        ] {
            assert!(text.parse::<Principal>().is_err(), "{text}");
        }
    }
}
