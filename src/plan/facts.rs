//! What a plan depends on, besides the RayCluster.

use std::sync::Arc;

use super::mesh_service_name;
use super::roster::Census;
use crate::api::labels::{MANAGED_BY, MANAGER};
use crate::istio::{Membership, Workload};
use crate::ray::manifest::{Map, Meta, Pod, Service};
use crate::ray::{self, Node, RayCluster, ServeSettings, Version};

/// The state of the Kubernetes cluster around one RayCluster. Any part may be absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub namespace: Option<Arc<Meta>>,
    pub census: Census,
    /// The Services that may select the cluster's Pods, and any under the mesh Service's name.
    pub services: Vec<Arc<Service>>,
    pub serve: Arc<ServeSettings>,
    /// `None` is a current one.
    pub kubernetes: Option<Version>,
    /// Whether the API server does not serve them, or raymesh may not read them.
    pub lacks_envoy_filters: bool,
}

impl Facts {
    pub fn membership(&self, cluster: &RayCluster, node: &Node) -> Membership {
        self.membership_by(cluster, &node.labels, &node.annotations, node.host_network)
    }

    /// For a Pod in the cluster's namespace that is not one of its nodes.
    pub fn template_membership(&self, cluster: &RayCluster, pod: &Pod) -> Membership {
        self.membership_by(cluster, &pod.metadata.labels, &pod.metadata.annotations, pod.spec.host_network)
    }

    fn membership_by(
        &self,
        cluster: &RayCluster,
        labels: &Map,
        annotations: &Map,
        host_network: bool,
    ) -> Membership {
        let namespace_labels = self.namespace.as_ref().map(|meta| &meta.labels);
        Workload { namespace: &cluster.meta.namespace, namespace_labels, labels, annotations, host_network }
            .membership()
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
