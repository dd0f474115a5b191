//! The few kinds of write that the controller makes.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::api::Condition;
use crate::api::labels::MANAGER;
use crate::cache::{self, Kind};
use crate::model::k8s::{JsonPatch, Meta};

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
    /// Records an Event on the RayCluster that repeats a condition.
    Event(Condition),
    /// Makes a write, and then records an Event on the object that it wrote. The two go together because
    /// the Event needs the object's uid, and must not tell of a status that was never stored.
    WithEvent(Box<Self>, Condition),
}

#[derive(Debug, thiserror::Error)]
#[error("Cannot {what}: {cause}")]
pub struct Failure {
    what: String,
    cause: String,
    /// Whether the request was judged and rejected, as opposed to lost, late or in conflict with another.
    pub is_refusal: bool,
}

impl Write {
    pub fn is_creation(&self) -> bool {
        matches!(self, Self::Create { .. })
    }

    pub fn failure(&self, cause: String, is_refusal: bool) -> Failure {
        Failure {
            what: self.describe(),
            cause,
            is_refusal,
        }
    }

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

    /// Makes the write in the namespace of a RayCluster. Returns the object as it was stored, or `null`.
    pub async fn send(&self, client: &Client, cluster: &Meta) -> Result<Value, Failure> {
        tracing::debug!(
            cluster.namespace,
            cluster = cluster.name,
            what = self.describe(),
            "writing"
        );
        match tokio::time::timeout(DEADLINE, self.request(client, cluster)).await {
            Ok(Ok(stored)) => Ok(stored),
            Ok(Err(error)) => Err(self.failure(cache::describe(&error), is_refusal(&error))),
            Err(elapsed) => Err(self.failure(elapsed.to_string(), false)),
        }
    }

    async fn request(&self, client: &Client, cluster: &Meta) -> kube::Result<Value> {
        let api = |kind: Kind| {
            Api::<DynamicObject>::namespaced_with(
                client.clone(),
                &cluster.namespace,
                &kind.resource(),
            )
        };
        // An EnvoyFilter takes megabytes as a tree, so it is not copied into or out of a `DynamicObject`.
        let raw = |kind: Kind| Request::new(api(kind).resource_url());
        let send = |request: Result<_, _>| async {
            client
                .request(request.map_err(kube::Error::BuildRequest)?)
                .await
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
                send(raw(*kind).create(&params, manifest.to_string().into())).await
            }
            Self::Patch { kind, name, ops } => {
                let request = raw(*kind).patch(
                    name,
                    &as_raymesh,
                    &Patch::Json::<()>(ops.clone().into_patch()),
                );
                send(request).await
            }
            Self::Merge { kind, name, change } => {
                send(raw(*kind).patch(name, &as_raymesh, &Patch::Merge(change))).await
            }
            Self::Delete {
                kind,
                name,
                uid,
                resource_version,
            } => {
                let params = DeleteParams::default().preconditions(Preconditions {
                    uid: Some(uid.clone()),
                    resource_version: Some(resource_version.clone()),
                });
                api(*kind)
                    .delete_opt(name, &params)
                    .await
                    .map(|_| Value::Null)
            }
            // Server-side apply merges conditions by type, whereas a merge patch would wipe KubeRay's. An
            // empty list takes ours off. An empty status would become `null` if ours is all that it holds,
            // which the API server refuses.
            Self::Condition(condition) => {
                let status = json!({"conditions": condition.as_slice()});
                let manifest =
                    json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "status": status});
                let params = PatchParams::apply(MANAGER).force();
                let clusters = api(Kind::RayCluster);
                clusters
                    .patch_status(&cluster.name, &params, &Patch::Apply(manifest))
                    .await?;
                Ok(Value::Null)
            }
            Self::Event(condition) => {
                record(client, cluster, Kind::RayCluster, &cluster.uid, condition).await?;
                Ok(Value::Null)
            }
            Self::WithEvent(write, condition) => {
                let stored = Box::pin(write.request(client, cluster)).await?;
                if matches!(**write, Self::Condition(_)) {
                    let (ready, reason) = (condition.is_true(), &condition.reason);
                    tracing::info!(
                        cluster.namespace,
                        cluster = cluster.name,
                        ready,
                        reason,
                        "readiness changed"
                    );
                    record(client, cluster, Kind::RayCluster, &cluster.uid, condition).await?;
                } else if let Some(uid) = stored.pointer("/metadata/uid").and_then(Value::as_str) {
                    record(client, cluster, Kind::RayMesh, uid, condition).await?;
                }
                Ok(Value::Null)
            }
        }
    }
}

/// A quota answers 403, a policy 403 or 422, and a webhook 400 unless it chooses another code.
fn is_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if [400, 403, 422].contains(&status.code))
}

/// Records an Event on the object of this kind that has the cluster's name. `kubectl describe` finds an
/// object's Events by its uid.
async fn record(
    client: &Client,
    cluster: &Meta,
    kind: Kind,
    uid: &str,
    condition: &Condition,
) -> kube::Result<()> {
    let resource = kind.resource();
    let subject = ObjectReference {
        api_version: Some(resource.api_version),
        kind: Some(resource.kind),
        namespace: Some(cluster.namespace.clone()),
        name: Some(cluster.name.clone()),
        uid: Some(uid.to_owned()),
        ..ObjectReference::default()
    };
    let type_ = if condition.is_true() {
        EventType::Normal
    } else {
        EventType::Warning
    };
    let mut note = condition.message.clone();
    note.truncate(note.floor_char_boundary(MAX_NOTE));
    let event = Event {
        type_,
        reason: condition.reason.clone(),
        note: Some(note),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    Recorder::new(client.clone(), MANAGER.into())
        .publish(&event, &subject)
        .await
}
