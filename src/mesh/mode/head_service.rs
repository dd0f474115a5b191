//! KubeRay's head Service, whose name the cluster's author can choose freely.

use super::plan::Plan;
use crate::mesh::snapshot::Ownership;
use crate::model::k8s::{PortSet, Service};
use crate::model::kuberay::labels;
use crate::model::ray::NodeKind;

/// The result of looking up a cluster's head Service.
#[derive(Clone, Copy, Debug)]
pub enum HeadService<'a> {
    /// KubeRay made it for this cluster, or reuses it.
    Own(&'a Service),
    /// Somebody else's Service has its name.
    Foreign(&'a Service),
    Missing,
}

impl Plan {
    pub fn find_head_service(&self) -> HeadService<'_> {
        let is_own = |service: &Service| {
            Ownership::of(&service.metadata, &self.cluster.meta) == Ownership::Owned
        };
        let is_for_head = |service: &Service| {
            service.metadata.label(labels::NODE_TYPE) == Some(NodeKind::Head.label())
        };
        let name = self.cluster.head_service_name();
        let named = self
            .other_services()
            .find(|service| service.metadata.name == name);
        if let Some(service) = named
            && (is_own(service) || self.cluster.reuses(service))
        {
            return HeadService::Own(service);
        }

        // KubeRay keeps the existing Service when the name in the spec is edited.
        let under_an_earlier_name = self
            .other_services()
            .find(|service| is_own(service) && is_for_head(service));
        match (under_an_earlier_name, named) {
            (Some(own), _) => HeadService::Own(own),
            (None, Some(foreign)) => HeadService::Foreign(foreign),
            (None, None) => HeadService::Missing,
        }
    }

    /// The Service through which the nodes reach the head, whoever made it.
    pub fn head_service(&self) -> Option<&Service> {
        match self.find_head_service() {
            HeadService::Own(service) => Some(service),
            HeadService::Foreign(service) if service.selects(&self.cluster.head.node.labels) => {
                Some(service)
            }
            HeadService::Foreign(_) | HeadService::Missing => None,
        }
    }

    /// The head's ports that the head Service already lets sidecars reach by address. `None` unless
    /// that Service is, or will be, headless.
    pub fn headless_head_ports(&self) -> Option<PortSet> {
        if matches!(self.find_head_service(), HeadService::Missing) {
            return self.cluster.expected_headless_ports();
        }
        let service = self.head_service()?;
        if !service.is_headless() {
            return None;
        }
        Some(
            service
                .tcp_ports()
                .filter_map(|port| self.cluster.head.node.target_of(port))
                .collect(),
        )
    }
}
