//! The choices of whoever runs raymesh.

use std::str::FromStr;

use ipnet::IpNet;

use crate::api::{Access, AccessLog, Level, ObjectLabel, Principal};
use crate::model::istio::DEFAULT_ROOT_NAMESPACE;
use crate::model::k8s::{LabelSelector, Meta, NAMESPACE_NAME, Version, dns_label};
use crate::model::kuberay::Operator;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The highest level that `auto` gives.
    pub default_level: Level,
    /// Whether `auto` gives `l7` to every cluster on which it can work.
    pub prefer_l7: bool,
    /// The loosest access that a cluster can have.
    pub default_access: Access,
    /// The ServiceAccounts of KubeRay's operators. It is empty if `--operators` was not given.
    pub operators: Vec<Principal>,
    pub cluster_domain: ClusterDomain,
    /// Istio's root namespace, where a policy applies to the whole mesh.
    pub istio_namespace: String,
    /// How long the cluster's DNS caches keep an answer. 0 if they keep none.
    pub dns_cache_seconds: u16,
    pub native_sidecars: NativeSidecars,
    pub envoy_filters: bool,
    /// Whether raymesh may write AuthorizationPolicies. It reads them in any case.
    pub authorization_policies: bool,
    /// The ranges of Pod addresses, where every Pod in them is in the mesh.
    pub pod_networks: Vec<IpNet>,
    /// The format in which the sidecars of new Pods log their connections to other Ray nodes.
    pub peer_access_log: AccessLog,
    /// The namespaces that the webhook configurations leave out, so that no Pod there can be
    /// patched.
    pub excluded_namespaces: Vec<String>,
    /// The namespaces that raymesh is rolled out to. The webhook configurations have the same
    /// selector.
    pub namespace_selector: LabelSelector,
    pub object_labels: Vec<ObjectLabel>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_level: Level::L7,
            prefer_l7: false,
            default_access: Access::Mesh,
            operators: Vec::new(),
            cluster_domain: ClusterDomain::default(),
            istio_namespace: DEFAULT_ROOT_NAMESPACE.to_owned(),
            dns_cache_seconds: 30,
            native_sidecars: NativeSidecars::Auto,
            envoy_filters: true,
            authorization_policies: true,
            pod_networks: Vec::new(),
            peer_access_log: AccessLog::Text,
            excluded_namespaces: vec!["kube-system".to_owned()],
            namespace_selector: LabelSelector::default(),
            object_labels: Vec::new(),
        }
    }
}

impl Settings {
    /// Whether raymesh is rolled out to this Namespace.
    pub fn selects(&self, namespace: &Meta) -> bool {
        self.namespace_selector.matches(|key| {
            if key == NAMESPACE_NAME {
                Some(&namespace.name)
            } else {
                namespace.label(key)
            }
        })
    }

    /// Whether a Pod with the operator's label counts as one. Any tenant can set that label.
    pub fn trusts(&self, operator: &Operator) -> bool {
        self.operators.is_empty()
            || self
                .operators
                .iter()
                .any(|listed| listed.includes(&operator.service_account))
    }
}

/// Whether Ray's Pods ask Istio for a native sidecar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NativeSidecars {
    Auto,
    Always,
    Never,
}

impl NativeSidecars {
    /// The first API server version at which every kubelet supports them.
    /// Kubelets run native sidecars from 1.29, and may be three releases behind their API server.
    const SURE_FROM: Version = Version::new(1, 32);

    pub fn are_available(self, kubernetes: Option<Version>) -> bool {
        match self {
            Self::Auto => kubernetes.is_none_or(|version| version >= Self::SURE_FROM),
            Self::Always => true,
            Self::Never => false,
        }
    }
}

impl FromStr for NativeSidecars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            _ => Err("expected auto, always or never"),
        }
    }
}

/// The cluster's DNS suffix. It is checked because it ends up in a shell command.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterDomain(String);

impl ClusterDomain {
    const DEFAULT: &str = "cluster.local";

    pub fn is(&self, domain: &str) -> bool {
        self.0.eq_ignore_ascii_case(domain)
    }

    pub fn service_fqdn(&self, service: &str, namespace: &str) -> String {
        format!("{service}.{namespace}.svc.{self}")
    }

    pub(super) fn is_default(&self) -> bool {
        self.is(Self::DEFAULT)
    }
}

impl Default for ClusterDomain {
    fn default() -> Self {
        Self(Self::DEFAULT.to_owned())
    }
}

impl FromStr for ClusterDomain {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let domain = text.trim_matches('.');
        if domain.split('.').all(dns_label::is_valid) {
            Ok(Self(domain.to_owned()))
        } else {
            Err("expected a DNS name in lower case, such as cluster.local")
        }
    }
}

impl std::fmt::Display for ClusterDomain {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
