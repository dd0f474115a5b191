//! How many Services KubeRay makes for a Ray resource.

use std::collections::HashMap;

use super::cluster::RayCluster;
use super::labels;
use super::relations::{controller_of, selected_cluster};
use crate::model::k8s::Service;

/// The annotation that gives a RayCluster a Service for Serve.
const ENABLE_SERVE_SERVICE: &str = "ray.io/enable-serve-service";

/// How many Services KubeRay still needs for a namespace's running clusters and their owners. It starts
/// no Pod, job or Serve application while one of theirs is missing.
pub fn services_to_come<'a>(
    clusters: impl Iterator<Item = &'a RayCluster>,
    existing: impl Iterator<Item = &'a Service>,
) -> usize {
    let mut by_owner: HashMap<(&str, &str), usize> = HashMap::new();
    for cluster in clusters {
        if cluster.is_suspended || cluster.is_managed_elsewhere || cluster.meta.is_terminating() {
            continue;
        }
        let is_multi_host = cluster.groups().any(|group| group.hosts > 1);
        let serves = cluster.meta.annotation(ENABLE_SERVE_SERVICE) == Some("true");
        let count = 1 + usize::from(is_multi_host) + usize::from(serves);
        by_owner.insert(("RayCluster", &cluster.meta.name), count);
        if let Some(job) = cluster.ray_job() {
            by_owner.insert(("RayJob", job), 1);
        }
        if let Some(service) = cluster.ray_service() {
            by_owner.insert(("RayService", service), 2);
        }
    }
    for service in existing {
        let owner = match (controller_of(&service.metadata), selected_cluster(service)) {
            (Some(owner), _) => (owner.kind.as_str(), owner.name.as_str()),
            // KubeRay reuses a restored Service, which has no owner.
            (None, Some(cluster)) if service.metadata.label(labels::IDENTIFIER).is_some() => {
                ("RayCluster", cluster)
            }
            (None, _) => continue,
        };
        if let Some(count) = by_owner.get_mut(&owner) {
            *count = count.saturating_sub(1);
        }
    }
    by_owner.values().sum()
}
