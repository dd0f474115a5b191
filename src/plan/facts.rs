//! What a plan depends on, besides the RayCluster.

use std::sync::Arc;

use super::mesh_service_name;
use super::pods::PodSummary;
use crate::api::labels::{MANAGED_BY, MANAGER};
use crate::istio::{DataPlane, PodPlacement};
use crate::k8s::{Map, Meta, Pod, Service, Version};
use crate::ray::{self, Node, RayCluster, ServeSettings};

/// The state of the Kubernetes cluster around one RayCluster. Any part may be absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub namespace: Option<Arc<Meta>>,
    pub pod_summary: PodSummary,
    /// The Services that may select the cluster's Pods, and any under the mesh Service's name.
    pub services: Vec<Arc<Service>>,
    pub serve: Arc<ServeSettings>,
    /// `None` is a current one.
    pub kubernetes: Option<Version>,
    /// Whether the API server does not serve them, or raymesh may not read them.
    pub lacks_envoy_filters: bool,
}

impl Facts {
    pub fn data_plane(&self, cluster: &RayCluster, node: &Node) -> DataPlane {
        self.data_plane_by(cluster, &node.labels, &node.annotations, node.host_network)
    }

    /// For a Pod in the cluster's namespace that is not one of its nodes.
    pub fn template_data_plane(&self, cluster: &RayCluster, pod: &Pod) -> DataPlane {
        self.data_plane_by(cluster, &pod.metadata.labels, &pod.metadata.annotations, pod.spec.host_network)
    }

    fn data_plane_by(
        &self,
        cluster: &RayCluster,
        labels: &Map,
        annotations: &Map,
        host_network: bool,
    ) -> DataPlane {
        let namespace_labels = self.namespace.as_ref().map(|meta| &meta.labels);
        PodPlacement {
            namespace: &cluster.meta.namespace,
            namespace_labels,
            labels,
            annotations,
            host_network,
        }
        .data_plane()
    }

    pub fn service_named(&self, name: &str) -> Option<&Service> {
        self.services.iter().map(AsRef::as_ref).find(|service| service.metadata.name == name)
    }

    pub fn services_by(&self, owner: ServiceOwner) -> impl Iterator<Item = &Service> {
        self.services.iter().map(AsRef::as_ref).filter(move |service| ServiceOwner::of(service) == owner)
    }
}

/// Who made a Service, and so whether raymesh may touch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceOwner {
    KubeRay,
    Raymesh,
    User,
}

impl ServiceOwner {
    /// The mesh Service is known by its label, or else by its owner and name, so that it can be
    /// restored after either is edited away.
    pub fn of(service: &Service) -> Self {
        let meta = &service.metadata;
        if meta.label(MANAGED_BY) == Some(MANAGER) {
            return Self::Raymesh;
        }
        let Some(owner) = ray::controller_of(meta) else { return Self::User };
        let is_head_service = meta.label(ray::labels::NODE_TYPE).is_some();
        if owner.kind == "RayCluster" && meta.name == mesh_service_name(&owner.name) && !is_head_service {
            Self::Raymesh
        } else {
            Self::KubeRay
        }
    }
}
