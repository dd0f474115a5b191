//! The few kinds of write that the controller makes.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::api::Condition;
use crate::api::labels::MANAGER;
use crate::cache::{self, Kind};
use crate::model::k8s::JsonPatch;
use crate::model::kuberay::RayCluster;

const DEADLINE: Duration = Duration::from_secs(15);

/// The longest note on an Event, in bytes. The API server refuses a longer one.
const MAX_NOTE: usize = 1024;

#[derive(Debug)]
pub enum Write {
    Create {
        kind: Kind,
        name: String,
        manifest: Value,
    },
    Patch {
        kind: Kind,
        name: String,
        ops: JsonPatch,
    },
    Merge {
        kind: Kind,
        name: String,
        change: Value,
    },
    /// It is refused if the object has been replaced or edited since it was read.
    Delete {
        kind: Kind,
        name: String,
        uid: String,
        resource_version: String,
    },
    /// Sets our condition on the RayCluster, or takes it off.
    Condition(Option<Condition>),
    /// Records an Event that repeats a condition.
    Event(Subject, Condition),
    /// Makes a write to the `RayMesh`, and then records an Event on it. The two go together because the
    /// Event needs the object's uid, which is not known before the object is created.
    WithEvent(Box<Self>, Condition),
}

/// The object that an Event is about. `kubectl describe` finds an object's Events by its uid.
#[derive(Debug)]
pub enum Subject {
    RayCluster,
    RayMesh { uid: String },
}

#[derive(Debug, thiserror::Error)]
#[error("Cannot {what}: {cause}")]
pub struct Failure {
    what: String,
    cause: String,
}

impl Write {
    fn describe(&self) -> String {
        match self {
            Self::Create { kind, name, .. } => format!("create {kind} {name}"),
            Self::Patch { kind, name, .. } | Self::Merge { kind, name, .. } => {
                format!("update {kind} {name}")
            }
            Self::Delete { kind, name, .. } => format!("delete {kind} {name}"),
            Self::Condition(_) => "update the RayCluster's condition".to_owned(),
            Self::Event(..) => "record an Event".to_owned(),
            Self::WithEvent(write, _) => format!("{} and record an Event", write.describe()),
        }
    }

    pub async fn send(self, client: &Client, cluster: &RayCluster) -> Result<(), Failure> {
        let what = self.describe();
        tracing::debug!(
            cluster.meta.namespace,
            cluster = cluster.meta.name,
            what,
            "writing"
        );
        let cause = match tokio::time::timeout(DEADLINE, self.request(client, cluster)).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => cache::describe(&error),
            Err(elapsed) => elapsed.to_string(),
        };
        Err(Failure { what, cause })
    }

    /// Returns the uid of the object, if it was created or patched.
    async fn request(self, client: &Client, cluster: &RayCluster) -> kube::Result<Option<String>> {
        let meta = &cluster.meta;
        let api = |kind: Kind| {
            Api::<DynamicObject>::namespaced_with(client.clone(), &meta.namespace, &kind.resource())
        };
        let as_raymesh = PatchParams {
            field_manager: Some(MANAGER.to_owned()),
            ..PatchParams::default()
        };
        match self {
            Self::Create { kind, manifest, .. } => {
                let params = PostParams {
                    field_manager: Some(MANAGER.to_owned()),
                    ..PostParams::default()
                };
                let object = serde_json::from_value(manifest).map_err(kube::Error::SerdeError)?;
                Ok(api(kind).create(&params, &object).await?.metadata.uid)
            }
            Self::Patch { kind, name, ops } => {
                let patch = Patch::Json::<()>(ops.into_patch());
                Ok(api(kind)
                    .patch_metadata(&name, &as_raymesh, &patch)
                    .await?
                    .metadata
                    .uid)
            }
            Self::Merge { kind, name, change } => Ok(api(kind)
                .patch_metadata(&name, &as_raymesh, &Patch::Merge(change))
                .await?
                .metadata
                .uid),
            Self::Delete {
                kind,
                name,
                uid,
                resource_version,
            } => {
                let params = DeleteParams::default().preconditions(Preconditions {
                    uid: Some(uid),
                    resource_version: Some(resource_version),
                });
                api(kind).delete_opt(&name, &params).await.map(|_| None)
            }
            // Server-side apply merges conditions by type. A merge patch would wipe KubeRay's.
            Self::Condition(condition) => {
                let status = match condition {
                    Some(condition) => json!({"conditions": [condition]}),
                    None => json!({}),
                };
                let manifest =
                    json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "status": status});
                let params = PatchParams::apply(MANAGER).force();
                Ok(api(Kind::RayCluster)
                    .patch_status(&meta.name, &params, &Patch::Apply(manifest))
                    .await?
                    .metadata
                    .uid)
            }
            Self::Event(subject, condition) => record(client, cluster, subject, condition)
                .await
                .map(|()| None),
            Self::WithEvent(write, condition) => {
                let uid = Box::pin(write.request(client, cluster)).await?;
                if let Some(uid) = uid.clone() {
                    record(client, cluster, Subject::RayMesh { uid }, condition).await?;
                }
                Ok(uid)
            }
        }
    }
}

async fn record(
    client: &Client,
    cluster: &RayCluster,
    subject: Subject,
    condition: Condition,
) -> kube::Result<()> {
    let (resource, uid) = match subject {
        Subject::RayCluster => (Kind::RayCluster.resource(), cluster.meta.uid.clone()),
        Subject::RayMesh { uid } => (Kind::RayMesh.resource(), uid),
    };
    let subject = ObjectReference {
        api_version: Some(resource.api_version),
        kind: Some(resource.kind),
        namespace: Some(cluster.meta.namespace.clone()),
        name: Some(cluster.meta.name.clone()),
        uid: Some(uid),
        ..ObjectReference::default()
    };
    let type_ = if condition.is_true() {
        EventType::Normal
    } else {
        EventType::Warning
    };
    let mut note = condition.message;
    note.truncate(note.floor_char_boundary(MAX_NOTE));
    let event = Event {
        type_,
        reason: condition.reason,
        note: Some(note),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    Recorder::new(client.clone(), MANAGER.into())
        .publish(&event, &subject)
        .await
}
