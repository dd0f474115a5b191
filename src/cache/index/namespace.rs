//! The contents of one namespace, and their indices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::http_ports::SeenPorts;
use super::kind::StoredMesh;
use super::labels::{Label, LabelIndex};
use super::pods::PodIndex;
use super::stored_cluster::StoredCluster;
use crate::mesh::snapshot::{Ownership, RayPod, mesh_service_name};
use crate::model::k8s::{Meta, Service};
use crate::model::kuberay::{self, JobSettings, RayCluster, ServeSettings, labels};

pub type ByName<T> = BTreeMap<String, T>;

/// A pseudo label key, which no real label can have. It indexes a cluster by the names of its own Services.
const SERVICE_NAME: &str = "";

/// A pseudo label, under which a cluster is indexed in place of its Pods' labels if those are too many.
const ANY_LABEL: Label = ("*", "*");
const MOST_INDEXED_LABELS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct NamespaceIndex {
    pub meta: Option<Arc<Meta>>,
    pub clusters: ByName<StoredCluster>,
    /// The same clusters, by each label of their Pods.
    clusters_by_label: LabelIndex,
    pub meshes: ByName<Box<StoredMesh>>,
    pub ray_jobs: ByName<Arc<JobSettings>>,
    pub ray_services: ByName<Arc<ServeSettings>>,
    pub pods: BTreeMap<Arc<str>, Arc<RayPod>>,
    /// The same Pods, by cluster.
    pub pods_by_cluster: ByName<PodIndex>,
    pub services: ByName<Arc<Service>>,
    /// The Services whose selector names a cluster, by that label.
    services_by_cluster: LabelIndex,
    /// The other Services, by the first label of their selector.
    services_by_label: LabelIndex,
    /// The HTTP ports visible in this namespace. They are computed on first use, and invalidated when a
    /// Service changes them.
    pub http_ports: OnceLock<SeenPorts>,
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

    /// The clusters whose Pods this Service selects, or whose mesh or head Service has the same name.
    pub fn clusters_affected_by(&self, service: &Service) -> Vec<Arc<RayCluster>> {
        let name = &service.metadata.name;
        let is_selected = |cluster: &RayCluster| match kuberay::selected_cluster(service) {
            Some(selected) => cluster.meta.name == selected,
            None => cluster
                .groups()
                .any(|group| service.selects(&group.node.labels)),
        };
        let is_named_for = |cluster: &RayCluster| own_service_names(cluster).contains(name);
        let labels = indexed_label(service)
            .into_iter()
            .chain([(SERVICE_NAME, name.as_str()), ANY_LABEL]);
        let candidates: BTreeSet<&str> = labels
            .flat_map(|label| self.clusters_by_label.names_with(label))
            .collect();
        let clusters = candidates
            .into_iter()
            .filter_map(|name| Some(&self.clusters.get(name)?.cluster));
        clusters
            .filter(|cluster| is_selected(cluster) || is_named_for(cluster))
            .cloned()
            .collect()
    }

    /// The Services that may select a cluster's Pods, or that have the name of one of its own Services. Those
    /// of an earlier cluster of the same name are left out, since they are about to be garbage-collected.
    pub fn services_around(&self, cluster: &RayCluster) -> Vec<Arc<Service>> {
        if self.services.is_empty() {
            return Vec::new();
        }
        let name = cluster.meta.name.as_str();
        let by_name = self.services_by_cluster.names_with((labels::CLUSTER, name));
        let by_name = by_name.filter_map(|service| self.services.get(service));
        let by_name = by_name.filter(|service| kuberay::selected_cluster(service) == Some(name));
        let mut services: Vec<Arc<Service>> = by_name
            .chain(self.selecting_by_labels(cluster))
            .cloned()
            .collect();
        for name in own_service_names(cluster) {
            if services.iter().all(|service| service.metadata.name != name) {
                services.extend(self.services.get(&name).cloned());
            }
        }
        services.retain(|service| {
            Ownership::of(&service.metadata, &cluster.meta) != Ownership::Predecessor
        });
        services
    }

    /// The Services that select some of a cluster's Pods, without naming the cluster.
    fn selecting_by_labels(&self, cluster: &RayCluster) -> impl Iterator<Item = &Arc<Service>> {
        let mut selecting = BTreeMap::new();
        for group in cluster
            .groups()
            .take_while(|_| !self.services_by_label.is_empty())
        {
            let labels = group
                .node
                .labels
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str()));
            for name in labels.flat_map(|label| self.services_by_label.names_with(label)) {
                let service = self
                    .services
                    .get(name)
                    .filter(|service| service.selects(&group.node.labels));
                selecting.extend(service.map(|service| (name, service)));
            }
        }
        selecting.into_values()
    }

    /// Returns whether anything changed.
    pub fn set_cluster(&mut self, name: &str, new: Option<StoredCluster>) -> bool {
        let Some([old, new]) = put(&mut self.clusters, name, new) else {
            return false;
        };
        let name = &Arc::from(name);
        if let Some(old) = old {
            for_each_label(&old.cluster, |label| {
                self.clusters_by_label.remove(label, name);
            });
        }
        if let Some(new) = new {
            for_each_label(&new.cluster, |label| {
                self.clusters_by_label.insert(label, name);
            });
        }
        true
    }

    /// Stores or removes a Pod. Returns the names of its old and new clusters, or nothing if it is unchanged.
    pub fn set_pod(&mut self, name: &str, mut new: Option<RayPod>) -> Vec<String> {
        if self.pods.get(name).map(AsRef::as_ref) == new.as_ref() {
            return Vec::new();
        }
        if let Some(new) = &mut new {
            self.pods_by_cluster
                .entry(new.setup.cluster.clone())
                .or_default()
                .share_setup(new);
        }
        let (old, new) = (self.pods.remove(name), new.map(Arc::new));
        let clusters = old
            .iter()
            .chain(&new)
            .map(|pod| pod.setup.cluster.clone())
            .collect();
        if let Some(old) = old
            && let Some(pod_index) = self.pods_by_cluster.get_mut(&old.setup.cluster)
        {
            pod_index.remove(&old.name);
            if pod_index.is_empty() {
                self.pods_by_cluster.remove(&old.setup.cluster);
            }
        }
        if let Some(new) = new {
            // In a file, a Pod under `generateName` has no name of its own.
            let key = if *new.name == *name {
                Arc::clone(&new.name)
            } else {
                name.into()
            };
            self.pods.insert(key, Arc::clone(&new));
            self.pods_by_cluster
                .entry(new.setup.cluster.clone())
                .or_default()
                .insert(new);
        }
        clusters
    }

    pub fn set_service(
        &mut self,
        name: &str,
        new: Option<Arc<Service>>,
    ) -> Option<Versions<Arc<Service>>> {
        let [old, new] = put(&mut self.services, name, new)?;
        let name = &Arc::from(name);
        if let Some(label) = old.as_deref().and_then(indexed_label) {
            self.service_index(label).remove(label, name);
        }
        if let Some(label) = new.as_deref().and_then(indexed_label) {
            self.service_index(label).insert(label, name);
        }
        Some([old, new])
    }

    fn service_index(&mut self, (key, _): Label) -> &mut LabelIndex {
        if key == labels::CLUSTER {
            &mut self.services_by_cluster
        } else {
            &mut self.services_by_label
        }
    }
}

/// The label under which a Service is indexed. It is from the selector, so every selected Pod has it.
fn indexed_label(service: &Service) -> Option<Label<'_>> {
    let selector = &service.spec.selector;
    let first = selector
        .first()
        .map(|(key, value)| (key.as_str(), value.as_str()));
    kuberay::selected_cluster(service)
        .map(|cluster| (labels::CLUSTER, cluster))
        .or(first)
}

fn own_service_names(cluster: &RayCluster) -> [String; 2] {
    [
        mesh_service_name(&cluster.meta.name),
        cluster.head_service_name(),
    ]
}

fn for_each_label(cluster: &RayCluster, mut visit: impl FnMut(Label)) {
    let mut labels = BTreeSet::new();
    for (key, value) in cluster.groups().flat_map(|group| &group.node.labels) {
        labels.insert((key.as_str(), value.as_str()));
        if labels.len() > MOST_INDEXED_LABELS {
            labels = [ANY_LABEL].into();
            break;
        }
    }
    labels.into_iter().for_each(&mut visit);
    for name in own_service_names(cluster) {
        visit((SERVICE_NAME, &name));
    }
}

/// An object before a change and after it.
pub type Versions<T> = [Option<T>; 2];

/// Inserts or removes an entry, and returns its old and new versions. Returns `None` if nothing changed,
/// which is usual, since most events touch no field that raymesh stores.
pub fn put<K, T>(map: &mut BTreeMap<K::Owned, T>, name: &K, new: Option<T>) -> Option<Versions<T>>
where
    K: ToOwned<Owned: Ord> + Ord + ?Sized,
    T: Clone + PartialEq,
{
    if map.get(name) == new.as_ref() {
        return None;
    }
    let old = match new.clone() {
        Some(new) => map.insert(name.to_owned(), new),
        None => map.remove(name),
    };
    Some([old, new])
}
