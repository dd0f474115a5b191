//! Reads what this release and earlier ones stored about a running cluster.
//!
//! | Format | Stamp | Mesh Service |
//! |---|---|---|
//! | 1 | no transport; the cluster has a chain for each node, or no EnvoyFilter | lists colliding ports as TCP |
//! | 2 | a transport, of which `peer-matcher` is no longer given | the same, except with the matcher alone |
//! | 3 | at `l7`, whether the worker ports are TCP | lists no worker port if they are |

use super::no_envoy_filter::NoEnvoyFilter;
use crate::api::{Choice, Level, Protocol, Transport};
use crate::mesh::snapshot::{PodSetup, ServiceOwner, Settings, Snapshot};
use crate::model::istio::DataPlane;
use crate::model::k8s::{PortSet, Service};

/// No mesh Service has ever listed a worker range wider than this.
const WIDEST_LISTED_RANGE: usize = 1024;

/// The transport that the living Pods started with, heads first. A Pod that raymesh never admitted
/// has none.
pub(super) fn running_transport(snapshot: &Snapshot, settings: &Settings) -> Option<Transport> {
    let admitted = || {
        snapshot
            .living()
            .map(|pod| pod.setup.as_ref())
            .filter(|pod| pod.level.is_some())
    };
    if let Some(transport) = admitted().find_map(recorded) {
        return Some(transport);
    }
    let pod = admitted().find(|pod| pod.has_sidecar)?;
    Some(unrecorded(pod, snapshot, settings))
}

/// Whether a living Pod at `l7` is called on worker ports that the mesh Service lists as gRPC.
/// Unlisting them would close its connections.
pub(super) fn has_grpc_worker_ports(snapshot: &Snapshot) -> bool {
    snapshot
        .living()
        .any(|pod| pod.setup.level == Some(Level::L7) && !pod.setup.has_tcp_worker_ports)
}

/// Whether some living Pod records the cluster's transport.
pub(super) fn is_recorded(snapshot: &Snapshot) -> bool {
    snapshot.living().any(|pod| recorded(&pod.setup).is_some())
}

/// The transport in a Pod's stamp, which is what raymesh expected, if its containers show that
/// Istio agreed.
fn recorded(pod: &PodSetup) -> Option<Transport> {
    let transport = pod.transport?;
    let is_true = match transport {
        Transport::OutsideMesh | Transport::Ambient => !pod.has_sidecar,
        // With pinned ports, this word says only that the EnvoyFilter's CRD was missing at the
        // time.
        Transport::Sidecars => pod.has_sidecar && pod.level < Some(Level::Mtls),
        _ => pod.has_sidecar,
    };
    if is_true { Some(transport) } else { None }
}

/// The transport of a Pod with a sidecar whose stamp does not say how that sidecar is configured.
fn unrecorded(pod: &PodSetup, snapshot: &Snapshot, settings: &Settings) -> Transport {
    let by_labels = snapshot.placement(&snapshot.cluster.head.node).data_plane();
    if by_labels == DataPlane::Outside
        && !snapshot.has_istio_rules
        && pod.transport != Some(Transport::Sidecars)
    {
        // Istio injected it without a label, and it has run without Istio objects, which would now
        // drain it.
        return Transport::OutsideMesh;
    }
    if pod.level < Some(Level::Mtls) {
        return Transport::Sidecars;
    }
    let needs_chains = pod
        .ray_ports
        .workers
        .given()
        .is_some_and(|range| range.len() > WIDEST_LISTED_RANGE);
    if needs_chains || NoEnvoyFilter::find(snapshot, settings).is_none() {
        Transport::Chains
    } else {
        Transport::ListedPorts
    }
}

/// The ports that a running cluster's mesh Service lists as TCP. They include those that an earlier
/// release listed because they collided, and unlisting one would close its connections.
pub fn listed_tcp_ports(snapshot: &Snapshot) -> PortSet {
    if snapshot.admitted().next().is_none() {
        return PortSet::default();
    }
    let ports = snapshot
        .services_by(ServiceOwner::Raymesh)
        .flat_map(Service::tcp_ports);
    ports
        .filter(|port| port.app_protocol.as_deref() == Some(Protocol::Tcp.word()))
        .map(|port| port.port)
        .collect()
}
