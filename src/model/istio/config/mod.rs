//! Istio's configuration resources, evaluated as istiod and Envoy evaluate them.

mod authorization;
mod authorization_rule;
mod call;
mod kind;
mod matched;
pub mod outbound;
mod pattern;
mod policy;
mod resource;
mod service_entry;
mod sidecar_resource;
mod traffic_policy;

pub use authorization::{Authorization, Refusal, RefusalCause};
pub use call::{Call, HttpRequest, Peer, Text};
pub use kind::IstioKind;
pub use outbound::OutboundFilter;
pub use pattern::{principal_pattern, spiffe_id};
pub use policy::{HostRule, MtlsMode, PeerAuthentication, Policies};
pub use resource::ResourceMeta;
pub use service_entry::ServiceEntry;
pub use sidecar_resource::{Destination, Hiding, HidingCause, SidecarResource};
