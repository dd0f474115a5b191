//! The kinds of object that raymesh watches, and what the cache stores of each.

use std::sync::Arc;

use get_size2::GetSize;
use kube::api::{ApiResource, GroupVersionKind};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::http_ports::ExportedHttpPorts;
use super::istio_entry::IstioEntry;
use super::stored_cluster::StoredCluster;
use crate::api::{RayMesh, Status};
use crate::mesh::objects::{OwnedKind, OwnedRef, StoredObject};
use crate::mesh::snapshot::RayPod;
use crate::model::istio::IstioKind;
use crate::model::k8s::{Meta, Service};
use crate::model::kuberay::{
    JobSettings, Operator, OperatorLabel, ServeSettings, labels, manifest,
};

/// An object's namespace and name. For a Namespace, `namespace` is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Namespace,
    Pod,
    Service,
    RayCluster,
    RayJob,
    RayService,
    RayMesh,
    /// The Pods of KubeRay's operator. A label selector cannot express OR between keys, so each label has its
    /// own watch.
    Operator(OperatorLabel),
    Istio(IstioKind),
}

#[derive(Debug)]
pub enum Object {
    Namespace(Arc<Meta>),
    Pod(RayPod),
    Service(Arc<Service>),
    /// A Service that may lack some of its ports, with the listeners of them all.
    CutService(Arc<Service>, Option<ExportedHttpPorts>),
    RayCluster(StoredCluster),
    RayJob(Arc<JobSettings>),
    RayService(Arc<ServeSettings>),
    RayMesh(Box<StoredMesh>),
    Operator(Arc<Operator>),
    Istio(IstioKind, IstioEntry),
}

#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct StoredMesh {
    pub object: StoredObject,
    /// `None` if the status is absent or cannot be decoded. In both cases the controller rewrites it.
    pub status: Option<Status>,
}

impl From<OwnedKind> for Kind {
    fn from(kind: OwnedKind) -> Self {
        match kind.istio_kind() {
            Some(kind) => Self::Istio(kind),
            None if kind == OwnedKind::Service => Self::Service,
            None => Self::RayMesh,
        }
    }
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

impl Kind {
    pub const ALL: [Self; 16] = [
        Self::Namespace,
        Self::Pod,
        Self::Service,
        Self::RayCluster,
        Self::RayJob,
        Self::RayService,
        Self::RayMesh,
        Self::Operator(OperatorLabel::Component),
        Self::Operator(OperatorLabel::Name),
        Self::Istio(IstioKind::PeerAuthentication),
        Self::Istio(IstioKind::DestinationRule),
        Self::Istio(IstioKind::VirtualService),
        Self::Istio(IstioKind::EnvoyFilter),
        Self::Istio(IstioKind::Sidecar),
        Self::Istio(IstioKind::ServiceEntry),
        Self::Istio(IstioKind::AuthorizationPolicy),
    ];

    pub fn resource(self) -> ApiResource {
        let (group, version, kind, plural) = match self {
            Self::Namespace => ("", "v1", "Namespace", "namespaces"),
            Self::Pod | Self::Operator(_) => ("", "v1", "Pod", "pods"),
            Self::Service => ("", "v1", "Service", "services"),
            Self::RayCluster => ("ray.io", "v1", "RayCluster", "rayclusters"),
            Self::RayJob => ("ray.io", "v1", "RayJob", "rayjobs"),
            Self::RayService => ("ray.io", "v1", "RayService", "rayservices"),
            Self::RayMesh => (
                RayMesh::GROUP,
                RayMesh::VERSION,
                RayMesh::KIND,
                RayMesh::PLURAL,
            ),
            Self::Istio(kind) => kind.coordinates().into(),
        };
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    }

    /// Narrows the watch, so that the API server sends only what raymesh would keep.
    pub fn label_selector(self) -> Option<String> {
        match self {
            Self::Pod => Some(format!("{} in (head,worker)", labels::NODE_TYPE)),
            Self::Operator(label) => Some(label.selector()),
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

    /// Decodes the fields that raymesh reads, whatever their size.
    pub(super) fn decode_whole(self, json: &str) -> Result<Option<Object>, serde_json::Error> {
        let meta = || serde_json::from_str::<JustMeta>(json).map(|object| object.metadata);
        Ok(match self {
            Self::Namespace => Some(Object::Namespace(Arc::new(meta()?.trimmed()))),
            Self::Pod => RayPod::read(&serde_json::from_str(json)?).map(Object::Pod),
            Self::Service => Some(Object::Service(Arc::new(trimmed(serde_json::from_str(
                json,
            )?)))),
            Self::RayCluster => Some(Object::RayCluster(StoredCluster::decode(json)?)),
            Self::RayJob => {
                let job: manifest::RayJob<IgnoredAny> = serde_json::from_str(json)?;
                Some(Object::RayJob(Arc::new(JobSettings::of(
                    job.metadata,
                    &job.spec.unwrap_or_default(),
                ))))
            }
            Self::RayService => {
                let service: manifest::RayService<IgnoredAny> = serde_json::from_str(json)?;
                Some(Object::RayService(Arc::new(ServeSettings::of(
                    service.metadata,
                    &service.spec,
                ))))
            }
            Self::Operator(_) => Operator::read(&serde_json::from_str(json)?)
                .map(Arc::new)
                .map(Object::Operator),
            Self::Istio(kind) => Some(Object::Istio(kind, IstioEntry::decode(kind, json)?)),
            Self::RayMesh => Some(Object::RayMesh(Box::new(StoredMesh {
                object: StoredObject::new(
                    OwnedKind::RayMesh,
                    meta()?.without_unread_annotations(),
                    &serde_json::from_str(json)?,
                ),
                status: serde_json::from_str::<RayMesh>(json)
                    .unwrap_or_default()
                    .status,
            }))),
        })
    }
}

/// Trims a Service's metadata. A Service that may be raymesh's keeps what a patch to it needs.
fn trimmed(Service { metadata, spec }: Service) -> Service {
    let metadata = if OwnedRef::may_have_name(&metadata.name) {
        metadata.without_unread_annotations()
    } else {
        metadata.trimmed()
    };
    Service { metadata, spec }
}
