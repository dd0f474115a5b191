//! Gathers one cluster's input for planning from the cache.
//!
//! This runs under the lock that admission needs, so it copies pointers and decides nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::istio_entry::{IstioEntry, Policy};
use super::kind::{Key, Kind};
use super::store::Index;
use crate::istio::{IstioKind, OutboundFilter, Policies, waypoint};
use crate::plan::{CHOSEN_PORTS, ClusterState, Facts, Hold, HttpPorts, MeshContext, Origin, Settings};
use crate::ray::RayCluster;

impl Index {
    pub fn state(&self, cluster: &Arc<RayCluster>, settings: &Settings) -> ClusterState {
        ClusterState {
            cluster: Arc::clone(cluster),
            facts: self.facts(cluster, settings),
            pods: self.pods(cluster),
            mesh: self.mesh_context(&cluster.meta.namespace, settings),
            is_closed: self.has_access_policy(cluster),
            origin: Origin::Stored,
        }
    }

    pub fn facts(&self, cluster: &RayCluster, settings: &Settings) -> Facts {
        let namespace = &cluster.meta.namespace;
        let mut facts = Facts {
            kubernetes: self.kubernetes,
            lacks_envoy_filters: !self.serves(Kind::Istio(IstioKind::EnvoyFilter)),
            outbound_filter: self.outbound_filter(cluster, settings).cloned(),
            routed_ports: self.http_ports_in(namespace).unrelated.intersection(&CHOSEN_PORTS),
            ..Facts::default()
        };
        let Some(entries) = self.namespaces.get(namespace) else { return facts };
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
            && self.istio_entries_of(cluster).any(|entry| !entry.is_authorization_policy())
        {
            facts.pod_summary.confirm_sidecars();
        }
        facts
    }

    /// The user's outbound EnvoyFilter that selects the cluster's Pods. Of several, one that adds an unnamed
    /// filter chain is preferred, since it conflicts worst with raymesh's matcher.
    fn outbound_filter(&self, cluster: &RayCluster, settings: &Settings) -> Option<&Arc<OutboundFilter>> {
        let namespaces = [&cluster.meta.namespace, &settings.istio_namespace];
        let entries = namespaces.into_iter().filter_map(|namespace| self.namespaces.get(namespace));
        let mut first = None;
        for filter in entries.flat_map(|entries| entries.outbound_filters.values()) {
            let would_count = filter.adds_unnamed_chain || first.is_none();
            if would_count && cluster.groups().any(|group| filter.selects(&group.node.labels)) {
                if filter.adds_unnamed_chain {
                    return Some(filter);
                }
                first = Some(filter);
            }
        }
        first
    }

    fn http_ports_in(&self, namespace: &str) -> Arc<HttpPorts> {
        let work_out = || Arc::new(self.http_ports.seen_from(namespace));
        match self.namespaces.get(namespace) {
            Some(entries) => Arc::clone(entries.http_ports.get_or_init(work_out)),
            None => work_out(),
        }
    }

    pub fn mesh_context(&self, namespace: &str, settings: &Settings) -> MeshContext {
        let (operators, mut unlisted_operators): (Vec<_>, _) =
            self.operators().into_iter().partition(|operator| settings.trusts(operator));
        if !operators.is_empty() {
            unlisted_operators.clear();
        }
        let of_operators = operators.iter().map(|operator| operator.namespace.as_str());
        let namespaces = of_operators.chain([namespace, &settings.istio_namespace]).collect();
        let mut policies =
            Policies { root_namespace: settings.istio_namespace.clone(), ..Policies::default() };
        for policy in self.users_policies(&namespaces) {
            match policy {
                Policy::PeerAuthentication(policy) => policies.peer_authentications.push(Arc::clone(policy)),
                Policy::DestinationRule(rule) => policies.destination_rules.push(Arc::clone(rule)),
                Policy::VirtualService(rule) if rule.may_govern_in(namespace) => {
                    policies.virtual_services.push(Arc::clone(rule));
                }
                Policy::Sidecar(sidecar) => policies.sidecars.push(Arc::clone(sidecar)),
                Policy::Authorization(policy) => policies.authorizations.push(Arc::clone(policy)),
                Policy::VirtualService(_) | Policy::OutboundFilter(_) => {}
            }
        }
        MeshContext {
            policies,
            operators,
            unlisted_operators,
            http_ports: self.http_ports_in(namespace),
            waypoint: self
                .waypoint_of(namespace)
                .and_then(|(namespace, name)| self.namespaces.get(namespace)?.services.get(name).cloned()),
            lacks_authorization_policies: !self.serves(Kind::Istio(IstioKind::AuthorizationPolicy)),
            is_from_files: self.is_from_files,
        }
    }

    /// The namespace and the name of the waypoint that a Namespace asks for.
    pub(super) fn waypoint_of<'a>(&'a self, namespace: &'a str) -> Option<(&'a str, &'a str)> {
        waypoint::asked_for(&self.namespaces.get(namespace)?.meta.as_ref()?.labels, namespace)
    }

    /// The user's policies in these namespaces, plus every VirtualService, since only that kind applies from
    /// any namespace.
    fn users_policies(&self, namespaces: &BTreeSet<&str>) -> Vec<&Policy> {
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
        let users = found.into_iter().filter(|(key, entry)| !self.is_raymeshs(key, entry));
        users.filter_map(|(_, entry)| entry.policy.as_ref()).collect()
    }

    /// Whether an object belongs to a RayCluster, so that the controller restores it or it is deleted with
    /// the cluster.
    fn is_raymeshs(&self, key: &Key, entry: &IstioEntry) -> bool {
        let Some(owner) = &entry.cluster else { return false };
        !entry.has_lost_its_controller()
            || self
                .cluster(&key.namespace, &owner.name)
                .is_some_and(|stored| stored.cluster.meta.uid == owner.uid)
    }
}
