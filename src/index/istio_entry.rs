//! What is kept of one of Istio's objects.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::api::labels::{MANAGED_BY, MANAGER};
use crate::istio::{Authorization, HostRule, IstioKind, PeerAuthentication, SidecarResource};
use crate::k8s::Meta;
use crate::plan::mesh_service_name;
use crate::ray;
use crate::ray::labels::CLUSTER;

#[derive(Clone, Debug, PartialEq)]
pub enum IstioEntry {
    Ours(Ours),
    PeerAuthentication(Arc<PeerAuthentication>),
    HostRule(Arc<HostRule>),
    SidecarResource(Arc<SidecarResource>),
    Authorization(Arc<Authorization>),
    /// Somebody else's, of which only the name matters.
    Other,
}

/// Enough to tell whether one of our objects is as it should be.
#[derive(Clone, Debug, PartialEq)]
pub struct Ours {
    pub cluster: String,
    pub uid: String,
    /// `None` if the owner or a label of ours is gone.
    owner_uid: Option<String>,
    spec: u64,
}

#[derive(Deserialize)]
struct Object<Spec> {
    metadata: Meta,
    spec: Option<Spec>,
}

impl IstioEntry {
    pub fn decode(kind: IstioKind, json: &str) -> serde_json::Result<Self> {
        let meta = serde_json::from_str::<Object<serde::de::IgnoredAny>>(json)?.metadata;
        let is_labelled = meta.label(MANAGED_BY) == Some(MANAGER);
        let owner =
            ray::controller_of(&meta).filter(|owner| meta.name.starts_with(&mesh_service_name(&owner.name)));
        let labelled_cluster = meta.label(CLUSTER).filter(|_| is_labelled);
        if let Some(cluster) = owner.map(|owner| owner.name.as_str()).or(labelled_cluster) {
            return Ok(Self::Ours(Ours {
                cluster: cluster.to_owned(),
                uid: meta.uid.clone(),
                owner_uid: owner.filter(|_| labelled_cluster.is_some()).map(|owner| owner.uid.clone()),
                spec: fingerprint(&serde_json::from_str::<Object<Value>>(json)?.spec.unwrap_or_default()),
            }));
        }
        Ok(match kind {
            IstioKind::PeerAuthentication => Self::PeerAuthentication(serde_json::from_str(json)?),
            IstioKind::DestinationRule | IstioKind::VirtualService => {
                Self::HostRule(serde_json::from_str(json)?)
            }
            IstioKind::Sidecar => Self::SidecarResource(serde_json::from_str(json)?),
            IstioKind::AuthorizationPolicy => Self::Authorization(serde_json::from_str(json)?),
            IstioKind::EnvoyFilter => Self::Other,
        })
    }
}

impl Ours {
    pub fn is(&self, owner_uid: &str, spec: &Value) -> bool {
        self.owner_uid.as_deref() == Some(owner_uid) && self.spec == fingerprint(spec)
    }
}

/// A spec can be a thousand routes long, and is only ever compared.
fn fingerprint(spec: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    spec.hash(&mut hasher);
    hasher.finish()
}
