//! Which clusters a change in the cache can affect. The controller reconciles only those.

use super::http_ports::ExportedHttpPorts;
use super::istio_entry::{IstioEntry, Policy};
use super::kind::Key;
use super::namespace::NamespaceIndex;
use super::store::{Change, Index};
use crate::mesh::snapshot::{Settings, rule_names};
use crate::model::istio::{HostRule, waypoint};
use crate::model::k8s::Map;
use crate::model::kuberay::{Operator, RayCluster};

/// How soon a cluster needs the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Normal,
    /// A node is cut off until it is in its cluster's EnvoyFilter, and Ray gives it 17 s.
    NewNode,
}

impl Change {
    pub fn priority(&self) -> Priority {
        match self {
            Self::NewNode(_) => Priority::NewNode,
            _ => Priority::Normal,
        }
    }
}

impl Index {
    /// `key` is that of the object that changed. A cluster may be named more than once.
    pub fn affected_by(&self, key: &Key, change: &Change, settings: &Settings) -> Vec<Key> {
        match change {
            Change::Clusters(names) | Change::NewNode(names) => names
                .iter()
                .map(|name| Key::new(&key.namespace, name))
                .collect(),
            Change::Namespace => self.clusters_in(&key.name, |_| true),
            Change::Owner => self.clusters_in(&key.namespace, |cluster| {
                cluster.ray_job().or(cluster.ray_service()) == Some(&key.name)
            }),
            Change::Operator(versions) => {
                // An operator Pod that `--operators` does not list matters only if no listed one exists.
                let has_trusted = self
                    .operators
                    .values()
                    .any(|operator| settings.trusts(operator));
                let counts = |operator: &Operator| settings.trusts(operator) || !has_trusted;
                let is_watched = |namespace: &str| {
                    versions
                        .iter()
                        .flatten()
                        .any(|operator| counts(operator) && operator.watches(namespace))
                };
                self.clusters_where(is_watched, |_, _| true)
            }
            Change::Service(versions, http_ports) => {
                let selected = versions
                    .iter()
                    .flatten()
                    .flat_map(|service| self.clusters_affected_by(service));

                let is_waypoint = versions
                    .iter()
                    .flatten()
                    .any(|service| waypoint::may_be_one(service));
                let uses_it = |namespace: &str| {
                    self.waypoint_of(namespace) == Some((&key.namespace, &key.name))
                };
                let behind = if is_waypoint {
                    self.clusters_where(uses_it, |_, _| true)
                } else {
                    Vec::new()
                };
                selected
                    .map(|cluster| key_of(&cluster))
                    .chain(self.reached_by(http_ports))
                    .chain(behind)
                    .collect()
            }
            Change::Istio(versions, http_ports) => versions
                .iter()
                .flatten()
                .flat_map(|entry| self.affected_by_entry(key, entry, settings))
                .chain(self.reached_by(http_ports))
                .collect(),
            Change::Overflow(http_ports) => {
                let is_root = key.namespace == settings.istio_namespace;
                let is_in_scope = |namespace: &str| is_root || namespace == key.namespace;
                [
                    self.clusters_where(is_in_scope, |_, _| true),
                    self.reached_by(http_ports),
                ]
                .concat()
            }
        }
    }

    /// Any port may collide, so this is every cluster that sees one of the listeners.
    fn reached_by(&self, listeners: &[ExportedHttpPorts]) -> Vec<Key> {
        if listeners.is_empty() {
            return Vec::new();
        }
        self.clusters_where(
            |namespace| listeners.iter().any(|ports| ports.reach(namespace)),
            |_, _| true,
        )
    }

    fn affected_by_entry(&self, key: &Key, entry: &IstioEntry, settings: &Settings) -> Vec<Key> {
        // An object that raymesh owns affects only its own cluster.
        if let Some(owner) = &entry.cluster
            && !entry.has_no_controller()
        {
            return vec![Key::new(&key.namespace, owner)];
        }
        let has_its_name =
            |cluster: &RayCluster| rule_names(&cluster.meta.name).contains(&key.name);
        let mut affected = if entry.stored.is_some() {
            self.clusters_in(&key.namespace, has_its_name)
        } else {
            Vec::new()
        };
        affected.extend(
            entry
                .policy
                .iter()
                .flat_map(|policy| self.affected_by_policy(key, policy, settings)),
        );
        affected
    }

    fn affected_by_policy(&self, key: &Key, policy: &Policy, settings: &Settings) -> Vec<Key> {
        let is_in_scope = |namespace: &str| {
            key.namespace == namespace || key.namespace == settings.istio_namespace
        };
        let selects = |labels: &Map| policy.selects(labels);
        match policy {
            Policy::DestinationRule(rule) => self.governed_by(rule, is_in_scope, settings),
            Policy::VirtualService(rule) => self.governed_by(rule, |_| true, settings),
            // A policy that selects an operator's Pod affects every cluster that the operator reconciles,
            // since findings on the operator are reported there.
            Policy::PeerAuthentication(_) | Policy::Sidecar(_)
                if self.operators.values().any(|operator| {
                    settings.trusts(operator)
                        && is_in_scope(&operator.namespace)
                        && selects(&operator.labels)
                }) =>
            {
                self.clusters_where(|_| true, |_, _| true)
            }
            _ => self.clusters_where(is_in_scope, |_, cluster| {
                cluster.groups().any(|group| selects(&group.node.labels))
            }),
        }
    }

    fn governed_by(
        &self,
        rule: &HostRule,
        is_in_scope: impl Fn(&str) -> bool,
        settings: &Settings,
    ) -> Vec<Key> {
        self.clusters_where(
            |namespace| is_in_scope(namespace) && rule.may_govern_in(namespace),
            |entries, cluster| {
                let namespace = &cluster.meta.namespace;
                let stored = entries
                    .services_around(cluster)
                    .into_iter()
                    .map(|service| service.metadata.name.clone());
                let [mesh_service, _] = rule_names(&cluster.meta.name);
                stored.chain([mesh_service]).any(|service| {
                    rule.governs(
                        namespace,
                        &service,
                        &settings.cluster_domain.service_fqdn(&service, namespace),
                    )
                })
            },
        )
    }

    fn clusters_in(&self, namespace: &str, test: impl Fn(&RayCluster) -> bool) -> Vec<Key> {
        let clusters = self
            .namespaces
            .get(namespace)
            .into_iter()
            .flat_map(|entries| entries.clusters.values());
        clusters
            .map(|stored| stored.cluster.as_ref())
            .filter(|cluster| test(cluster))
            .map(key_of)
            .collect()
    }

    fn clusters_where(
        &self,
        namespace_test: impl Fn(&str) -> bool,
        test: impl Fn(&NamespaceIndex, &RayCluster) -> bool,
    ) -> Vec<Key> {
        let with_clusters = self
            .namespaces
            .iter()
            .filter(|(_, entries)| !entries.clusters.is_empty());
        with_clusters
            .filter(|(namespace, _)| namespace_test(namespace))
            .flat_map(|(namespace, entries)| {
                self.clusters_in(namespace, |cluster| test(entries, cluster))
            })
            .collect()
    }
}

fn key_of(cluster: &RayCluster) -> Key {
    Key::new(&cluster.meta.namespace, &cluster.meta.name)
}

#[cfg(test)]
mod tests {
    use crate::scenario::{AT_MTLS, Scenario};

    const OPERATOR: &str = "{apiVersion: v1, kind: Pod, metadata: {name: operator, namespace: ray-system, labels: {app.kubernetes.io/component: kuberay-operator}}, spec: {containers: [{name: operator}]}}";

    /// Whether the object's arrival affects the scenario's cluster. Where it does not, the cluster's objects
    /// and status must be as they were.
    fn affects(api_version: &str, kind: &str, metadata: &str, spec: &str) -> bool {
        let mut scenario = Scenario::new(AT_MTLS);
        scenario.apply(OPERATOR).start();
        let before = (scenario.manifests(), scenario.status());
        scenario.apply(&format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{{metadata}}}, spec: {spec}}}"
        ));
        assert!(
            scenario.was_affected || before == (scenario.manifests(), scenario.status()),
            "{kind} {spec}"
        );
        scenario.was_affected
    }

    #[test]
    fn a_rule_affects_the_clusters_whose_hosts_it_governs() {
        for (kind, namespace, spec, expected) in [
            ("DestinationRule", "ml", "{host: ray-mesh}", true),
            (
                "DestinationRule",
                "ml",
                "{host: ray-head-svc.ml.svc.cluster.local}",
                true,
            ),
            ("DestinationRule", "ml", "{host: postgres}", false),
            ("DestinationRule", "istio-system", "{host: '*.local'}", true),
            (
                "DestinationRule",
                "istio-system",
                "{host: '*.example.com'}",
                false,
            ),
            ("DestinationRule", "other", "{host: '*.local'}", false),
            (
                "VirtualService",
                "other",
                "{hosts: [ray-mesh.ml.svc.cluster.local]}",
                true,
            ),
            ("VirtualService", "other", "{hosts: ['*']}", true),
            (
                "VirtualService",
                "other",
                "{hosts: ['*'], exportTo: ['.']}",
                false,
            ),
            (
                "VirtualService",
                "other",
                "{hosts: ['*'], gateways: [public]}",
                false,
            ),
            ("VirtualService", "other", "{hosts: [ray-mesh]}", false),
        ] {
            let metadata = format!("name: theirs, namespace: {namespace}");
            assert_eq!(
                affects("networking.istio.io/v1", kind, &metadata, spec),
                expected,
                "{kind} {namespace} {spec}"
            );
        }
    }

    #[test]
    fn a_policy_affects_the_clusters_whose_pods_or_operator_it_selects() {
        let web = "{selector: {matchLabels: {app: web}}}";
        let chain = "{configPatches: [{applyTo: FILTER_CHAIN, patch: {operation: ADD}}]}";
        for (kind, namespace, spec, expected) in [
            ("PeerAuthentication", "ml", "{mtls: {mode: DISABLE}}", true),
            (
                "PeerAuthentication",
                "istio-system",
                "{mtls: {mode: STRICT}}",
                true,
            ),
            (
                "PeerAuthentication",
                "ray-system",
                "{mtls: {mode: STRICT}}",
                true,
            ),
            (
                "PeerAuthentication",
                "other",
                "{mtls: {mode: DISABLE}}",
                false,
            ),
            ("PeerAuthentication", "ml", web, false),
            ("AuthorizationPolicy", "ml", "{}", true),
            ("AuthorizationPolicy", "ml", web, false),
            ("AuthorizationPolicy", "ray-system", "{}", false),
            ("Sidecar", "ray-system", "{egress: [{hosts: [./*]}]}", true),
            ("Sidecar", "other", "{egress: [{hosts: [./*]}]}", false),
            ("EnvoyFilter", "istio-system", chain, true),
            ("EnvoyFilter", "other", chain, false),
            (
                "EnvoyFilter",
                "ml",
                "{configPatches: [{applyTo: HTTP_FILTER}]}",
                false,
            ),
        ] {
            let group = if ["Sidecar", "EnvoyFilter"].contains(&kind) {
                "networking"
            } else {
                "security"
            };
            let metadata = format!("name: theirs, namespace: {namespace}");
            assert_eq!(
                affects(&format!("{group}.istio.io/v1"), kind, &metadata, spec),
                expected,
                "{kind} {namespace} {spec}"
            );
        }
        assert!(
            affects(
                "networking.istio.io/v1",
                "EnvoyFilter",
                "name: ray-mesh",
                "{}"
            ),
            "it has the name of the cluster's own"
        );
    }

    #[test]
    fn a_service_affects_the_clusters_that_it_selects_or_whose_ports_it_takes() {
        let http = |port| format!("{{ports: [{{name: http, port: {port}}}]}}");
        let elsewhere = "name: theirs, namespace: other";
        for (metadata, spec, expected) in [
            (elsewhere, http(50051), true),
            (elsewhere, http(16686), true),
            (elsewhere, http(6380), true),
            (elsewhere, http(9090), true),
            (
                elsewhere,
                "{ports: [{name: tcp, port: 9090}]}".to_owned(),
                false,
            ),
            (
                &format!("{elsewhere}, annotations: {{networking.istio.io/exportTo: .}}"),
                http(50051),
                false,
            ),
            (
                "name: theirs",
                "{selector: {ray.io/node-type: head}}".to_owned(),
                true,
            ),
            (
                "name: theirs",
                "{selector: {ray.io/cluster: another}}".to_owned(),
                false,
            ),
            ("name: theirs", "{selector: {app: web}}".to_owned(), false),
            ("name: ray-mesh", "{}".to_owned(), true),
        ] {
            assert_eq!(
                affects("v1", "Service", metadata, &spec),
                expected,
                "{metadata} {spec}"
            );
        }
    }
}
