//! What Istio means.

mod config;
mod proxy;

pub use config::{
    Authorization, Call, Destination, Hiding, HidingCause, HostRule, HttpRequest, IstioKind,
    MtlsMode, OutboundFilter, Peer, PeerAuthentication, Policies, Refusal, RefusalCause,
    ResourceMeta, ServiceEntry, SidecarResource, Text, outbound, principal_pattern, spiffe_id,
};
pub use proxy::{
    Bypass, ControlPlane, DEFAULT_REVISION, DEFAULT_ROOT_NAMESPACE, DataPlane, EXPORT_TO, ExportTo,
    ImplicitMembership, IstioProtocol, Istiod, OWN_NAMESPACE, OptOut, PROXY_CONTAINER, PROXY_ID,
    PodPlacement, RESERVED_PORTS, UNCAPTURED_PORT, reserved_ports, resources,
    root_namespace_of_revision, sidecar, waypoint,
};
