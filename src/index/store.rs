//! The cache: every object that raymesh follows, trimmed and indexed, as plain state.
//!
//! Watches fill it, or files do. Each change returns the RayClusters that it may matter to, and
//! [`Index::state`] gathers one cluster's input for planning.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::http_ports::{ExportedHttpPorts, HttpPortIndex};
use super::istio_entry::{IstioEntry, Policy};
use super::kind::{Key, Kind, Object, StoredMesh};
use super::namespace::{ByName, NamespaceIndex, itself_if, put};
use super::pods::PodIndex;
use super::stored_cluster::StoredCluster;
use crate::istio::{HostRule, IstioKind, Policies};
use crate::k8s::{Service, Version};
use crate::owned::{Slot, StoredObject};
use crate::plan::{ClusterState, Facts, Hold, MeshContext, Origin, Ownership, RayPod, Settings};
use crate::ray::{Operator, OperatorLabel, RayCluster};

#[derive(Debug, Default)]
pub struct Index {
    namespaces: ByName<NamespaceIndex>,
    operators: BTreeMap<(OperatorLabel, Key), Arc<Operator>>,
    /// Istio's objects. They are kept apart from the namespaces, because a policy in one can reach another.
    istio: BTreeMap<IstioKind, BTreeMap<Key, IstioEntry>>,
    http_ports: HttpPortIndex,
    /// The kinds that the API server does not serve, or that raymesh may not read.
    unserved: BTreeSet<Kind>,
    pub kubernetes: Option<Version>,
    pub is_from_files: bool,
}

impl Index {
    /// Stores an object, or with `None` forgets it. Returns the RayClusters that this may matter to.
    pub fn set(&mut self, kind: Kind, key: &Key, object: Option<Object>) -> Vec<Key> {
        match (kind, object) {
            (_, Some(Object::Operator(operator))) => self.set_operator(operator.label, key, Some(operator)),
            (Kind::Operator(label), None) => self.set_operator(label, key, None),
            (_, Some(Object::Istio(kind, entry))) => self.set_istio(kind, key, Some(entry)),
            (Kind::Istio(kind), None) => self.set_istio(kind, key, None),
            (Kind::Service, object) => {
                let mut touched = self.set_http_ports(key, object.as_ref());
                touched.extend(self.set_in_namespace(kind, key, object));
                touched
            }
            (_, object) => self.set_in_namespace(kind, key, object),
        }
    }

    fn set_http_ports(&mut self, key: &Key, object: Option<&Object>) -> Vec<Key> {
        let routes = |service| ExportedHttpPorts::of(&key.namespace, service);
        let old = self.service(&key.namespace, &key.name).and_then(routes);
        let new = if let Some(Object::Service(service)) = object { routes(service) } else { None };
        let news = self.http_ports.replace(old, new);
        let mut touched = self.every_cluster_if(!news.is_empty());
        touched.retain(|cluster| news.iter().any(|routes| routes.reach(&cluster.namespace)));
        touched
    }

    pub fn set_served(&mut self, kind: Kind, is_served: bool) -> Vec<Key> {
        let changed = if is_served { self.unserved.remove(&kind) } else { self.unserved.insert(kind) };
        self.every_cluster_if(changed)
    }

    pub fn serves(&self, kind: Kind) -> bool {
        !self.unserved.contains(&kind)
    }

    fn every_cluster_if(&self, changed: bool) -> Vec<Key> {
        if changed { self.keys(Kind::RayCluster) } else { Vec::new() }
    }

    pub fn set_operator(
        &mut self,
        label: OperatorLabel,
        key: &Key,
        operator: Option<Arc<Operator>>,
    ) -> Vec<Key> {
        let changed = put(&mut self.operators, &(label, key.clone()), operator);
        self.every_cluster_if(changed)
    }

    fn set_istio(&mut self, kind: IstioKind, key: &Key, mut new: Option<IstioEntry>) -> Vec<Key> {
        let entries = self.istio.entry(kind).or_default();
        let old = entries.get(key);
        if let (Some(old), Some(new)) = (old, &mut new) {
            new.remember_controller(old);
        }
        // One of ours matters to its own cluster alone, and anybody else's may matter to all.
        let cluster_of = |entry: &IstioEntry| Some(Key::new(&key.namespace, &entry.cluster.as_ref()?.name));
        let owners: Option<Vec<Key>> = old.into_iter().chain(&new).map(cluster_of).collect();
        if !put(entries, key, new) {
            return Vec::new();
        }
        owners.unwrap_or_else(|| self.keys(Kind::RayCluster))
    }

    fn set_in_namespace(&mut self, kind: Kind, key: &Key, object: Option<Object>) -> Vec<Key> {
        let namespace = if kind == Kind::Namespace { &key.name } else { &key.namespace };
        let entries = self.namespaces.entry(namespace.clone()).or_default();
        let name = key.name.as_str();
        let touched = match (kind, object) {
            (_, Some(Object::Namespace(meta))) => entries.set_meta(Some(meta)),
            (Kind::Namespace, None) => entries.set_meta(None),
            (_, Some(Object::Pod(pod))) => entries.set_pod(name, Some(pod)),
            (Kind::Pod, None) => entries.set_pod(name, None),
            (_, Some(Object::Service(service))) => entries.set_service(name, Some(service)),
            (Kind::Service, None) => entries.set_service(name, None),
            (_, Some(Object::RayCluster(cluster))) => {
                itself_if(put(&mut entries.clusters, name, Some(cluster)), name)
            }
            (Kind::RayCluster, None) => itself_if(put(&mut entries.clusters, name, None), name),
            (_, Some(Object::RayMesh(mesh))) => itself_if(put(&mut entries.meshes, name, Some(mesh)), name),
            (Kind::RayMesh, None) => itself_if(put(&mut entries.meshes, name, None), name),
            (_, Some(Object::RayJob(job))) => entries.set_ray_job(name, Some(job)),
            (Kind::RayJob, None) => entries.set_ray_job(name, None),
            (_, Some(Object::RayService(serve))) => entries.set_ray_service(name, Some(serve)),
            (Kind::RayService, None) => entries.set_ray_service(name, None),
            _ => Vec::new(),
        };
        if entries.is_empty() {
            self.namespaces.remove(namespace);
        }
        touched.into_iter().map(|name| Key { namespace: namespace.clone(), name }).collect()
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
                return self.istio.get(&kind).into_iter().flat_map(BTreeMap::keys).cloned().collect();
            }
            _ => Vec::new(),
        };
        for (namespace, entries) in &self.namespaces {
            let key = |name: &String| Key::new(namespace, name);
            match kind {
                Kind::Namespace => keys.extend(entries.meta.as_ref().map(|_| Key::new("", namespace))),
                Kind::Pod => keys.extend(entries.pods.keys().map(key)),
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

    pub fn cluster(&self, namespace: &str, name: &str) -> Option<&StoredCluster> {
        self.namespaces.get(namespace)?.clusters.get(name)
    }

    pub fn mesh(&self, namespace: &str, name: &str) -> Option<&StoredMesh> {
        self.namespaces.get(namespace)?.meshes.get(name).map(AsRef::as_ref)
    }

    pub fn pod_index(&self, cluster: &RayCluster) -> Option<&PodIndex> {
        self.namespaces.get(&cluster.meta.namespace)?.pods_by_cluster.get(&cluster.meta.name)
    }

    pub fn pods(&self, cluster: &RayCluster) -> Vec<Arc<RayPod>> {
        let pods = self.pod_index(cluster).into_iter().flat_map(PodIndex::pods);
        pods.filter(|pod| pod.belongs_to(&cluster.meta.uid)).cloned().collect()
    }

    pub fn ray_pods_in(&self, namespace: &str) -> usize {
        self.namespaces.get(namespace).map_or(0, |entries| entries.pods.len())
    }

    pub fn pod(&self, key: &Key) -> Option<&RayPod> {
        self.namespaces.get(&key.namespace)?.pods.get(&key.name).map(AsRef::as_ref)
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<&Service> {
        self.namespaces.get(namespace)?.services.get(name).map(AsRef::as_ref)
    }

    fn istio_entry(&self, namespace: &str, slot: &Slot) -> Option<&IstioEntry> {
        self.istio.get(&slot.kind.istio_kind()?)?.get(&Key::new(namespace, &slot.name))
    }

    /// What stands in a slot now, whoever owns it.
    pub fn stored(&self, namespace: &str, slot: &Slot) -> Option<StoredObject> {
        match Kind::from(slot.kind) {
            Kind::Service => self.service(namespace, &slot.name).map(StoredObject::of_service),
            Kind::RayMesh => self.mesh(namespace, &slot.name).map(|mesh| mesh.object.clone()),
            _ => self.istio_entry(namespace, slot)?.stored.as_deref().cloned(),
        }
    }

    /// The VirtualServices that a cluster owns.
    pub fn virtual_services_of(&self, cluster: &RayCluster) -> Vec<(&StoredObject, &HostRule)> {
        let routes =
            self.istio_entries_of(cluster).filter_map(|entry| match (&entry.stored, &entry.policy) {
                (Some(stored), Some(Policy::VirtualService(rule))) => Some((stored.as_ref(), rule.as_ref())),
                _ => None,
            });
        routes.collect()
    }

    fn istio_entries_of(&self, cluster: &RayCluster) -> impl Iterator<Item = &IstioEntry> {
        let is_owned = |stored: &StoredObject| Ownership::of(&stored.meta, &cluster.meta) == Ownership::Owned;
        Slot::all_of(&cluster.meta.name)
            .into_iter()
            .filter_map(|slot| self.istio_entry(&cluster.meta.namespace, &slot))
            .filter(move |entry| entry.stored.as_deref().is_some_and(is_owned))
    }

    /// Whether an object is some cluster's, and so is restored by its controller or removed with it.
    fn is_raymeshs(&self, key: &Key, entry: &IstioEntry) -> bool {
        let Some(owner) = &entry.cluster else { return false };
        !entry.has_lost_its_controller()
            || self
                .cluster(&key.namespace, &owner.name)
                .is_some_and(|stored| stored.cluster.meta.uid == owner.uid)
    }

    pub fn state(&self, cluster: &Arc<RayCluster>, settings: &Settings) -> ClusterState {
        ClusterState {
            cluster: Arc::clone(cluster),
            facts: self.facts(cluster),
            pods: self.pods(cluster),
            mesh: self.mesh_context(&cluster.meta.namespace, settings),
            origin: Origin::Stored,
        }
    }

    pub fn mesh_context(&self, namespace: &str, settings: &Settings) -> MeshContext {
        let mut policies =
            Policies { root_namespace: settings.istio_namespace.clone(), ..Policies::default() };
        let users = self.istio.values().flatten().filter(|(key, entry)| !self.is_raymeshs(key, entry));
        for policy in users.filter_map(|(_, entry)| entry.policy.clone()) {
            match policy {
                Policy::PeerAuthentication(policy) => policies.peer_authentications.push(policy),
                Policy::DestinationRule(rule) => policies.destination_rules.push(rule),
                Policy::VirtualService(rule) => policies.virtual_services.push(rule),
                Policy::Sidecar(sidecar) => policies.sidecars.push(sidecar),
                Policy::Authorization(policy) => policies.authorizations.push(policy),
            }
        }
        MeshContext {
            policies,
            operators: self.operators(),
            http_ports: self.http_ports.seen_from(namespace),
            is_from_files: self.is_from_files,
        }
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

    /// The RayJob or RayService that made a cluster, if it is not here.
    pub fn missing_owner(&self, cluster: &RayCluster) -> Option<(Kind, Key)> {
        let namespace = &cluster.meta.namespace;
        let entries = self.namespaces.get(namespace);
        let (kind, name, is_here) = if let Some(name) = cluster.ray_job() {
            (Kind::RayJob, name, entries.is_some_and(|entries| entries.ray_jobs.contains_key(name)))
        } else {
            let name = cluster.ray_service()?;
            (Kind::RayService, name, entries.is_some_and(|entries| entries.ray_services.contains_key(name)))
        };
        (!is_here && self.serves(kind)).then(|| (kind, Key::new(namespace, name)))
    }

    pub fn facts(&self, cluster: &RayCluster) -> Facts {
        let mut facts = Facts {
            kubernetes: self.kubernetes,
            lacks_envoy_filters: !self.serves(Kind::Istio(IstioKind::EnvoyFilter)),
            ..Facts::default()
        };
        let Some(entries) = self.namespaces.get(&cluster.meta.namespace) else { return facts };
        facts.namespace.clone_from(&entries.meta);
        facts.services = entries.services_around(cluster);
        if let Some(serve) = cluster.ray_service().and_then(|owner| entries.ray_services.get(owner)) {
            facts.serve = Arc::clone(serve);
        }
        if let Some(job) = cluster.ray_job().and_then(|owner| entries.ray_jobs.get(owner)) {
            facts.job = Arc::clone(job);
        }
        if let Some(pods) = self.pod_index(cluster) {
            facts.pod_summary = pods.summary(&cluster.meta.uid);
        }
        if facts.pod_summary.hold == Some(Hold::UnrecordedSidecars)
            && self.istio_entries_of(cluster).next().is_some()
        {
            facts.pod_summary.confirm_sidecars();
        }
        facts
    }
}
