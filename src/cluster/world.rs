//! All that raymesh knows, as plain state. Watches fill it, or files do.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::kind::{Key, Kind, Object, StoredCluster, StoredMesh};
use crate::plan::{Facts, Member, Roster, mesh_service_name};
use crate::ray::manifest::{Meta, Service};
use crate::ray::{RayCluster, ServeSettings, Version};

type ByName<T> = BTreeMap<String, T>;

#[derive(Debug, Default)]
pub struct World {
    namespaces: ByName<Space>,
    pub kubernetes: Option<Version>,
}

/// The contents of one namespace.
#[derive(Debug, Default)]
struct Space {
    meta: Option<Arc<Meta>>,
    clusters: ByName<StoredCluster>,
    meshes: ByName<StoredMesh>,
    ray_services: ByName<Arc<ServeSettings>>,
    pods: ByName<Arc<Member>>,
    /// The same Pods, by cluster.
    rosters: ByName<Roster>,
    services: ByName<Arc<Service>>,
    /// The same Services, by the cluster that their selector names, or else under "".
    services_by_cluster: ByName<ByName<Arc<Service>>>,
}

impl World {
    /// Stores an object, or with `None` forgets it. Returns the RayClusters that this may matter to.
    pub fn set(&mut self, kind: Kind, key: &Key, object: Option<Object>) -> Vec<Key> {
        let namespace = if kind == Kind::Namespace { &key.name } else { &key.namespace };
        let space = self.namespaces.entry(namespace.clone()).or_default();
        let name = key.name.as_str();
        let touched = match (kind, object) {
            (_, Some(Object::Namespace(meta))) => space.set_meta(Some(meta)),
            (Kind::Namespace, None) => space.set_meta(None),
            (_, Some(Object::Pod(member))) => space.set_pod(name, Some(member)),
            (Kind::Pod, None) => space.set_pod(name, None),
            (_, Some(Object::Service(service))) => space.set_service(name, Some(service)),
            (Kind::Service, None) => space.set_service(name, None),
            (_, Some(Object::RayCluster(cluster))) => {
                itself_if(put(&mut space.clusters, name, Some(cluster)), name)
            }
            (Kind::RayCluster, None) => itself_if(put(&mut space.clusters, name, None), name),
            (_, Some(Object::RayMesh(mesh))) => itself_if(put(&mut space.meshes, name, Some(mesh)), name),
            (Kind::RayMesh, None) => itself_if(put(&mut space.meshes, name, None), name),
            (_, Some(Object::RayService(serve))) => space.set_ray_service(name, Some(serve)),
            (Kind::RayService, None) => space.set_ray_service(name, None),
        };
        if space.is_empty() {
            self.namespaces.remove(namespace);
        }
        touched.into_iter().map(|name| Key { namespace: namespace.clone(), name }).collect()
    }

    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        let mut keys = Vec::new();
        for (namespace, space) in &self.namespaces {
            let key = |name: &String| Key::new(namespace, name);
            match kind {
                Kind::Namespace => keys.extend(space.meta.as_ref().map(|_| Key::new("", namespace))),
                Kind::Pod => keys.extend(space.pods.keys().map(key)),
                Kind::Service => keys.extend(space.services.keys().map(key)),
                Kind::RayCluster => keys.extend(space.clusters.keys().map(key)),
                Kind::RayService => keys.extend(space.ray_services.keys().map(key)),
                Kind::RayMesh => keys.extend(space.meshes.keys().map(key)),
            }
        }
        keys
    }

    pub fn cluster(&self, namespace: &str, name: &str) -> Option<&StoredCluster> {
        self.namespaces.get(namespace)?.clusters.get(name)
    }

    pub fn mesh(&self, namespace: &str, name: &str) -> Option<&StoredMesh> {
        self.namespaces.get(namespace)?.meshes.get(name)
    }

    pub fn roster(&self, cluster: &RayCluster) -> Option<&Roster> {
        self.namespaces.get(&cluster.meta.namespace)?.rosters.get(&cluster.meta.name)
    }

    pub fn members(&self, cluster: &RayCluster) -> Vec<Arc<Member>> {
        let members = self.roster(cluster).into_iter().flat_map(Roster::members);
        members.filter(|member| member.belongs_to(&cluster.meta.uid)).cloned().collect()
    }

    pub fn has_ray_service(&self, namespace: &str, name: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|space| space.ray_services.contains_key(name))
    }

    pub fn facts(&self, cluster: &RayCluster) -> Facts {
        let Some(space) = self.namespaces.get(&cluster.meta.namespace) else {
            return Facts { kubernetes: self.kubernetes, ..Facts::default() };
        };
        let name = cluster.meta.name.as_str();
        let shelf = |cluster| space.services_by_cluster.get(cluster).into_iter().flat_map(BTreeMap::values);
        let by_other_labels =
            shelf("").filter(|service| cluster.groups().any(|group| service.selects(&group.node.labels)));
        let mut services: Vec<Arc<Service>> = shelf(name).chain(by_other_labels).cloned().collect();
        let under_our_name = space.services.get(&mesh_service_name(name));
        if let Some(service) =
            under_our_name.filter(|service| !services.iter().any(|other| Arc::ptr_eq(other, service)))
        {
            services.push(Arc::clone(service));
        }
        Facts {
            namespace: space.meta.clone(),
            census: space
                .rosters
                .get(name)
                .map(|roster| roster.census(&cluster.meta.uid))
                .unwrap_or_default(),
            services,
            serve: cluster
                .ray_service()
                .and_then(|owner| space.ray_services.get(owner))
                .cloned()
                .unwrap_or_default(),
            kubernetes: self.kubernetes,
        }
    }
}

impl Space {
    fn is_empty(&self) -> bool {
        self.meta.is_none()
            && self.clusters.is_empty()
            && self.meshes.is_empty()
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

    fn set_meta(&mut self, meta: Option<Arc<Meta>>) -> Vec<String> {
        let changed = self.meta != meta;
        self.meta = meta;
        self.clusters_where(|_| changed)
    }

    fn set_ray_service(&mut self, name: &str, serve: Option<Arc<ServeSettings>>) -> Vec<String> {
        let changed = put(&mut self.ray_services, name, serve);
        self.clusters_where(|cluster| changed && cluster.ray_service() == Some(name))
    }

    fn set_pod(&mut self, name: &str, new: Option<Arc<Member>>) -> Vec<String> {
        let old = self.pods.get(name).cloned();
        if !put(&mut self.pods, name, new.clone()) {
            return Vec::new();
        }
        let touched = old.iter().chain(&new).map(|member| member.cluster.clone()).collect();
        if let Some(old) = old
            && let Some(roster) = self.rosters.get_mut(&old.cluster)
        {
            roster.remove(name);
            if roster.is_empty() {
                self.rosters.remove(&old.cluster);
            }
        }
        if let Some(new) = new {
            self.rosters.entry(new.cluster.clone()).or_default().insert(new);
        }
        touched
    }

    fn set_service(&mut self, name: &str, new: Option<Arc<Service>>) -> Vec<String> {
        let old = self.services.get(name).cloned();
        if !put(&mut self.services, name, new.clone()) {
            return Vec::new();
        }
        let may_be_ours = name.ends_with("-mesh");
        let touched = self.clusters_where(|cluster| {
            let selects = |service: &Arc<Service>| match service.selected_cluster() {
                Some(selected) => selected == cluster.meta.name,
                None => cluster.groups().any(|group| service.selects(&group.node.labels)),
            };
            old.iter().chain(&new).any(selects)
                || (may_be_ours && mesh_service_name(&cluster.meta.name) == name)
        });
        let shelf_of = |service: &Service| service.selected_cluster().unwrap_or_default().to_owned();
        if let Some(shelf) = old.as_deref().map(shelf_of)
            && let Some(services) = self.services_by_cluster.get_mut(&shelf)
        {
            services.remove(name);
            if services.is_empty() {
                self.services_by_cluster.remove(&shelf);
            }
        }
        if let Some(new) = new {
            self.services_by_cluster.entry(shelf_of(&new)).or_default().insert(name.to_owned(), new);
        }
        touched
    }
}

/// Returns whether anything changed. Most events change nothing that raymesh keeps.
fn put<T: PartialEq>(map: &mut ByName<T>, name: &str, value: Option<T>) -> bool {
    if map.get(name) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => map.insert(name.to_owned(), value),
        None => map.remove(name),
    };
    true
}

fn itself_if(changed: bool, name: &str) -> Vec<String> {
    changed.then(|| name.to_owned()).into_iter().collect()
}
