//! The kinds that raymesh owns, and the names that one cluster's objects can have.

use crate::api::{RayMesh, Refused};
use crate::mesh::snapshot::{mesh_service_name, rule_names};
use crate::model::istio::IstioKind;
use crate::model::kuberay::labels;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnedKind {
    Service,
    DestinationRule,
    VirtualService,
    EnvoyFilter,
    AuthorizationPolicy,
    RayMesh,
}

impl OwnedKind {
    pub fn of_istio(kind: IstioKind) -> Option<Self> {
        [
            Self::DestinationRule,
            Self::VirtualService,
            Self::EnvoyFilter,
            Self::AuthorizationPolicy,
        ]
        .into_iter()
        .find(|owned| owned.istio_kind() == Some(kind))
    }

    pub fn istio_kind(self) -> Option<IstioKind> {
        match self {
            Self::DestinationRule => Some(IstioKind::DestinationRule),
            Self::VirtualService => Some(IstioKind::VirtualService),
            Self::EnvoyFilter => Some(IstioKind::EnvoyFilter),
            Self::AuthorizationPolicy => Some(IstioKind::AuthorizationPolicy),
            Self::Service | Self::RayMesh => None,
        }
    }

    pub fn as_refused(self) -> Option<Refused> {
        match self {
            Self::Service => Some(Refused::Service),
            Self::EnvoyFilter => Some(Refused::EnvoyFilter),
            _ => None,
        }
    }

    /// The `apiVersion` and the `kind`.
    pub(super) fn type_meta(self) -> (String, &'static str) {
        match self.istio_kind().map(IstioKind::coordinates) {
            Some([group, version, kind, _]) => (format!("{group}/{version}"), kind),
            None if self == Self::Service => ("v1".to_owned(), "Service"),
            None => (
                format!("{}/{}", RayMesh::GROUP, RayMesh::VERSION),
                RayMesh::KIND,
            ),
        }
    }

    /// The paths of the fields that raymesh sets. Each is replaced whole, so that no stale value
    /// remains in it.
    pub fn managed_fields(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::Service => &[
                &["spec", "ports"],
                &["spec", "selector"],
                &["spec", "publishNotReadyAddresses"],
            ],
            Self::DestinationRule
            | Self::VirtualService
            | Self::EnvoyFilter
            | Self::AuthorizationPolicy => &[&["spec"]],
            Self::RayMesh => &[&["status"]],
        }
    }

    /// The paths of the fields that raymesh sets and no update can change.
    pub fn immutable_fields(self) -> &'static [&'static [&'static str]] {
        if self == Self::Service {
            &[&["spec", "clusterIP"]]
        } else {
            &[]
        }
    }

    /// The labels that must not be on such an object, whoever put them there.
    pub fn forbidden_labels(self) -> &'static [&'static str] {
        if self == Self::Service {
            &labels::SERVICES_ARE_LISTED_BY
        } else {
            &[]
        }
    }
}

/// The kind and the name of one object, in its cluster's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedRef {
    pub kind: OwnedKind,
    pub name: String,
}

impl OwnedRef {
    /// Every object that a cluster can have, except [`Self::of_status`]. raymesh owns nothing
    /// else.
    pub fn all_of(cluster: &str) -> [Self; 7] {
        let [for_mesh, for_head] = rule_names(cluster);
        [
            (OwnedKind::AuthorizationPolicy, for_mesh.clone()),
            (OwnedKind::Service, mesh_service_name(cluster)),
            (OwnedKind::DestinationRule, for_mesh.clone()),
            (OwnedKind::DestinationRule, for_head.clone()),
            (OwnedKind::VirtualService, for_mesh.clone()),
            (OwnedKind::VirtualService, for_head),
            (OwnedKind::EnvoyFilter, for_mesh),
        ]
        .map(|(kind, name)| Self { kind, name })
    }

    pub fn of_refused(refused: Refused, cluster: &str) -> Self {
        let kind = match refused {
            Refused::Service => OwnedKind::Service,
            Refused::EnvoyFilter => OwnedKind::EnvoyFilter,
        };
        Self {
            kind,
            name: mesh_service_name(cluster),
        }
    }

    pub fn of_status(cluster: &str) -> Self {
        Self {
            kind: OwnedKind::RayMesh,
            name: cluster.to_owned(),
        }
    }

    /// Whether an entry of any cluster's [`Self::all_of`] could have this name. It lets the cache
    /// skip work on all other objects.
    pub fn may_have_name(name: &str) -> bool {
        name.ends_with("-mesh") || name.ends_with("-mesh-head")
    }
}
