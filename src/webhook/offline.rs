//! Runs the webhook's logic on a manifest instead of a request, so that the CLI and the webhook always agree.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::mutate::mutate;
use super::state::Webhook;
use super::validate::{
    Examination, ExamineError, current_snapshot, examine, examine_workload, read_workload,
    snapshot_without_pods,
};
use super::wire::{Manifest, ObjectVersion, Request, Subject, Verdict};
use crate::cache::Key;
use crate::mesh::cluster::IncomingPod;
use crate::mesh::snapshot::{RayPod, Snapshot};
use crate::model::k8s::{Job, JsonPatch, Pod, Service};
use crate::model::kuberay::{NodeOf, RayCluster, Workload};
use crate::model::ray::NodeKind;

/// The Ray Pods among some manifests.
pub struct PodsByCluster(BTreeMap<Key, Vec<Pod>>);

impl FromIterator<Pod> for PodsByCluster {
    fn from_iter<I: IntoIterator<Item = Pod>>(pods: I) -> Self {
        let mut by_cluster: BTreeMap<Key, Vec<Pod>> = BTreeMap::new();
        for pod in pods {
            if let Some(place) = NodeOf::pod(&pod) {
                by_cluster
                    .entry(Key::new(&pod.metadata.namespace, place.cluster))
                    .or_default()
                    .push(pod);
            }
        }
        Self(by_cluster)
    }
}

impl PodsByCluster {
    fn of(&self, cluster: &RayCluster) -> &[Pod] {
        match self
            .0
            .get(&Key::new(&cluster.meta.namespace, &cluster.meta.name))
        {
            Some(pods) => pods,
            None => &[],
        }
    }
}

impl Webhook {
    /// Checks a manifest. As at apply time, no Pod counts as running: the `pods` of its cluster only show what
    /// KubeRay makes of its templates.
    pub async fn examine(
        &self,
        manifest: &Manifest<'_>,
        pods: &PodsByCluster,
    ) -> Result<Examination, ExamineError> {
        let Some(workload) = workload_with_cluster(manifest)? else {
            return examine(self, &Request::creating(manifest), ObjectVersion::New).await;
        };
        let mut snapshot = snapshot_without_pods(self, &workload).await?;
        for pod in pods.of(&snapshot.cluster) {
            add_new_pod(&mut snapshot, pod);
        }
        Ok(examine_workload(self, &workload, snapshot))
    }

    /// The snapshot that the controller would have of the manifest's cluster, or `None` unless it is a Ray
    /// resource that describes a cluster. A Pod counts as running if it is in the index or was admitted.
    pub async fn snapshot(
        &self,
        manifest: &Manifest<'_>,
        pods: &PodsByCluster,
    ) -> Result<Option<Snapshot>, ExamineError> {
        let Some(workload) = workload_with_cluster(manifest)? else {
            return Ok(None);
        };
        let mut snapshot = current_snapshot(self, &workload).await?;
        let mut running = snapshot.pods.clone();
        let indexed: HashSet<Arc<str>> = running.iter().map(|pod| Arc::clone(&pod.name)).collect();
        let mut new_pods = Vec::new();
        for pod in pods.of(&snapshot.cluster) {
            let Some(ray_pod) = RayPod::read(pod) else {
                continue;
            };
            if indexed.contains(&ray_pod.name) {
                continue;
            }
            if ray_pod.setup.level.is_none() {
                new_pods.push(pod);
            } else if ray_pod.belongs_to(&snapshot.cluster.meta.uid) {
                running.push(Arc::new(ray_pod));
            }
        }
        running.sort_by_key(|pod| pod.setup.kind != NodeKind::Head);
        snapshot.set_pods(running);
        for pod in new_pods {
            add_new_pod(&mut snapshot, pod);
        }
        Ok(Some(snapshot))
    }

    /// The patch that admission would apply, or `None` for a kind that raymesh never patches.
    pub async fn patch(&self, manifest: &Manifest<'_>) -> Result<Option<JsonPatch>, ExamineError> {
        let request = Request::creating(manifest);
        // Admission's verdict on an object that it cannot decode omits the cause, so decode it here first.
        match request.subject() {
            Subject::Pod => _ = request.pod()?,
            Subject::Service => _ = request.view::<Service>(ObjectVersion::New)?,
            Subject::Job => _ = request.view::<Job>(ObjectVersion::New)?,
            Subject::Workload(_) | Subject::Other => return Ok(None),
        }
        match mutate(self, &request).await {
            Verdict::Patched(ops) => Ok(Some(ops)),
            _ => Ok(Some(JsonPatch::default())),
        }
    }
}

/// The manifest as a Ray resource, if it is one that describes a cluster.
fn workload_with_cluster(manifest: &Manifest) -> Result<Option<Workload>, ExamineError> {
    let request = Request::creating(manifest);
    let Subject::Workload(kind) = request.subject() else {
        return Ok(None);
    };
    let workload = read_workload(&request, kind, ObjectVersion::New)?;
    if workload.cluster.is_none() {
        return Ok(None);
    }
    Ok(Some(workload))
}

fn add_new_pod(snapshot: &mut Snapshot, pod: &Pod) {
    if let Some(place) = NodeOf::pod(pod)
        && let Some(incoming) = IncomingPod::read(pod, place)
    {
        snapshot.add_new_pod(incoming.as_new_pod());
    }
}
