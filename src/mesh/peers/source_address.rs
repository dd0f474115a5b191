//! Keeps the caller's address, for software that hands on what `accept()` returns.
//!
//! A sidecar connects to its own Pod from 127.0.0.6. Only in Istio's TPROXY mode may it use the
//! caller's address, and it then runs as root with `NET_ADMIN`, so the user has to ask.

use crate::api::KeepSourceAddress;
use crate::mesh::mode::Plan;
use crate::model::istio::DataPlane;
use crate::model::k8s::pod_security;
use crate::model::ray::NodeKind;

/// Whether the user asks for TPROXY on this kind of node. Without a sidecar there is no need.
pub fn is_asked_for(plan: &Plan, kind: NodeKind) -> bool {
    let is_named = match plan.overrides.keep_source_address {
        KeepSourceAddress::None => false,
        KeepSourceAddress::Head => kind == NodeKind::Head,
        KeepSourceAddress::All => true,
    };
    is_named && plan.data_plane() == DataPlane::Sidecar
}

/// The Pod Security Standard by which the Namespace would refuse a TPROXY sidecar.
pub fn refusing_standard(plan: &Plan) -> Option<&str> {
    pod_security::enforced_standard(plan.snapshot.namespace.as_deref()?)
}

/// Whether a new Pod gets TPROXY. It does without where it would be refused, since the cluster's
/// other jobs still need their nodes.
pub fn gets_tproxy(plan: &Plan, kind: NodeKind) -> bool {
    is_asked_for(plan, kind) && refusing_standard(plan).is_none()
}
