//! Which of Ray's calls to its own nodes an HTTP proxy would get.
//!
//! Ray Client and the state API call the head with Python's HTTP libraries, which obey `http_proxy`.
//! Ray's gRPC ignores a proxy unless it is told otherwise.

use std::net::IpAddr;

use compact_str::CompactString;
use get_size2::GetSize;
use ipnet::IpNet;

use super::switches::is_on;
use crate::model::k8s::{Container, EnvVar};

/// The longest list that is read, in bytes, since the cache keeps its hosts for every group.
const LONGEST_LIST: usize = 4096;

/// A list of the hosts that are called without the proxy.
#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct NoProxy {
    pub variable: &'static str,
    /// The entries that are names, in lower case and without a port or a leading dot.
    suffixes: Vec<CompactString>,
}

impl NoProxy {
    /// The lists that are in force and that may exempt a node by its address. One that depends on a
    /// value from outside the manifest is left out.
    pub fn relying_on_addresses(ray: &Container, is_head: bool) -> Vec<Self> {
        let has_proxy = |names| {
            first_set(ray, names)
                .and_then(|name| ray.env_literal(name))
                .is_some_and(|url| !url.is_empty() && !url.starts_with('$'))
        };
        let mut variables = Vec::new();
        if has_proxy(&["http_proxy", "HTTP_PROXY"]) || has_proxy(&["all_proxy", "ALL_PROXY"]) {
            variables.extend(first_set(ray, &["no_proxy", "NO_PROXY"]));
        }
        if ray
            .env_literal("RAY_grpc_enable_http_proxy")
            .is_some_and(is_on)
            && has_proxy(&["grpc_proxy", "https_proxy", "http_proxy"])
        {
            variables.extend(first_set(ray, &["no_grpc_proxy", "no_proxy"]));
        }
        variables.dedup();
        let lists = variables.into_iter();
        lists
            .filter_map(|variable| Self::read(ray, variable, is_head))
            .collect()
    }

    fn read(ray: &Container, variable: &'static str, is_head: bool) -> Option<Self> {
        let (list, has_own_address) = expanded(ray, variable)?;
        // A worker's own address exempts nothing that matters, since the calls go to the head.
        let mut exempts_nodes = has_own_address && is_head;
        let mut suffixes = Vec::new();
        for entry in list.split(',').map(str::trim) {
            if let Ok(range) = entry.parse::<IpNet>() {
                exempts_nodes |= may_hold_pods(range);
            } else if let Some(host) = entry.trim_start_matches('.').split(':').next()
                && !host.is_empty()
            {
                suffixes.push(host.to_ascii_lowercase().into());
            }
        }
        exempts_nodes.then_some(Self { variable, suffixes })
    }

    /// Whether it exempts any host under this domain. None of the libraries reads `*` in a list as a
    /// wildcard.
    pub fn covers(&self, domain: &str) -> bool {
        let domain = domain.to_ascii_lowercase();
        self.suffixes.iter().any(|suffix| {
            domain.ends_with(suffix.as_str())
                || (suffix.ends_with(&domain) && !suffix.contains('*'))
        })
    }
}

/// The variable that a library obeys, of those that it tries in this order. `None` if none is set, or
/// if `envFrom` may set one that comes first.
fn first_set(ray: &Container, names: &[&'static str]) -> Option<&'static str> {
    let known = if ray.env_from.is_empty() {
        names.len()
    } else {
        1
    };
    let mut names = names.iter().copied().take(known);
    names.find(|name| ray.env_var(name).is_some())
}

/// A list with each `$(NAME)` replaced as the kubelet does it, and whether it has the Pod's own
/// address. `None` if a part of it cannot be known.
fn expanded(ray: &Container, variable: &str) -> Option<(String, bool)> {
    let (own, earlier) = ray.env.get(..=ray.env_index(variable)?)?.split_last()?;
    if own.value_from.is_some() {
        return is_pod_ip(own).then(|| (String::new(), true));
    }
    if own.value.len() > LONGEST_LIST {
        return None;
    }
    let mut parts = own.value.split("$(");
    let (mut list, mut has_own_address) = (parts.next()?.to_owned(), false);
    for part in parts {
        let (name, rest) = part.split_once(')')?;
        let source = earlier.iter().rfind(|other| other.name == name)?;
        if is_pod_ip(source) {
            has_own_address = true;
        } else if source.value_from.is_some() || list.len() + source.value.len() > LONGEST_LIST {
            return None;
        }
        list.extend([source.value.as_str(), rest]);
    }
    (!list.contains('$')).then_some((list, has_own_address))
}

fn is_pod_ip(variable: &EnvVar) -> bool {
    matches!(variable.pod_field(), Some("status.podIP" | "status.podIPs"))
}

fn may_hold_pods(range: IpNet) -> bool {
    let is_local = match range.addr() {
        IpAddr::V4(address) => address.is_loopback() || address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_local && range.prefix_len() < range.max_prefix_len()
}
