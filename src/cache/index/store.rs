//! The cache: every object that raymesh watches, trimmed and indexed, as plain data.
//!
//! It is filled either by watches or from files.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::budget::Budget;
use super::http_ports::{ExportedHttpPorts, HttpPortIndex};
use super::istio_entry::{IstioEntry, Policy};
use super::kind::{Key, Kind, Object, StoredMesh};
use super::namespace::{ByName, NamespaceIndex, Versions, put};
use super::pods::PodIndex;
use super::stored_cluster::StoredCluster;
use crate::api::labels::{MANAGED_BY, MANAGER};
use crate::mesh::objects::{OwnedKind, OwnedRef, StoredObject};
use crate::mesh::snapshot::{Absence, Ownership, RayPod, Source};
use crate::model::istio::{HostRule, IstioKind};
use crate::model::k8s::{Meta, NetworkPolicy, Service, Version};
use crate::model::kuberay::{self, Operator, OperatorLabel, RayCluster};

#[derive(Clone, Debug, Default)]
pub struct Index {
    pub(super) namespaces: ByName<NamespaceIndex>,
    pub(super) operators: BTreeMap<(OperatorLabel, Key), Arc<Operator>>,
    /// Istio's objects. They are kept apart from the namespaces, because a policy in one can reach another.
    pub istio: BTreeMap<IstioKind, BTreeMap<Key, IstioEntry>>,
    /// Only files fill this, since raymesh has no permission to read NetworkPolicies.
    pub network_policies: BTreeMap<Key, Arc<NetworkPolicy>>,
    pub(super) http_ports: HttpPortIndex,
    /// The listeners of the Services that may lack some of their ports.
    cut_listeners: BTreeMap<Key, ExportedHttpPorts>,
    /// The kinds that the API server does not serve, or that raymesh may not read.
    pub(super) absent: BTreeMap<Kind, Absence>,
    /// It applies to what the watches offer. Files and single lists are stored whole.
    pub budget: Budget,
    /// The namespaces that lack objects for want of room, with the listeners of those objects.
    pub(super) overflows: ByName<Option<ExportedHttpPorts>>,
    pub kubernetes: Option<Version>,
    pub source: Source,
}

/// What a write to the cache changed. Which clusters that affects is worked out later, without the write lock.
#[derive(Debug)]
pub enum Change {
    /// The named clusters in the object's namespace changed, or their Pods or their status did.
    Clusters(Vec<String>),
    /// The same, where a Pod has got an address, which the other nodes cannot call yet.
    NewNode(Vec<String>),
    Namespace,
    /// A RayJob or a RayService.
    Owner,
    Operator(Versions<Arc<Operator>>),
    /// A Service, with the sets of HTTP ports that it was the first to export or the last to stop exporting.
    Service(Versions<Arc<Service>>, Vec<ExportedHttpPorts>),
    /// An Istio object, with the same for a ServiceEntry.
    Istio(Box<Versions<IstioEntry>>, Vec<ExportedHttpPorts>),
    /// The overflow of the object's namespace began, ended or got other listeners, with the same sets.
    Overflow(Vec<ExportedHttpPorts>),
}

impl Index {
    pub fn with_budget(bytes: usize) -> Self {
        Self {
            budget: Budget::new(bytes),
            ..Self::default()
        }
    }

    /// Stores an object, or removes it if `object` is `None`.
    pub fn set(&mut self, kind: Kind, key: &Key, object: Option<Object>) -> Option<Change> {
        match (kind, object) {
            (_, Some(Object::Operator(operator))) => {
                self.set_operator(operator.label, key, Some(operator))
            }
            (Kind::Operator(label), None) => self.set_operator(label, key, None),
            (_, Some(Object::Istio(kind, entry))) => self.set_istio(kind, key, Some(entry)),
            (Kind::Istio(kind), None) => self.set_istio(kind, key, None),
            (_, Some(Object::Service(service))) => self.set_service(key, Some(service), None),
            (_, Some(Object::CutService(service, listeners))) => {
                self.set_service(key, Some(service), listeners)
            }
            (Kind::Service, None) => self.set_service(key, None, None),
            (Kind::Namespace, object) => self.edit(&key.name, |entries| {
                set_in(entries, kind, &key.name, object)
            }),
            (_, object) => self.edit(&key.namespace, |entries| {
                set_in(entries, kind, &key.name, object)
            }),
        }
    }

    fn edit<T>(&mut self, namespace: &str, edit: impl FnOnce(&mut NamespaceIndex) -> T) -> T {
        let entries = self.namespaces.entry(namespace.to_owned()).or_default();
        let result = edit(entries);
        if entries.is_empty() {
            self.namespaces.remove(namespace);
        }
        result
    }

    fn set_service(
        &mut self,
        key: &Key,
        new: Option<Arc<Service>>,
        cut_listeners: Option<ExportedHttpPorts>,
    ) -> Option<Change> {
        let old_listeners = self.listeners_of(key);
        let has_other_cut_ports = put(&mut self.cut_listeners, key, cut_listeners).is_some();
        let changed = self.edit(&key.namespace, |entries| {
            entries.set_service(&key.name, new.clone())
        });
        let versions = match changed {
            Some(versions) => versions,
            None if has_other_cut_ports => [new.clone(), new],
            None => return None,
        };
        let listeners = [old_listeners, self.listeners_of(key)];
        Some(Change::Service(
            versions,
            self.replace_http_ports(listeners),
        ))
    }

    fn listeners_of(&self, service: &Key) -> Option<ExportedHttpPorts> {
        let Key { namespace, name } = service;
        match self.cut_listeners.get(service) {
            Some(listeners) => Some(listeners.clone()),
            None => ExportedHttpPorts::of(namespace, self.service(namespace, name)?),
        }
    }

    /// Returns the sets of ports that are now exported for the first time, or no longer.
    pub(super) fn replace_http_ports(
        &mut self,
        [old, new]: Versions<ExportedHttpPorts>,
    ) -> Vec<ExportedHttpPorts> {
        let changed = self.http_ports.replace(old, new);
        for (namespace, entries) in &mut self.namespaces {
            if changed.iter().any(|ports| ports.reach(namespace)) {
                entries.http_ports.take();
            }
        }
        changed
    }

    /// Records why a kind cannot be listed, or that it can. Returns whether that changed.
    pub fn set_absence(&mut self, kind: Kind, absence: Option<Absence>) -> bool {
        put(&mut self.absent, &kind, absence).is_some()
    }

    pub fn serves(&self, kind: Kind) -> bool {
        !self.absent.contains_key(&kind)
    }

    pub fn set_operator(
        &mut self,
        label: OperatorLabel,
        key: &Key,
        operator: Option<Arc<Operator>>,
    ) -> Option<Change> {
        put(&mut self.operators, &(label, key.clone()), operator).map(Change::Operator)
    }

    fn set_istio(&mut self, kind: IstioKind, key: &Key, new: Option<IstioEntry>) -> Option<Change> {
        let entries = self.istio.entry(kind).or_default();
        let [old, new] = put(entries, key, new)?;
        let listeners = [&old, &new].map(|entry| entry.as_ref()?.listeners.clone());
        let changed = self.replace_http_ports(listeners);
        Some(Change::Istio(Box::new([old, new]), changed))
    }

    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        let mut keys = match kind {
            Kind::Operator(label) => {
                return self
                    .operators
                    .keys()
                    .filter(|(by, _)| *by == label)
                    .map(|(_, key)| key.clone())
                    .collect();
            }
            Kind::Istio(kind) => {
                return self
                    .istio
                    .get(&kind)
                    .into_iter()
                    .flat_map(BTreeMap::keys)
                    .cloned()
                    .collect();
            }
            _ => Vec::new(),
        };
        for (namespace, entries) in &self.namespaces {
            let key = |name: &String| Key::new(namespace, name);
            match kind {
                Kind::Namespace => {
                    keys.extend(entries.meta.as_ref().map(|_| Key::new("", namespace)));
                }
                Kind::Pod => keys.extend(entries.pods.keys().map(|name| Key::new(namespace, name))),
                Kind::Service => keys.extend(entries.services.keys().map(key)),
                Kind::RayCluster => keys.extend(entries.clusters.keys().map(key)),
                Kind::RayJob => keys.extend(entries.ray_jobs.keys().map(key)),
                Kind::RayService => keys.extend(entries.ray_services.keys().map(key)),
                Kind::RayMesh => keys.extend(entries.meshes.keys().map(key)),
                Kind::Operator(_) | Kind::Istio(_) => {}
            }
        }
        keys
    }

    pub fn namespace(&self, name: &str) -> Option<&Meta> {
        self.namespaces.get(name)?.meta.as_deref()
    }

    pub fn cluster(&self, namespace: &str, name: &str) -> Option<&StoredCluster> {
        self.namespaces.get(namespace)?.clusters.get(name)
    }

    pub fn mesh(&self, namespace: &str, name: &str) -> Option<&StoredMesh> {
        self.namespaces
            .get(namespace)?
            .meshes
            .get(name)
            .map(AsRef::as_ref)
    }

    pub fn pod_index(&self, cluster: &RayCluster) -> Option<&PodIndex> {
        self.namespaces
            .get(&cluster.meta.namespace)?
            .pods_by_cluster
            .get(&cluster.meta.name)
    }

    pub fn count_ray_pods(&self, namespace: &str) -> usize {
        self.namespaces
            .get(namespace)
            .map_or(0, |index| index.pods.len())
    }

    pub fn pods(&self, cluster: &RayCluster) -> Vec<Arc<RayPod>> {
        let pods = self.pod_index(cluster).into_iter().flat_map(PodIndex::pods);
        pods.filter(|pod| pod.belongs_to(&cluster.meta.uid))
            .cloned()
            .collect()
    }

    pub fn pod(&self, key: &Key) -> Option<&RayPod> {
        self.namespaces
            .get(&key.namespace)?
            .pods
            .get(key.name.as_str())
            .map(AsRef::as_ref)
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<&Service> {
        self.namespaces
            .get(namespace)?
            .services
            .get(name)
            .map(AsRef::as_ref)
    }

    fn istio_entry(&self, namespace: &str, owned_ref: &OwnedRef) -> Option<&IstioEntry> {
        self.istio
            .get(&owned_ref.kind.istio_kind()?)?
            .get(&Key::new(namespace, &owned_ref.name))
    }

    /// The object that is stored under this kind and name now, whoever owns it.
    pub fn stored(&self, namespace: &str, owned_ref: &OwnedRef) -> Option<StoredObject> {
        match Kind::from(owned_ref.kind) {
            Kind::Service => self
                .service(namespace, &owned_ref.name)
                .map(StoredObject::of_service),
            Kind::RayMesh => self
                .mesh(namespace, &owned_ref.name)
                .map(|mesh| mesh.object.clone()),
            _ => self
                .istio_entry(namespace, owned_ref)?
                .stored
                .as_deref()
                .cloned(),
        }
    }

    /// The VirtualServices that a cluster owns.
    pub fn virtual_services_of(&self, cluster: &RayCluster) -> Vec<(&StoredObject, &HostRule)> {
        let routes = self.istio_entries_of(cluster).filter_map(|(_, entry)| {
            match (&entry.stored, &entry.policy) {
                (Some(stored), Some(Policy::VirtualService(rule))) => {
                    Some((stored.as_ref(), rule.as_ref()))
                }
                _ => None,
            }
        });
        routes.collect()
    }

    /// The Istio objects that a cluster owns.
    pub(super) fn istio_entries_of(
        &self,
        cluster: &RayCluster,
    ) -> impl Iterator<Item = (OwnedKind, &IstioEntry)> {
        let owned = |owned_ref: OwnedRef| {
            let entry = self.istio_entry(&cluster.meta.namespace, &owned_ref)?;
            let ownership = Ownership::of(&entry.stored.as_ref()?.meta, &cluster.meta);
            (ownership == Ownership::Owned).then_some((owned_ref.kind, entry))
        };
        OwnedRef::all_of(&cluster.meta.name)
            .into_iter()
            .filter_map(owned)
    }

    /// How many Services a namespace has, and how many more KubeRay is still to make there.
    pub fn service_demand(&self, namespace: &str) -> (usize, usize) {
        let Some(entries) = self.namespaces.get(namespace) else {
            return (0, 0);
        };
        let clusters = entries
            .clusters
            .values()
            .map(|stored| stored.cluster.as_ref());
        let others = entries.services.values().map(AsRef::as_ref);
        let others = others.filter(|service| service.metadata.label(MANAGED_BY) != Some(MANAGER));
        (
            entries.services.len(),
            kuberay::services_to_come(clusters, others),
        )
    }

    pub fn operators(&self) -> Vec<Arc<Operator>> {
        self.operators.values().cloned().collect()
    }

    pub fn clusters_affected_by(&self, service: &Service) -> Vec<Arc<RayCluster>> {
        self.namespaces
            .get(&service.metadata.namespace)
            .map(|entries| entries.clusters_affected_by(service))
            .unwrap_or_default()
    }

    /// The RayJob or RayService that owns a cluster, if the cache lacks it.
    pub fn missing_owner(&self, cluster: &RayCluster) -> Option<(Kind, Key)> {
        let namespace = &cluster.meta.namespace;
        let entries = self.namespaces.get(namespace);
        let (kind, name, is_here) = if let Some(name) = cluster.ray_job() {
            (
                Kind::RayJob,
                name,
                entries.is_some_and(|entries| entries.ray_jobs.contains_key(name)),
            )
        } else {
            let name = cluster.ray_service()?;
            (
                Kind::RayService,
                name,
                entries.is_some_and(|entries| entries.ray_services.contains_key(name)),
            )
        };
        if is_here || !self.serves(kind) {
            return None;
        }
        Some((kind, Key::new(namespace, name)))
    }
}

fn set_in(
    entries: &mut NamespaceIndex,
    kind: Kind,
    name: &str,
    object: Option<Object>,
) -> Option<Change> {
    let itself = || Change::Clusters(vec![name.to_owned()]);
    let mut set_meta = |meta| {
        let old = std::mem::replace(&mut entries.meta, meta);
        (old != entries.meta).then_some(Change::Namespace)
    };
    match (kind, object) {
        (_, Some(Object::Namespace(meta))) => set_meta(Some(meta)),
        (Kind::Namespace, None) => set_meta(None),
        (_, Some(Object::Pod(pod))) => {
            let had_address = entries
                .pods
                .get(name)
                .is_some_and(|old| old.addresses == pod.addresses);
            if had_address || pod.addresses.is_empty() {
                Some(Change::Clusters(entries.set_pod(name, Some(pod))))
            } else {
                Some(Change::NewNode(entries.set_pod(name, Some(pod))))
            }
        }
        (Kind::Pod, None) => Some(Change::Clusters(entries.set_pod(name, None))),
        (_, Some(Object::RayCluster(cluster))) => {
            entries.set_cluster(name, Some(cluster)).then(itself)
        }
        (Kind::RayCluster, None) => entries.set_cluster(name, None).then(itself),
        (_, Some(Object::RayMesh(mesh))) => {
            put(&mut entries.meshes, name, Some(mesh)).map(|_| itself())
        }
        (Kind::RayMesh, None) => put(&mut entries.meshes, name, None).map(|_| itself()),
        (_, Some(Object::RayJob(job))) => {
            put(&mut entries.ray_jobs, name, Some(job)).map(|_| Change::Owner)
        }
        (Kind::RayJob, None) => put(&mut entries.ray_jobs, name, None).map(|_| Change::Owner),
        (_, Some(Object::RayService(serve))) => {
            put(&mut entries.ray_services, name, Some(serve)).map(|_| Change::Owner)
        }
        (Kind::RayService, None) => {
            put(&mut entries.ray_services, name, None).map(|_| Change::Owner)
        }
        _ => None,
    }
}
