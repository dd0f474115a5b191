//! One reconcile of one cluster: compare what is with what should be, and write only the difference.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use serde_json::json;

use super::diff::diff;
use super::lease::Leadership;
use super::observed::Observed;
use super::status;
use super::status::StoredStatus;
use super::writes::{Failure, Write};
use crate::cache::{Kind, StaleKinds};
use crate::mesh::cluster::{self, ServicePatch};
use crate::mesh::objects::{OwnedObject, OwnedRef, StoredObject};
use crate::mesh::snapshot::{Ownership, Settings, Snapshot, mesh_service_name};
use crate::model::kuberay::RayCluster;

pub struct Reconcile<'a> {
    pub client: &'a Client,
    pub leadership: &'a Leadership,
    pub settings: &'a Arc<Settings>,
    pub stale: StaleKinds,
    /// Whether the last reconcile of this cluster failed.
    pub is_retry: bool,
    pub may_wake: bool,
}

#[derive(Default)]
pub struct ReconcileResult {
    pub writes: u32,
    pub pods: usize,
    /// The first write that failed.
    pub failure: Option<Failure>,
    /// Whether KubeRay has yet to notice that the webhook is back.
    pub is_waiting: bool,
    /// Whether writes were left out, because the Lease may be another replica's.
    pub is_interrupted: bool,
}

impl Reconcile<'_> {
    pub async fn run(&self, observed: Observed) -> ReconcileResult {
        let Observed {
            stored,
            snapshot,
            owned_refs,
            raymesh,
            previous_status,
        } = observed;
        let cluster = &stored.cluster;
        let mut result = ReconcileResult {
            pods: snapshot.pods.len(),
            is_waiting: stored.is_waiting_for_us,
            ..ReconcileResult::default()
        };
        let wake = if self.may_wake {
            wake_kuberay(&snapshot)
        } else {
            None
        };
        let mut desired = cluster::desired(snapshot, self.settings);

        let mut writes = desired
            .objects
            .map(|objects| object_writes(cluster, &objects, &owned_refs))
            .unwrap_or_default();
        // With stale Pods nothing is updated or deleted, since another replica may have written newer addresses.
        if self.stale.contains(Kind::Pod) {
            writes.retain(|write| matches!(write, Write::Create { .. }));
        }
        for ServicePatch { name, ops } in desired.service_patches {
            writes.push(Write::Patch {
                kind: Kind::Service,
                name,
                ops,
            });
        }
        self.send(writes, cluster, &mut result).await;

        // A first failure is most often a race with the cache, so only a repeated one reaches the status.
        if result.failure.is_none() || self.is_retry {
            if let (Some(status), Some(failure)) = (&mut desired.status, &result.failure) {
                status.record_write_failure(&failure.to_string());
            }
            if let Some(status) = &mut desired.status
                && !self.stale.is_empty()
            {
                status.record_stale_cache(&self.stale.to_string());
            }
            let current = StoredStatus {
                raymesh: raymesh.as_ref(),
                status: previous_status.as_ref(),
                condition: stored.condition.as_ref(),
                generation: stored.generation,
            };
            let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
            self.send(
                status::writes(cluster, desired.status, &current, &now),
                cluster,
                &mut result,
            )
            .await;
        }
        self.send(wake, cluster, &mut result).await;
        result
    }

    async fn send(
        &self,
        writes: impl IntoIterator<Item = Write>,
        cluster: &RayCluster,
        result: &mut ReconcileResult,
    ) {
        for write in writes {
            if result.is_interrupted || !self.leadership.may_write().await {
                result.is_interrupted = true;
                return;
            }
            result.writes += 1;
            if let Err(failure) = write.send(self.client, cluster).await {
                result.failure.get_or_insert(failure);
            }
        }
    }
}

fn object_writes(
    cluster: &RayCluster,
    wanted: &[OwnedObject],
    owned_refs: &[(OwnedRef, Option<StoredObject>)],
) -> Vec<Write> {
    let write_for = |(owned_ref, current): &(OwnedRef, Option<StoredObject>)| {
        let wanted = wanted.iter().find(|object| object.owned_ref == *owned_ref);
        diff(&cluster.meta, owned_ref, wanted, current.as_ref())
    };
    owned_refs.iter().filter_map(write_for).collect()
}

/// Makes KubeRay try again at once, by a write to a Service that its RayCluster controls. After failed
/// creations it would otherwise back off for up to 17 minutes.
fn wake_kuberay(snapshot: &Snapshot) -> Option<Write> {
    let cluster = &snapshot.cluster;
    let service = [
        mesh_service_name(&cluster.meta.name),
        cluster.head_service_name(),
    ]
    .iter()
    .filter_map(|name| snapshot.service_named(name))
    .find(|service| Ownership::of(&service.metadata, &cluster.meta) == Ownership::Owned)?;
    let annotations = json!({"raymesh.dev/woken-at": Timestamp::now().to_string()});
    let change = json!({"metadata": {"annotations": annotations}});
    Some(Write::Merge {
        kind: Kind::Service,
        name: service.metadata.name.clone(),
        change,
    })
}
