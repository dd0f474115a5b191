//! What a plan depends on, besides the RayCluster.

use std::str::FromStr;
use std::sync::Arc;

use super::roster::Census;
use super::{dns_label, mesh_service_name};
use crate::api::labels::{MANAGED_BY, MANAGER};
use crate::istio::{Membership, Workload};
use crate::ray::manifest::{Meta, Service};
use crate::ray::{self, Node, RayCluster, ServeSettings, Version};

/// The state of the Kubernetes cluster around one RayCluster. Any part may be absent.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub namespace: Option<Arc<Meta>>,
    pub census: Census,
    /// The Services that may select the cluster's Pods, and any under the mesh Service's name.
    pub services: Vec<Arc<Service>>,
    pub serve: Arc<ServeSettings>,
    /// `None` is a current one.
    pub kubernetes: Option<Version>,
}

impl Facts {
    pub fn membership(&self, cluster: &RayCluster, node: &Node) -> Membership {
        let workload = Workload {
            namespace: &cluster.meta.namespace,
            namespace_labels: self.namespace.as_ref().map(|meta| &meta.labels),
            labels: &node.labels,
            annotations: &node.annotations,
            host_network: node.host_network,
        };
        workload.membership()
    }

    pub fn service_named(&self, name: &str) -> Option<&Service> {
        self.services.iter().map(AsRef::as_ref).find(|service| service.metadata.name == name)
    }

    pub fn services_by(&self, maker: Maker) -> impl Iterator<Item = &Service> {
        self.services.iter().map(AsRef::as_ref).filter(move |service| Maker::of(service) == maker)
    }
}

/// Who made a Service, and so whether raymesh may touch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    KubeRay,
    Raymesh,
    User,
}

impl Maker {
    /// The mesh Service is known by its label, or else by its owner and name, so that it can be
    /// restored after either is edited away.
    pub fn of(service: &Service) -> Self {
        let meta = &service.metadata;
        if meta.label(MANAGED_BY) == Some(MANAGER) {
            return Self::Raymesh;
        }
        let Some(owner) = meta.ray_controller() else { return Self::User };
        let is_head_service = meta.label(ray::labels::NODE_TYPE).is_some();
        if owner.kind == "RayCluster" && meta.name == mesh_service_name(&owner.name) && !is_head_service {
            Self::Raymesh
        } else {
            Self::KubeRay
        }
    }
}

/// The choices of whoever runs raymesh.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub cluster_domain: ClusterDomain,
}

/// The cluster's DNS suffix. It is checked because it ends up in a shell command.
#[derive(Clone, Debug)]
pub struct ClusterDomain(String);

impl Default for ClusterDomain {
    fn default() -> Self {
        Self("cluster.local".to_owned())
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
