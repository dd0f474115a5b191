//! Takes one cluster's snapshot from the cache.
//!
//! This runs under the cache's lock, so it selects objects and copies pointers, and leaves planning to the caller.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::http_ports::SeenPorts;
use super::istio_entry::{IstioEntry, Policy};
use super::kind::{Key, Kind};
use super::store::Index;
use crate::api::Refused;
use crate::mesh::objects::{OwnedKind, OwnedRef};
use crate::mesh::snapshot::{Absence, HttpPorts, PodSummary, Settings, Snapshot};
use crate::model::istio::{IstioKind, Policies, waypoint};
use crate::model::kuberay::{Operator, RayCluster};

impl Index {
    pub fn snapshot(&self, cluster: &Arc<RayCluster>, settings: &Settings) -> Snapshot {
        let namespace = &cluster.meta.namespace;
        let entries = self.namespaces.get(namespace);
        let (operators, mut unlisted_operators): (Vec<_>, Vec<_>) = self
            .operators
            .values()
            .cloned()
            .partition(|operator| settings.trusts(operator));
        if !operators.is_empty() {
            unlisted_operators.clear();
        }
        let serve = cluster
            .ray_service()
            .and_then(|owner| entries?.ray_services.get(owner));
        let job = cluster
            .ray_job()
            .and_then(|owner| entries?.ray_jobs.get(owner));
        let waypoint = self.waypoint_of(namespace);
        let pods = self.pods(cluster);
        let (owned_kinds, owned): (Vec<_>, Vec<_>) = self.istio_entries_of(cluster).unzip();
        Snapshot {
            source: self.source,
            namespace: entries.and_then(|entries| entries.meta.clone()),
            serve: serve.cloned().unwrap_or_default(),
            job: job.cloned().unwrap_or_default(),
            pod_summary: PodSummary::of(&pods),
            pods,
            services: entries
                .map(|entries| entries.services_around(cluster))
                .unwrap_or_default(),
            waypoint: waypoint.and_then(|(namespace, name)| {
                self.namespaces.get(namespace)?.services.get(name).cloned()
            }),
            http_ports: self.http_ports_in(namespace),
            policies: self.policies_for(cluster, &operators, settings),
            network_policies: self
                .network_policies
                .iter()
                .filter(|(key, _)| key.namespace == *namespace)
                .map(|(_, policy)| Arc::clone(policy))
                .collect(),
            has_adopting_filter: owned.iter().any(|entry| entry.records_adoption()),
            reclaimed_ports: owned
                .into_iter()
                .filter_map(IstioEntry::patched_ports)
                .sum(),
            operators,
            unlisted_operators,
            has_access_policy: owned_kinds.contains(&OwnedKind::AuthorizationPolicy),
            has_envoy_filter: owned_kinds.contains(&OwnedKind::EnvoyFilter),
            has_istio_rules: owned_kinds
                .iter()
                .any(|&kind| kind != OwnedKind::AuthorizationPolicy),
            kubernetes: self.kubernetes,
            absent_kinds: self.absent_istio_kinds(),
            refused: self.refused(cluster),
            overflow: self.overflow_affecting(namespace, settings),
            cluster: Arc::clone(cluster),
        }
    }

    fn absent_istio_kinds(&self) -> BTreeMap<IstioKind, Absence> {
        let of_istio = |(&kind, &absence)| match kind {
            Kind::Istio(kind) => Some((kind, absence)),
            _ => None,
        };
        self.absent.iter().filter_map(of_istio).collect()
    }

    /// The object that the cluster's condition says is refused, unless it has since been created.
    pub fn refused(&self, cluster: &RayCluster) -> Option<Refused> {
        let meta = &cluster.meta;
        let stored = self.cluster(&meta.namespace, &meta.name)?;
        let refused = Refused::read(stored.condition.as_ref()?)?;
        let exists = self
            .stored(&meta.namespace, &OwnedRef::of_refused(refused, &meta.name))
            .is_some();
        (stored.cluster.meta.uid == meta.uid && !exists).then_some(refused)
    }

    fn http_ports_in(&self, namespace: &str) -> Arc<HttpPorts> {
        let work_out = || self.http_ports.seen_from(namespace);
        match self.namespaces.get(namespace) {
            Some(entries) => entries
                .http_ports
                .get_or_init(|| SeenPorts::of(work_out()))
                .ports(),
            None => Arc::new(work_out()),
        }
    }

    /// The users' policies that may affect a cluster's namespace, or the calls of these operators to it.
    fn policies_for(
        &self,
        cluster: &RayCluster,
        operators: &[Arc<Operator>],
        settings: &Settings,
    ) -> Policies {
        let namespace = cluster.meta.namespace.as_str();
        let of_operators = operators.iter().map(|operator| operator.namespace.as_str());
        let namespaces = of_operators
            .chain([namespace, &settings.istio_namespace])
            .collect();
        let mut policies = Policies {
            root_namespace: settings.istio_namespace.clone(),
            ..Policies::default()
        };
        for policy in self.users_policies(&namespaces, cluster) {
            match policy {
                Policy::PeerAuthentication(policy) => {
                    policies.peer_authentications.push(Arc::clone(policy));
                }
                Policy::DestinationRule(rule) => policies.destination_rules.push(Arc::clone(rule)),
                Policy::VirtualService(rule) if rule.may_govern_in(namespace) => {
                    policies.virtual_services.push(Arc::clone(rule));
                }
                Policy::Sidecar(sidecar) => policies.sidecars.push(Arc::clone(sidecar)),
                Policy::Authorization(policy) => policies.authorizations.push(Arc::clone(policy)),
                Policy::OutboundFilter(filter)
                    if [namespace, &settings.istio_namespace]
                        .contains(&filter.metadata.namespace.as_str()) =>
                {
                    policies.outbound_filters.push(Arc::clone(filter));
                }
                Policy::VirtualService(_) | Policy::OutboundFilter(_) => {}
            }
        }
        policies
    }

    /// The namespace and the name of the waypoint that a Namespace asks for.
    pub(super) fn waypoint_of<'a>(&'a self, namespace: &'a str) -> Option<(&'a str, &'a str)> {
        waypoint::asked_for(
            &self.namespaces.get(namespace)?.meta.as_ref()?.labels,
            namespace,
        )
    }

    /// The user's policies in these namespaces, plus every VirtualService, since only that kind applies from
    /// any namespace.
    fn users_policies(&self, namespaces: &BTreeSet<&str>, cluster: &RayCluster) -> Vec<&Policy> {
        let mut found = Vec::new();
        for (&kind, entries) in &self.istio {
            if kind == IstioKind::VirtualService {
                found.extend(entries);
                continue;
            }
            for &namespace in namespaces {
                let from_the_first = entries.range(Key::new(namespace, "")..);
                found.extend(from_the_first.take_while(|(key, _)| key.namespace == namespace));
            }
        }
        let users = found
            .into_iter()
            .filter(|(key, entry)| !self.is_raymeshs(key, entry, cluster));
        users
            .filter_map(|(_, entry)| entry.policy.as_ref())
            .collect()
    }

    /// Whether an object belongs to a RayCluster, so that the controller restores it or it is deleted with
    /// the cluster. `planned` counts as a RayCluster, since the cache lacks one that is being applied.
    fn is_raymeshs(&self, key: &Key, entry: &IstioEntry, planned: &RayCluster) -> bool {
        let Some(owner) = &entry.cluster else {
            return false;
        };
        !entry.has_no_controller()
            || (planned.meta.namespace == key.namespace && planned.meta.name == *owner)
            || self.cluster(&key.namespace, owner).is_some()
    }
}
