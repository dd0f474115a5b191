//! The one input from which a cluster's desired objects and status are worked out.

use std::sync::Arc;

use super::facts::Facts;
use super::pods::RayPod;
use crate::istio::{MtlsMode, Policies};
use crate::k8s::{Map, PortSet, Service};
use crate::ray::{Operator, RayCluster};

/// A snapshot of one RayCluster and of everything that affects it.
#[derive(Clone, Debug)]
pub struct ClusterState {
    pub cluster: Arc<RayCluster>,
    /// The part that is cheap enough to gather for each Pod's admission.
    pub facts: Facts,
    /// The cluster's Pods, heads first.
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
    /// The Pods that have the operator's label but are not listed in `--operators`. Empty if
    /// any labelled Pod is listed.
    pub unlisted_operators: Vec<Arc<Operator>>,
    pub http_ports: Arc<HttpPorts>,
    /// The Service of the waypoint that the Namespace asks for.
    pub waypoint: Option<Arc<Service>>,
    /// Whether the API server does not serve AuthorizationPolicies, or raymesh lacks permission to read them.
    pub lacks_authorization_policies: bool,
    /// Whether this context was read from manifest files, which seldom include the mesh's own policies.
    pub is_from_files: bool,
}

/// The ports on which some Service makes a namespace's sidecars route HTTP, whatever the address.
#[derive(Clone, Debug, Default)]
pub struct HttpPorts {
    pub all: PortSet,
    /// The ports that come from Services other than mesh Services.
    pub unrelated: PortSet,
}

impl MeshContext {
    /// Whether a Pod's port is STRICT. Manifest files that set no mode are assumed to be for a STRICT mesh.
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
    /// The cluster exists, so an object that is missing from the state does not exist.
    Stored,
    /// The cluster is only a manifest, so the objects that KubeRay would create for it are assumed to exist.
    Manifest,
}
