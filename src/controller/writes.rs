//! The few kinds of write that the controller makes.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::api::Condition;
use crate::api::labels::MANAGER;
use crate::index::Kind;
use crate::k8s::JsonPatch;
use crate::ray::RayCluster;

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
    Event(Condition),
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
            Self::Event(_) => "record an Event".to_owned(),
        }
    }

    pub async fn send(self, client: &Client, cluster: &RayCluster) -> Result<(), Failure> {
        let what = self.describe();
        tracing::debug!(cluster.meta.namespace, cluster = cluster.meta.name, what, "writing");
        let cause = match tokio::time::timeout(DEADLINE, self.request(client, cluster)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(kube::Error::Api(status))) => status.message,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        Err(Failure { what, cause })
    }

    async fn request(self, client: &Client, cluster: &RayCluster) -> kube::Result<()> {
        let meta = &cluster.meta;
        let api = |kind: Kind| {
            Api::<DynamicObject>::namespaced_with(client.clone(), &meta.namespace, &kind.resource())
        };
        match self {
            Self::Create { kind, manifest, .. } => {
                let params = PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() };
                api(kind)
                    .create(&params, &serde_json::from_value(manifest).map_err(kube::Error::SerdeError)?)
                    .await?;
            }
            Self::Patch { kind, name, ops } => {
                let params =
                    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
                let patch = ops.into_patch().map_err(kube::Error::SerdeError)?;
                api(kind).patch_metadata(&name, &params, &Patch::Json::<()>(patch)).await?;
            }
            Self::Merge { kind, name, change } => {
                let params =
                    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
                api(kind).patch_metadata(&name, &params, &Patch::Merge(change)).await?;
            }
            Self::Delete { kind, name, uid, resource_version } => {
                let params = DeleteParams::default().preconditions(Preconditions {
                    uid: Some(uid),
                    resource_version: Some(resource_version),
                });
                api(kind).delete_opt(&name, &params).await?;
            }
            // Server-side apply merges conditions by type. A merge patch would wipe KubeRay's.
            Self::Condition(condition) => {
                let status = condition.map_or(json!({}), |condition| json!({"conditions": [condition]}));
                let manifest = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "status": status});
                api(Kind::RayCluster)
                    .patch_status(&meta.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(manifest))
                    .await?;
            }
            Self::Event(condition) => record(client, cluster, condition).await?,
        }
        Ok(())
    }
}

async fn record(client: &Client, cluster: &RayCluster, condition: Condition) -> kube::Result<()> {
    let subject = ObjectReference {
        api_version: Some("ray.io/v1".to_owned()),
        kind: Some("RayCluster".to_owned()),
        namespace: Some(cluster.meta.namespace.clone()),
        name: Some(cluster.meta.name.clone()),
        uid: Some(cluster.meta.uid.clone()),
        ..ObjectReference::default()
    };
    let type_ = if condition.is_true() { EventType::Normal } else { EventType::Warning };
    let mut note = condition.message;
    note.truncate(note.floor_char_boundary(MAX_NOTE));
    let event = Event {
        type_,
        reason: condition.reason,
        note: Some(note),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    Recorder::new(client.clone(), MANAGER.into()).publish(&event, &subject).await
}
