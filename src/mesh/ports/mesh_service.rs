//! The mesh Service: it gives nodes their DNS names, and tells sidecars of their ports.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::service_ports::ServicePorts;
use crate::api::{self, Choice, Protocol};
use crate::mesh::mode::Plan;
use crate::mesh::objects::{OwnedKind, OwnedObject, map};
use crate::model::istio::{EXPORT_TO, OWN_NAMESPACE};
use crate::model::kuberay::{RayCluster, labels};

pub fn mesh_service(plan: &Plan, service_ports: &ServicePorts) -> OwnedObject {
    let spec = ServiceSpec {
        cluster_ip: Some("None".to_owned()),
        // Ray must resolve its own name, and be reached, before its Pod can be ready.
        publish_not_ready_addresses: Some(true),
        selector: Some(admitted_nodes(&plan.cluster)),
        ports: Some(
            service_ports
                .ports
                .iter()
                .map(|(&number, &protocol)| port(number, protocol))
                .collect(),
        ),
        ..ServiceSpec::default()
    };
    let mut service =
        OwnedObject::with_spec(&plan.cluster, OwnedKind::Service, &plan.names.service, spec);
    service.annotate(EXPORT_TO, OWN_NAMESPACE);
    if plan.adoption.carries_pods() {
        service.annotate(api::annotations::ADOPTED, "true");
    }
    service
}

/// The labels that select the nodes of one cluster that raymesh admitted.
pub fn admitted_nodes(cluster: &RayCluster) -> BTreeMap<String, String> {
    map([
        (labels::CLUSTER, &cluster.meta.name),
        (api::labels::NODE, "true"),
    ])
}

fn port(number: u16, protocol: Protocol) -> ServicePort {
    ServicePort {
        // The name gives the same protocol as `appProtocol`, for tools that read only port names.
        name: Some(format!("{}-{number}", protocol.word())),
        app_protocol: match protocol {
            Protocol::Auto => None,
            declared => Some(declared.word().to_owned()),
        },
        port: number.into(),
        target_port: Some(IntOrString::Int(number.into())),
        protocol: Some("TCP".to_owned()),
        node_port: None,
    }
}
