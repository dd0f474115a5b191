//! The kinds of object that raymesh follows, and what it keeps of each.

use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use serde::Deserialize;

use super::IstioEntry;
use crate::api::{Condition, RayMesh, Status};
use crate::istio;
use crate::k8s::{Meta, Service};
use crate::plan::RayPod;
use crate::ray::{self, Operator, RayCluster, ServeSettings, labels, manifest};

/// An object's place. A Namespace's own `namespace` is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Namespace,
    Pod,
    Service,
    RayCluster,
    RayService,
    RayMesh,
    /// The Pods of KubeRay's operator.
    Operator,
    Istio(istio::IstioKind),
}

#[derive(Debug)]
pub enum Object {
    Namespace(Arc<Meta>),
    Pod(Arc<RayPod>),
    Service(Arc<Service>),
    RayCluster(StoredCluster),
    RayService(Arc<ServeSettings>),
    RayMesh(StoredMesh),
    Operator(Arc<Operator>),
    Istio(istio::IstioKind, IstioEntry),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredCluster {
    pub cluster: Arc<RayCluster>,
    /// Our condition in its status.
    pub condition: Option<Condition>,
    /// Whether KubeRay reports that it could not create a Pod because our webhook was away.
    pub is_waiting_for_us: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredMesh {
    pub owner_uid: String,
    /// `None` if it is absent or cannot be read. Either way it is written anew.
    pub status: Option<Status>,
}

fn is_about_our_absence(condition: &Condition) -> bool {
    let Condition { type_, message, .. } = condition;
    // A denial gives a finding's code, and trying again would not help.
    type_ == "ReplicaFailure"
        && condition.is_true()
        && message.contains(RayMesh::GROUP)
        && !message.contains(": RM0")
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.resource().kind)
    }
}

#[derive(Deserialize)]
struct JustMeta {
    #[serde(default)]
    metadata: Meta,
}

#[derive(Default, Deserialize)]
struct JustStatus {
    status: JustConditions,
}

#[derive(Default, Deserialize)]
struct JustConditions {
    conditions: Vec<Condition>,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::Namespace,
        Self::Pod,
        Self::Service,
        Self::RayCluster,
        Self::RayService,
        Self::RayMesh,
        Self::Operator,
        Self::Istio(istio::IstioKind::PeerAuthentication),
        Self::Istio(istio::IstioKind::DestinationRule),
        Self::Istio(istio::IstioKind::VirtualService),
        Self::Istio(istio::IstioKind::EnvoyFilter),
        Self::Istio(istio::IstioKind::Sidecar),
        Self::Istio(istio::IstioKind::AuthorizationPolicy),
    ];

    pub fn resource(self) -> ApiResource {
        let (group, version, kind, plural) = match self {
            Self::Namespace => ("", "v1", "Namespace", "namespaces"),
            Self::Pod | Self::Operator => ("", "v1", "Pod", "pods"),
            Self::Service => ("", "v1", "Service", "services"),
            Self::RayCluster => ("ray.io", "v1", "RayCluster", "rayclusters"),
            Self::RayService => ("ray.io", "v1", "RayService", "rayservices"),
            Self::RayMesh => (RayMesh::GROUP, RayMesh::VERSION, RayMesh::KIND, RayMesh::PLURAL),
            Self::Istio(kind) => kind.coordinates().into(),
        };
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    }

    /// Narrows the watch, so that the API server sends only what raymesh would keep.
    pub fn label_selector(self) -> Option<String> {
        match self {
            Self::Pod => Some(format!("{} in (head,worker)", labels::NODE_TYPE)),
            Self::Operator => Some(format!("{}={}", Operator::LABEL.0, Operator::LABEL.1)),
            _ => None,
        }
    }

    /// The kind of a manifest, in any version of its group.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        Self::ALL.into_iter().find(|ours| {
            let resource = ours.resource();
            resource.group == group && resource.kind == kind
        })
    }

    /// `None` for an object that is of no interest, such as a Pod that is no Ray node.
    pub fn decode(self, json: &str) -> Result<Option<Object>, serde_json::Error> {
        Ok(Some(match self {
            Self::Namespace => {
                Object::Namespace(Arc::new(serde_json::from_str::<JustMeta>(json)?.metadata.trimmed()))
            }
            Self::Pod => {
                return Ok(RayPod::read(&serde_json::from_str(json)?).map(|pod| Object::Pod(Arc::new(pod))));
            }
            Self::Service => {
                let Service { metadata, mut spec } = serde_json::from_str(json)?;
                spec.ports.shrink_to_fit();
                Object::Service(Arc::new(Service { metadata: metadata.trimmed(), spec }))
            }
            Self::RayCluster => {
                let conditions =
                    serde_json::from_str::<JustStatus>(json).unwrap_or_default().status.conditions;
                Object::RayCluster(StoredCluster {
                    cluster: Arc::new(RayCluster::read(serde_json::from_str(json)?)),
                    is_waiting_for_us: conditions.iter().any(is_about_our_absence),
                    condition: conditions
                        .into_iter()
                        .find(|condition| condition.type_ == Condition::READY_ON_RAYCLUSTER),
                })
            }
            Self::RayService => {
                let service: manifest::RayService = serde_json::from_str(json)?;
                Object::RayService(Arc::new(ServeSettings::of(&service.spec)))
            }
            Self::Operator => {
                return Ok(Operator::read(&serde_json::from_str(json)?)
                    .map(|operator| Object::Operator(Arc::new(operator))));
            }
            Self::Istio(kind) => Object::Istio(kind, IstioEntry::decode(kind, json)?),
            Self::RayMesh => {
                let meta = serde_json::from_str::<JustMeta>(json)?.metadata;
                Object::RayMesh(StoredMesh {
                    owner_uid: ray::controller_of(&meta).map(|owner| owner.uid.clone()).unwrap_or_default(),
                    status: serde_json::from_str::<RayMesh>(json).unwrap_or_default().status,
                })
            }
        }))
    }
}
