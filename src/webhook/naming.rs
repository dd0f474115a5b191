//! Finds a free name for a Pod.
//!
//! Kubernetes admits two Pods with one host name, and they break each other. Replicas share no
//! memory and a cache lags, so only a consistent read can say that a numbered name is free. That is
//! exact because KubeRay creates a cluster's Pods one at a time.

use crate::cache::{PodIndex, Reader, Unavailable};
use crate::mesh::cluster::Hostname;
use crate::mesh::names::{Naming, Sequence};
use crate::model::kuberay::RayCluster;

/// Up to this many Pods, the host names of all of them are listed from the API server. With more, a list is
/// avoided or narrowed, since it slows each admission in proportion to the Pods of the namespace.
const FEW_PODS: usize = 64;

/// How many names that are free in the cache are checked in one API read, lowest first. Several are checked
/// because the cache may lack the newest Pods.
const CANDIDATES: usize = 8;

/// Chooses a Pod's host name. `seed` is used for a unique name, and must differ between requests.
pub async fn choose(reader: &Reader, cluster: &RayCluster, naming: Naming, seed: &str) -> Hostname {
    let (sequence, stable) = match &naming {
        Naming::Keep => return Hostname::Unchanged,
        Naming::DashedIp => return Hostname::DashedIp,
        Naming::Unique(sequence) => (sequence, Ok(None)),
        Naming::Indexed(sequence, name) => (sequence, if_free(reader, cluster, name).await),
        Naming::LowestFree(sequence) => (sequence, lowest_free(reader, cluster, sequence).await),
    };
    match stable {
        Ok(Some(name)) => return Hostname::Stable(name),
        Ok(None) => {}
        Err(error) => {
            let meta = &cluster.meta;
            tracing::warn!(meta.namespace, cluster = meta.name, %error, "cannot confirm a stable name; giving a unique one");
        }
    }
    match free_in_cache(reader, cluster, sequence.unique(seed), 1).pop() {
        Some(name) => Hostname::Unique(name),
        None => Hostname::Unchanged,
    }
}

/// Returns `name` if no Pod has it. KubeRay gives an index to only one living Pod, so any holder is an old
/// Pod, which a working watch has already delivered. A cached holder may since have been deleted, so that
/// case is confirmed with the API server.
async fn if_free(
    reader: &Reader,
    cluster: &RayCluster,
    name: &String,
) -> Result<Option<String>, Unavailable> {
    let is_cached = reader
        .index()
        .pod_index(cluster)
        .is_some_and(|pod_index| pod_index.holds(name));
    if is_cached || !reader.follows_pods() {
        let held = reader
            .held_hostnames(cluster, Some(std::slice::from_ref(name)))
            .await?;
        if held.contains(name) {
            return Ok(None);
        }
    }
    Ok(Some(name.clone()))
}

async fn lowest_free(
    reader: &Reader,
    cluster: &RayCluster,
    sequence: &Sequence,
) -> Result<Option<String>, Unavailable> {
    let namespace = &cluster.meta.namespace;
    let is_crowded = reader.index().count_ray_pods(namespace) > FEW_PODS;
    if is_crowded && reader.has_every_pod(namespace).await? {
        return Ok(free_in_cache(reader, cluster, sequence.stable(), 1).pop());
    }
    if reader.index().pod_index(cluster).map_or(0, PodIndex::len) > FEW_PODS {
        let candidates = free_in_cache(reader, cluster, sequence.stable(), CANDIDATES);
        if !candidates.is_empty() {
            let held = reader.held_hostnames(cluster, Some(&candidates)).await?;
            if let Some(name) = candidates.into_iter().find(|name| !held.contains(name)) {
                return Ok(Some(name));
            }
        }
    }
    let held = reader.held_hostnames(cluster, None).await?;
    Ok(sequence.stable().find(|name| !held.contains(name)))
}

fn free_in_cache(
    reader: &Reader,
    cluster: &RayCluster,
    names: impl Iterator<Item = String>,
    count: usize,
) -> Vec<String> {
    let index = reader.index();
    let pod_index = index.pod_index(cluster);
    names
        .filter(|name| !pod_index.is_some_and(|pod_index| pod_index.holds(name)))
        .take(count)
        .collect()
}
