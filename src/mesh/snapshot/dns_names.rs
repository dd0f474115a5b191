//! The DNS names of a cluster's Services and nodes.

use super::settings::ClusterDomain;
use crate::api::NameStyle;
use crate::model::k8s::dns_label;
use crate::model::kuberay::RayCluster;
use crate::model::ray::RayNode;

/// A bash expression for the label that CoreDNS gives the Pod's IPv4 or IPv6 address.
const DASHED_POD_IP: &str = "${POD_IP//[.:]/-}";

pub fn mesh_service_name(cluster: &str) -> String {
    if cluster.starts_with(|c: char| c.is_ascii_lowercase()) {
        dns_label::join(cluster, "mesh")
    } else {
        dns_label::hashed(cluster, "mesh")
    }
}

/// The names of a cluster's Istio rules: for its mesh Service, and for its head Service.
pub fn rule_names(cluster: &str) -> [String; 2] {
    let mesh = mesh_service_name(cluster);
    let head = format!("{mesh}-head");
    [mesh, head]
}

#[derive(Clone, Debug)]
pub struct Names {
    pub style: NameStyle,
    /// The mesh Service's name, and so every node's subdomain.
    pub service: String,
    namespace: String,
    domain: ClusterDomain,
}

impl Names {
    pub fn new(cluster: &RayCluster, style: NameStyle, domain: &ClusterDomain) -> Self {
        let service = mesh_service_name(&cluster.meta.name);
        Self {
            style,
            service,
            namespace: cluster.meta.namespace.clone(),
            domain: domain.clone(),
        }
    }

    /// The names to use in one Pod. The cluster domain that KubeRay wrote into the Pod
    /// overrides raymesh's default domain.
    pub fn of_pod(&self, node: &RayNode) -> Self {
        let mut names = self.clone();
        if let Some(kuberays) = &node.kuberays_domain
            && self.domain.is_default()
            && !self.domain.is(kuberays)
            && let Ok(domain) = kuberays.parse()
        {
            names.domain = domain;
        }
        names
    }

    pub fn service_fqdn(&self, service: &str) -> String {
        self.domain.service_fqdn(service, &self.namespace)
    }

    /// A node's FQDN. Returns `None` unless every part is a DNS label, which makes the name safe in
    /// a shell.
    pub fn fqdn(&self, hostname: &str, subdomain: &str) -> Option<String> {
        let is_safe = [hostname, subdomain, &self.namespace]
            .into_iter()
            .all(dns_label::is_valid);
        if !is_safe {
            return None;
        }
        Some(format!("{hostname}.{}", self.service_fqdn(subdomain)))
    }

    /// A bash expression that expands to the FQDN of a node without a host name.
    pub fn dashed_ip_expression(&self) -> Option<String> {
        if !dns_label::is_valid(&self.namespace) {
            return None;
        }
        let service = self.service_fqdn(&self.service);
        Some(format!("{DASHED_POD_IP}.{service}"))
    }

    pub fn dashed_ip_fqdn(&self, ip: &str) -> Option<String> {
        self.fqdn(&ip.replace(['.', ':'], "-"), &self.service)
    }

    pub fn is_foreign_subdomain(&self, node: &RayNode) -> bool {
        node.subdomain
            .as_ref()
            .is_some_and(|subdomain| *subdomain != self.service)
    }
}
