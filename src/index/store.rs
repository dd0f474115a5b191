//! All that raymesh knows, as plain state. Watches fill it, or files do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::http_ports::{ExportedHttpPorts, HttpPortIndex};
use super::kind::{Key, Kind, Object, StoredCluster, StoredMesh};
use super::namespace::{ByName, NamespaceIndex, itself_if, put};
use super::{IstioEntry, PodIndex};
use crate::istio::{self, Policies};
use crate::k8s::{Service, Version};
use crate::plan::{Facts, MeshContext, Plan, RayPod, mesh_service_name};
use crate::ray::{Operator, RayCluster};

#[derive(Debug, Default)]
pub struct Index {
    namespaces: ByName<NamespaceIndex>,
    operators: BTreeMap<Key, Arc<Operator>>,
    /// Apart from the namespaces, because a policy in one can reach another.
    configs: BTreeMap<istio::IstioKind, BTreeMap<Key, IstioEntry>>,
    routed: HttpPortIndex,
    /// The kinds that the API server does not serve, or that raymesh may not read.
    unserved: BTreeSet<Kind>,
    pub kubernetes: Option<Version>,
}

impl Index {
    /// Stores an object, or with `None` forgets it. Returns the RayClusters that this may matter to.
    pub fn set(&mut self, kind: Kind, key: &Key, object: Option<Object>) -> Vec<Key> {
        match (kind, object) {
            (_, Some(Object::Operator(operator))) => self.set_operator(key, Some(operator)),
            (Kind::Operator, None) => self.set_operator(key, None),
            (_, Some(Object::Istio(kind, config))) => self.set_config(kind, key, Some(config)),
            (Kind::Istio(kind), None) => self.set_config(kind, key, None),
            (Kind::Service, object) => {
                let mut touched = self.set_routes(key, object.as_ref());
                touched.extend(self.set_in_namespace(kind, key, object));
                touched
            }
            (_, object) => self.set_in_namespace(kind, key, object),
        }
    }

    fn set_routes(&mut self, key: &Key, object: Option<&Object>) -> Vec<Key> {
        let routes = |service| ExportedHttpPorts::of(&key.namespace, service);
        let old = self.service(&key.namespace, &key.name).and_then(routes);
        let new = if let Some(Object::Service(service)) = object { routes(service) } else { None };
        let news = self.routed.replace(old, new);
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

    fn set_operator(&mut self, key: &Key, operator: Option<Arc<Operator>>) -> Vec<Key> {
        let changed = put(&mut self.operators, key, operator);
        self.every_cluster_if(changed)
    }

    fn set_config(&mut self, kind: istio::IstioKind, key: &Key, new: Option<IstioEntry>) -> Vec<Key> {
        let configs = self.configs.entry(kind).or_default();
        let owner = |config: &IstioEntry| match config {
            IstioEntry::Ours(ours) => Some(Key::new(&key.namespace, &ours.cluster)),
            _ => None,
        };
        let owners: Option<Vec<Key>> = configs.get(key).into_iter().chain(&new).map(owner).collect();
        let changed = put(configs, key, new);
        owners.filter(|_| changed).unwrap_or_else(|| self.every_cluster_if(changed))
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
            Kind::Operator => return self.operators.keys().cloned().collect(),
            Kind::Istio(kind) => return self.configs_of(kind).map(|(key, _)| key.clone()).collect(),
            _ => Vec::new(),
        };
        for (namespace, entries) in &self.namespaces {
            let key = |name: &String| Key::new(namespace, name);
            match kind {
                Kind::Namespace => keys.extend(entries.meta.as_ref().map(|_| Key::new("", namespace))),
                Kind::Pod => keys.extend(entries.pods.keys().map(key)),
                Kind::Service => keys.extend(entries.services.keys().map(key)),
                Kind::RayCluster => keys.extend(entries.clusters.keys().map(key)),
                Kind::RayService => keys.extend(entries.ray_services.keys().map(key)),
                Kind::RayMesh => keys.extend(entries.meshes.keys().map(key)),
                Kind::Operator | Kind::Istio(_) => {}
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

    pub fn config(&self, kind: istio::IstioKind, key: &Key) -> Option<&IstioEntry> {
        self.configs.get(&kind)?.get(key)
    }

    fn configs_of(&self, kind: istio::IstioKind) -> impl Iterator<Item = (&Key, &IstioEntry)> {
        self.configs.get(&kind).into_iter().flatten()
    }

    pub fn mesh_context(&self, plan: &Plan) -> MeshContext {
        let root_namespace = plan.settings.istio_namespace.clone();
        let mut policies = Policies { root_namespace, ..Policies::default() };
        for (&kind, configs) in &self.configs {
            for config in configs.values().cloned() {
                match config {
                    IstioEntry::PeerAuthentication(policy) => policies.peer_authentications.push(policy),
                    IstioEntry::HostRule(rule) if kind == istio::IstioKind::DestinationRule => {
                        policies.destination_rules.push(rule);
                    }
                    IstioEntry::HostRule(rule) => policies.virtual_services.push(rule),
                    IstioEntry::SidecarResource(scope) => policies.sidecars.push(scope),
                    IstioEntry::Authorization(policy) => policies.authorizations.push(policy),
                    IstioEntry::Ours(_) | IstioEntry::Other => {}
                }
            }
        }
        MeshContext {
            policies,
            operators: self.operators.values().cloned().collect(),
            http_ports: self.routed.seen_from(&plan.cluster.meta.namespace),
        }
    }

    pub fn clusters_affected_by(&self, service: &Service) -> Vec<Arc<RayCluster>> {
        self.namespaces
            .get(&service.metadata.namespace)
            .map(|entries| entries.clusters_affected_by(service))
            .unwrap_or_default()
    }

    pub fn has_ray_service(&self, namespace: &str, name: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|entries| entries.ray_services.contains_key(name))
    }

    pub fn facts(&self, cluster: &RayCluster) -> Facts {
        let (kubernetes, lacks_envoy_filters) =
            (self.kubernetes, !self.serves(Kind::Istio(istio::IstioKind::EnvoyFilter)));
        let Some(entries) = self.namespaces.get(&cluster.meta.namespace) else {
            return Facts { kubernetes, lacks_envoy_filters, ..Facts::default() };
        };
        let name = cluster.meta.name.as_str();
        let by_name =
            |cluster| entries.services_by_cluster.get(cluster).into_iter().flat_map(BTreeMap::values);
        let by_other_labels =
            by_name("").filter(|service| cluster.groups().any(|group| service.selects(&group.node.labels)));
        let mut services: Vec<Arc<Service>> = by_name(name).chain(by_other_labels).cloned().collect();
        let under_our_name = entries.services.get(&mesh_service_name(name));
        if let Some(service) =
            under_our_name.filter(|service| !services.iter().any(|other| Arc::ptr_eq(other, service)))
        {
            services.push(Arc::clone(service));
        }
        Facts {
            namespace: entries.meta.clone(),
            pod_summary: entries
                .pods_by_cluster
                .get(name)
                .map(|pod_index| pod_index.pod_summary(&cluster.meta.uid))
                .unwrap_or_default(),
            services,
            serve: cluster
                .ray_service()
                .and_then(|owner| entries.ray_services.get(owner))
                .cloned()
                .unwrap_or_default(),
            kubernetes,
            lacks_envoy_filters,
        }
    }
}
