//! The one input from which a cluster's desired objects and status are worked out.

use std::sync::Arc;

use super::facts::Facts;
use super::pods::RayPod;
use crate::istio::{MtlsMode, Policies};
use crate::k8s::{Map, PortSet, Service};
use crate::ray::{Operator, RayCluster};

/// One RayCluster and all that bears on it, at one moment.
#[derive(Clone, Debug)]
pub struct ClusterState {
    pub cluster: Arc<RayCluster>,
    /// The part that is cheap enough to gather for each Pod's admission.
    pub facts: Facts,
    /// Heads first.
    pub pods: Vec<Arc<RayPod>>,
    pub mesh: MeshContext,
    /// Whether the cluster owns its AuthorizationPolicy now.
    pub is_closed: bool,
    pub origin: Origin,
}

/// What the rest of the mesh means for a cluster.
#[derive(Clone, Debug, Default)]
pub struct MeshContext {
    pub policies: Policies,
    /// The Pods of KubeRay's operator, where they can be found.
    pub operators: Vec<Arc<Operator>>,
    /// The Pods that have the operator's label, and that `--operators` does not list. Empty if it lists one.
    pub unlisted_operators: Vec<Arc<Operator>>,
    pub http_ports: Arc<HttpPorts>,
    /// The Service of the waypoint that the Namespace asks for.
    pub waypoint: Option<Arc<Service>>,
    /// Whether the API server does not serve them, or raymesh may not read them.
    pub lacks_authorization_policies: bool,
    /// Whether it comes from files, which seldom hold the mesh's own policies.
    pub is_from_files: bool,
}

/// The ports on which some Service makes a namespace's sidecars route HTTP, whatever the address.
#[derive(Clone, Debug, Default)]
pub struct HttpPorts {
    pub all: PortSet,
    /// Those of Services other than mesh Services.
    pub unrelated: PortSet,
}

impl MeshContext {
    /// Whether a Pod's port is STRICT. Files that say nothing of it are taken to be meant for such a mesh.
    pub fn refuses_plaintext(&self, namespace: &str, labels: &Map, port: u16) -> bool {
        let (mode, policy) = self.policies.mtls(namespace, labels, port);
        mode == MtlsMode::Strict || (self.is_from_files && policy.is_none())
    }

    /// The operators that may reconcile a namespace's resources.
    pub fn operators_for(&self, namespace: &str) -> impl Iterator<Item = &Operator> {
        self.operators.iter().map(AsRef::as_ref).filter(move |operator| operator.watches(namespace))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The cluster exists, and so what the state lacks does not.
    Stored,
    /// The cluster is only described, and so what KubeRay would make for it is assumed.
    Manifest,
}
