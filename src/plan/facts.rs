//! What a plan depends on, besides the RayCluster.

use std::sync::Arc;

use super::ownership::ServiceOwner;
use super::pods::PodSummary;
use crate::istio::{DataPlane, PodPlacement};
use crate::k8s::{Meta, Pod, Service, Version};
use crate::ray::{Node, RayCluster, ServeSettings};

/// The state of the Kubernetes cluster around one RayCluster. Any part may be absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub namespace: Option<Arc<Meta>>,
    pub pod_summary: PodSummary,
    /// The Services that may select the cluster's Pods, and any that has the name of one of its own.
    pub services: Vec<Arc<Service>>,
    pub serve: Arc<ServeSettings>,
    /// `None` is a current one.
    pub kubernetes: Option<Version>,
    /// Whether the API server does not serve them, or raymesh may not read them.
    pub lacks_envoy_filters: bool,
}

impl Facts {
    pub fn placement<'a>(&'a self, cluster: &'a RayCluster, node: &'a Node) -> PodPlacement<'a> {
        PodPlacement {
            namespace: &cluster.meta.namespace,
            namespace_labels: self.namespace.as_ref().map(|meta| &meta.labels),
            labels: &node.labels,
            annotations: &node.annotations,
            host_network: node.host_network,
        }
    }

    /// How a new Pod of this node would join the mesh, by today's labels.
    pub fn data_plane(&self, cluster: &RayCluster, node: &Node) -> DataPlane {
        self.placement(cluster, node).data_plane()
    }

    /// The same for a Pod in the cluster's namespace that is not one of its nodes.
    pub fn template_data_plane(&self, cluster: &RayCluster, pod: &Pod) -> DataPlane {
        PodPlacement {
            labels: &pod.metadata.labels,
            annotations: &pod.metadata.annotations,
            host_network: pod.spec.host_network,
            ..self.placement(cluster, &cluster.head.node)
        }
        .data_plane()
    }

    pub fn service_named(&self, name: &str) -> Option<&Service> {
        self.services.iter().map(AsRef::as_ref).find(|service| service.metadata.name == name)
    }

    pub fn services_by(&self, owner: ServiceOwner, cluster: &RayCluster) -> impl Iterator<Item = &Service> {
        let services = self.services.iter().map(AsRef::as_ref);
        services.filter(move |service| ServiceOwner::of(service, cluster) == owner)
    }
}
