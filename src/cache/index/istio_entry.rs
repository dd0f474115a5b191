//! What the cache stores of an Istio object.

use std::sync::Arc;

use get_size2::GetSize;
use serde::Deserialize;

use super::http_ports::ExportedHttpPorts;
use crate::api::annotations::ADOPTED;
use crate::mesh::objects::{OwnedKind, OwnedRef, StoredObject};
use crate::mesh::snapshot::orphan_of;
use crate::model::istio::{
    Authorization, HostRule, IstioKind, OutboundFilter, PeerAuthentication, SidecarResource,
};
use crate::model::k8s::{Map, Meta, PortSet};
use crate::model::kuberay;

#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct IstioEntry {
    /// The object read as a policy. It is used only if raymesh does not own the object.
    pub policy: Option<Policy>,
    /// The wildcard listeners of a ServiceEntry.
    pub listeners: Option<ExportedHttpPorts>,
    /// Set if the object has a kind and a name that an object of raymesh's could have.
    pub stored: Option<Box<StoredObject>>,
    /// The name of the RayCluster that controls the object, or that it is an orphan of. It is set only if
    /// the object has a kind and a name that raymesh uses for that cluster.
    pub cluster: Option<String>,
}

#[derive(Clone, Debug, PartialEq, GetSize)]
pub enum Policy {
    PeerAuthentication(Arc<PeerAuthentication>),
    DestinationRule(Arc<HostRule>),
    VirtualService(Arc<HostRule>),
    Sidecar(Arc<SidecarResource>),
    Authorization(Arc<Authorization>),
    OutboundFilter(Arc<OutboundFilter>),
}

impl Policy {
    /// Whether the policy may apply to a Pod with these labels, in a namespace within its scope.
    pub fn selects(&self, labels: &Map) -> bool {
        match self {
            Self::PeerAuthentication(policy) => policy.selects(labels),
            Self::Sidecar(sidecar) => sidecar.selects(labels),
            Self::Authorization(policy) => policy.selects(labels),
            Self::OutboundFilter(filter) => filter.selects(labels),
            Self::DestinationRule(_) | Self::VirtualService(_) => true,
        }
    }
}

#[derive(Deserialize)]
struct WithMetadata {
    metadata: Meta,
}

impl IstioEntry {
    pub fn decode(kind: IstioKind, json: &str) -> serde_json::Result<Self> {
        let policy = match kind {
            IstioKind::PeerAuthentication => {
                Some(Policy::PeerAuthentication(serde_json::from_str(json)?))
            }
            IstioKind::DestinationRule => {
                Some(Policy::DestinationRule(serde_json::from_str(json)?))
            }
            IstioKind::VirtualService => {
                let rule: HostRule = serde_json::from_str(json)?;
                Some(Policy::VirtualService(Arc::new(rule.trimmed())))
            }
            IstioKind::Sidecar => Some(Policy::Sidecar(serde_json::from_str(json)?)),
            IstioKind::AuthorizationPolicy => {
                Some(Policy::Authorization(serde_json::from_str(json)?))
            }
            IstioKind::EnvoyFilter => OutboundFilter::read(json)
                .map(Arc::new)
                .map(Policy::OutboundFilter),
            IstioKind::ServiceEntry => {
                let listeners = ExportedHttpPorts::of_entry(&serde_json::from_str(json)?);
                return Ok(Self {
                    policy: None,
                    listeners,
                    stored: None,
                    cluster: None,
                });
            }
        };
        let meta = serde_json::from_str::<WithMetadata>(json)?
            .metadata
            .without_unread_annotations();
        let Some(kind) = OwnedKind::of_istio(kind).filter(|_| OwnedRef::may_have_name(&meta.name))
        else {
            return Ok(Self {
                policy,
                listeners: None,
                stored: None,
                cluster: None,
            });
        };
        let owned_ref = OwnedRef {
            kind,
            name: meta.name.clone(),
        };
        let controller = kuberay::controller_of(&meta).filter(|owner| owner.kind == "RayCluster");
        let cluster = controller
            .map(|owner| owner.name.as_str())
            .or(orphan_of(&meta))
            .filter(|cluster| OwnedRef::all_of(cluster).contains(&owned_ref))
            .map(str::to_owned);
        let stored = StoredObject::new(kind, meta, &serde_json::from_str(json)?);
        Ok(Self {
            policy,
            listeners: None,
            stored: Some(Box::new(stored)),
            cluster,
        })
    }

    /// The ports on whose wildcard listeners an EnvoyFilter adds a chain.
    pub fn patched_ports(&self) -> Option<&PortSet> {
        match &self.policy {
            Some(Policy::OutboundFilter(filter)) => Some(&filter.wildcard_ports),
            _ => None,
        }
    }

    pub fn records_adoption(&self) -> bool {
        self.stored
            .as_ref()
            .is_some_and(|stored| stored.meta.annotation(ADOPTED).is_some())
    }

    pub fn has_no_controller(&self) -> bool {
        self.stored
            .as_ref()
            .is_some_and(|stored| stored.meta.controller().is_none())
    }
}
