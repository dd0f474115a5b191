//! One reconcile of one cluster: it sends the writes of a [`Pass`], and reports how they ended.

use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use serde_json::json;

use super::disputes::{Cause, Disputes};
use super::lease::Leadership;
use super::pass::{Change, Faults, Observed, Pass, Target, diff};
use super::quota::Quotas;
use super::schedule::{Outcome, Throttle};
use super::writes::{Failure, Write};
use crate::api::Refused;
use crate::cache::{self, Key, Kind, Reader};
use crate::mesh::objects::OwnedRef;
use crate::mesh::snapshot::{Ownership, Snapshot, mesh_service_name};
use crate::model::k8s::Meta;

/// How long the writes may take for their failure to be a lost race, which is not worth reporting.
const SLOW: Duration = Duration::from_secs(5);

/// How long the read that explains a dispute may delay the write. It is within the Lease's margin.
const READ_DEADLINE: Duration = Duration::from_secs(2);

pub struct Reconcile<'a> {
    pub client: &'a Client,
    pub reader: &'a Reader,
    pub leadership: &'a Leadership,
    pub quotas: &'a Quotas,
}

impl Reconcile<'_> {
    pub async fn run(
        &self,
        key: &Key,
        throttle: &mut Throttle,
        disputes: &mut Disputes,
    ) -> Outcome {
        // Take the copy in a separate statement, so that the index's lock is released before planning.
        let observed = Observed::take(&self.reader.index(), key, &self.reader.settings);
        let Some(observed) = observed else {
            return self.delete_orphaned_status(key).await;
        };
        let cluster = observed.stored.cluster.clone();
        let mut outcome = Outcome {
            pods: observed.snapshot.pods.len(),
            is_waiting: observed.stored.is_waiting_for_us,
            ..Outcome::default()
        };
        let now = Instant::now();
        let wake = if outcome.is_waiting && throttle.may_wake(now) {
            wake_kuberay(&observed.snapshot)
        } else {
            None
        };
        let Pass {
            mut changes,
            status,
        } = Pass::plan(observed, &self.reader.settings, &self.reader.stale_kinds());
        disputes.hold_back(&mut changes, now);
        if !changes.is_empty() && !self.may_write(&mut outcome).await {
            return outcome;
        }

        // The writes are concurrent, so that a slow one does not keep a new node out of the EnvoyFilter.
        let sent = join_all(
            changes
                .iter()
                .map(|change| self.change(change, &cluster.meta, disputes)),
        )
        .await;
        let mut faults = Faults {
            are_lasting: throttle.is_failing() || now.elapsed() > SLOW,
            ..Faults::default()
        };
        for (change, result) in changes.iter().zip(sent) {
            match result {
                Ok(cause) => disputes.record(change, cause, Instant::now()),
                Err(failure) => faults.failures.push((failure, change.creates())),
            }
        }
        faults.dispute = disputes.harmful().map(|cause| cause.message.clone());
        outcome.writes = changes.len();
        outcome.failure = faults
            .failures
            .first()
            .map(|(failure, _)| failure.to_string());
        outcome.next_dispute = disputes.next_look(now);

        let time = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        for write in status.writes(&faults, &time).into_iter().chain(wake) {
            self.send(&write, &cluster.meta, &mut outcome).await;
        }
        outcome
    }

    /// Makes one change, and returns what undoes it, if that has just been found.
    async fn change(
        &self,
        change: &Change,
        cluster: &Meta,
        disputes: &Disputes,
    ) -> Result<Option<Cause>, Failure> {
        if change.creates() == Some(Refused::Service) {
            let service = Key::new(&cluster.namespace, &change.target.name);
            let claim = self.quotas.claim(self.client, self.reader, service).await;
            claim.map_err(|cause| change.write.failure(cause, true))?;
        }
        let by_client = if disputes.needs_cause(change) {
            self.find_cause(change, &cluster.namespace).await
        } else {
            None
        };
        let stored = change.write.send(self.client, cluster).await?;
        if stored.is_null() {
            return Ok(by_client);
        }
        Ok(Cause::at_admission(change, &stored).or(by_client))
    }

    /// Reads an object, since the cache has only its hash. The read is a list, which the chart already allows.
    async fn find_cause(&self, change: &Change, namespace: &str) -> Option<Cause> {
        let Target { kind, name, .. } = &change.target;
        let client = cache::with_deadline(self.client.clone(), READ_DEADLINE);
        let api = Api::<DynamicObject>::namespaced_with(client, namespace, &kind.resource());
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        let stored = api.list(&params).await.ok()?.items.pop();
        Some(Cause::of_client(
            change,
            stored.map(|stored| json!(stored)).as_ref(),
        ))
    }

    /// Deletes a `RayMesh` that has neither a cluster nor an owner, as after `--cascade=orphan`. The cluster's
    /// other objects stay for its orphaned Pods.
    async fn delete_orphaned_status(&self, key: &Key) -> Outcome {
        let mut outcome = Outcome::default();
        let owned_ref = OwnedRef::of_status(&key.name);
        let orphan = {
            let index = self.reader.index();
            let is_gone = index.cluster(&key.namespace, &key.name).is_none();
            let stored = index.stored(&key.namespace, &owned_ref);
            stored.filter(|stored| is_gone && stored.meta.controller().is_none())
        };
        if let Some(orphan) = &orphan
            && let Some(write) = diff(&orphan.meta, &owned_ref, None, Some(orphan))
        {
            self.send(&write, &orphan.meta, &mut outcome).await;
        }
        outcome
    }

    async fn send(&self, write: &Write, cluster: &Meta, outcome: &mut Outcome) {
        if !self.may_write(outcome).await {
            return;
        }
        outcome.writes += 1;
        if let Err(failure) = write.send(self.client, cluster).await {
            outcome.failure.get_or_insert(failure.to_string());
        }
    }

    async fn may_write(&self, outcome: &mut Outcome) -> bool {
        outcome.is_interrupted = outcome.is_interrupted || !self.leadership.may_write().await;
        !outcome.is_interrupted
    }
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
