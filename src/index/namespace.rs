//! The contents of one namespace, and their indices. Each change names the clusters that it touches.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::kind::StoredMesh;
use super::pods::PodIndex;
use super::stored_cluster::StoredCluster;
use crate::k8s::{Meta, Service};
use crate::owned::Slot;
use crate::plan::{Ownership, RayPod, mesh_service_name};
use crate::ray::{self, JobSettings, RayCluster, ServeSettings};

pub type ByName<T> = BTreeMap<String, T>;

#[derive(Debug, Default)]
pub struct NamespaceIndex {
    pub meta: Option<Arc<Meta>>,
    pub clusters: ByName<StoredCluster>,
    pub meshes: ByName<Box<StoredMesh>>,
    pub ray_jobs: ByName<Arc<JobSettings>>,
    pub ray_services: ByName<Arc<ServeSettings>>,
    pub pods: ByName<Arc<RayPod>>,
    /// The same Pods, by cluster.
    pub pods_by_cluster: ByName<PodIndex>,
    pub services: ByName<Arc<Service>>,
    /// The same Services, by the cluster that their selector names, or else under "".
    pub services_by_cluster: ByName<ByName<Arc<Service>>>,
}

impl NamespaceIndex {
    pub fn is_empty(&self) -> bool {
        self.meta.is_none()
            && self.clusters.is_empty()
            && self.meshes.is_empty()
            && self.ray_jobs.is_empty()
            && self.ray_services.is_empty()
            && self.pods.is_empty()
            && self.services.is_empty()
    }

    fn clusters_where(&self, test: impl Fn(&RayCluster) -> bool) -> Vec<String> {
        self.clusters
            .iter()
            .filter(|(_, stored)| test(&stored.cluster))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// The clusters whose Pods a Service selects, or whose mesh Service's or head Service's name it has.
    pub fn clusters_affected_by(&self, service: &Service) -> Vec<Arc<RayCluster>> {
        let name = &service.metadata.name;
        let selected = ray::selected_cluster(service);
        let is_selected = |cluster: &RayCluster| match selected {
            Some(selected) => cluster.meta.name == selected,
            None => cluster.groups().any(|group| service.selects(&group.node.labels)),
        };
        let is_named_for = |cluster: &RayCluster| {
            cluster.has_head_service_name(name)
                || (Slot::may_have_name(name) && mesh_service_name(&cluster.meta.name) == *name)
        };
        let clusters = self.clusters.values().map(|stored| &stored.cluster);
        clusters.filter(|cluster| is_selected(cluster) || is_named_for(cluster)).cloned().collect()
    }

    /// The Services that may select a cluster's Pods or have the name of one of its own. Those of an
    /// earlier cluster of the same name are as good as gone.
    pub fn services_around(&self, cluster: &RayCluster) -> Vec<Arc<Service>> {
        let selecting =
            |cluster| self.services_by_cluster.get(cluster).into_iter().flat_map(BTreeMap::values);
        let by_other_labels =
            selecting("").filter(|service| cluster.groups().any(|group| service.selects(&group.node.labels)));
        let mut services: Vec<Arc<Service>> =
            selecting(&cluster.meta.name).chain(by_other_labels).cloned().collect();
        for name in [mesh_service_name(&cluster.meta.name), cluster.head_service_name()] {
            if services.iter().all(|service| service.metadata.name != name) {
                services.extend(self.services.get(&name).cloned());
            }
        }
        services.retain(|service| Ownership::of(&service.metadata, &cluster.meta) != Ownership::Predecessor);
        services
    }

    pub fn set_meta(&mut self, meta: Option<Arc<Meta>>) -> Vec<String> {
        let changed = self.meta != meta;
        self.meta = meta;
        self.clusters_where(|_| changed)
    }

    pub fn set_ray_job(&mut self, name: &str, job: Option<Arc<JobSettings>>) -> Vec<String> {
        let changed = put(&mut self.ray_jobs, name, job);
        self.clusters_where(|cluster| changed && cluster.ray_job() == Some(name))
    }

    pub fn set_ray_service(&mut self, name: &str, serve: Option<Arc<ServeSettings>>) -> Vec<String> {
        let changed = put(&mut self.ray_services, name, serve);
        self.clusters_where(|cluster| changed && cluster.ray_service() == Some(name))
    }

    pub fn set_pod(&mut self, name: &str, new: Option<Arc<RayPod>>) -> Vec<String> {
        let old = self.pods.get(name).cloned();
        if !put(&mut self.pods, name, new.clone()) {
            return Vec::new();
        }
        let touched = old.iter().chain(&new).map(|pod| pod.cluster.clone()).collect();
        if let Some(old) = old
            && let Some(pod_index) = self.pods_by_cluster.get_mut(&old.cluster)
        {
            pod_index.remove(name);
            if pod_index.is_empty() {
                self.pods_by_cluster.remove(&old.cluster);
            }
        }
        if let Some(new) = new {
            self.pods_by_cluster.entry(new.cluster.clone()).or_default().insert(new);
        }
        touched
    }

    pub fn set_service(&mut self, name: &str, mut new: Option<Arc<Service>>) -> Vec<String> {
        let old = self.services.get(name).cloned();
        if let (Some(old), Some(new)) = (&old, &mut new) {
            Arc::make_mut(new).metadata.remember_controller(&old.metadata);
        }
        if !put(&mut self.services, name, new.clone()) {
            return Vec::new();
        }
        let affected = old.iter().chain(&new).flat_map(|service| self.clusters_affected_by(service));
        let touched = affected.map(|cluster| cluster.meta.name.clone()).collect();
        let cluster_of = |service: &Service| ray::selected_cluster(service).unwrap_or_default().to_owned();
        if let Some(by_name) = old.as_deref().map(cluster_of)
            && let Some(services) = self.services_by_cluster.get_mut(&by_name)
        {
            services.remove(name);
            if services.is_empty() {
                self.services_by_cluster.remove(&by_name);
            }
        }
        if let Some(new) = new {
            self.services_by_cluster.entry(cluster_of(&new)).or_default().insert(name.to_owned(), new);
        }
        touched
    }
}

/// Returns whether anything changed. Most events change nothing that raymesh keeps.
pub fn put<K, T>(map: &mut BTreeMap<K::Owned, T>, name: &K, value: Option<T>) -> bool
where
    K: ToOwned<Owned: Ord> + Ord + ?Sized,
    T: PartialEq,
{
    if map.get(name) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => map.insert(name.to_owned(), value),
        None => map.remove(name),
    };
    true
}

pub fn itself_if(changed: bool, name: &str) -> Vec<String> {
    changed.then(|| name.to_owned()).into_iter().collect()
}
