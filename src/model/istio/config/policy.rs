//! The parts of Istio's configuration resources that affect Ray.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use get_size2::GetSize;
use serde::{Deserialize, Deserializer};

use super::authorization::{Authorization, Refusal};
use super::call::{Call, Peer};
use super::kind::IstioKind;
use super::outbound::OutboundFilter;
use super::resource::{ResourceMeta, Selector};
use super::sidecar_resource::{Destination, Hiding, SidecarResource};
use super::traffic_policy::TrafficPolicy;
use super::{authorization, sidecar_resource};
use crate::model::istio::proxy::ExportTo;
use crate::model::k8s::{Map, PortSet, Unread, size};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, GetSize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum MtlsMode {
    Disable,
    Permissive,
    Strict,
    /// The mode is inherited from the policy with the next wider scope.
    #[default]
    #[serde(other)]
    Unset,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
struct Mtls {
    mode: MtlsMode,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
pub struct PeerAuthentication {
    pub metadata: ResourceMeta,
    spec: PeerAuthenticationSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
struct PeerAuthenticationSpec {
    selector: Selector,
    mtls: Mtls,
    #[serde(deserialize_with = "by_port")]
    port_level_mtls: BTreeMap<u16, Mtls>,
}

/// Skips a key that is no port, which must not hide the modes of the others.
fn by_port<'de, D: Deserializer<'de>>(map: D) -> Result<BTreeMap<u16, Mtls>, D::Error> {
    Ok(BTreeMap::<String, Mtls>::deserialize(map)?
        .into_iter()
        .filter_map(|(port, mtls)| Some((port.parse().ok()?, mtls)))
        .collect())
}

/// A DestinationRule or a VirtualService.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
pub struct HostRule {
    pub metadata: ResourceMeta,
    spec: HostRuleSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
struct HostRuleSpec {
    host: Option<String>,
    hosts: Vec<String>,
    gateways: Vec<String>,
    export_to: Vec<String>,
    workload_selector: Selector,
    traffic_policy: TrafficPolicy,
    /// The sorted hashes of the Services' full names in `hosts`, once that is cut.
    #[serde(skip)]
    cut_hosts: Box<[u32]>,
}

/// Whether a host is of the form `service.namespace.svc.domain`.
fn is_a_services_fqdn(host: &str) -> bool {
    host.split('.').nth(2) == Some("svc")
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "any bits of a hash will do"
)]
fn short_hash(host: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    host.hash(&mut hasher);
    hasher.finish() as u32
}

impl PeerAuthentication {
    /// Keeps every mode, since there are only so many ports.
    pub fn cut(&mut self, why: Unread) {
        self.metadata.cut(why);
        self.spec.selector.cut();
    }

    pub fn selects(&self, labels: &Map) -> bool {
        self.spec.selector.selects(labels)
    }
}

impl HostRule {
    /// Drops the hosts that no sidecar can take for a cluster's Service or head, and the gateways' names.
    pub fn trimmed(mut self) -> Self {
        let HostRuleSpec {
            hosts, gateways, ..
        } = &mut self.spec;
        if gateways.iter().any(|gateway| gateway == "mesh") {
            *gateways = Vec::new();
        } else if !gateways.is_empty() {
            *gateways = vec![String::new()];
            hosts.clear();
        }
        hosts.retain(|host| {
            host.starts_with('*')
                || !host.contains('.')
                || is_a_services_fqdn(host)
                || host.parse::<IpAddr>().is_ok()
        });
        hosts.shrink_to_fit();
        self
    }

    /// Keeps which Services it applies to, and drops what it does to them. Full names are kept as hashes,
    /// so that a VirtualService still reaches only those of another namespace that it names.
    pub fn cut(&mut self, why: Unread) {
        self.metadata.cut(why);
        let spec = &mut self.spec;
        let hosts = std::mem::take(&mut spec.hosts);
        let in_full = hosts.iter().filter(|host| is_a_services_fqdn(host));
        let hashes: BTreeSet<u32> = in_full.map(|host| short_hash(host)).collect();
        spec.cut_hosts = hashes.into_iter().collect();
        spec.host = spec
            .host
            .as_deref()
            .map(|host| size::cut_text(host).to_owned());
        let entries = spec.export_to.iter().map(String::as_str);
        spec.export_to = match ExportTo::read(&self.metadata.namespace, entries) {
            ExportTo::Everywhere => Vec::new(),
            ExportTo::Namespaces(names) => names.split(',').map(str::to_owned).collect(),
        };
        spec.workload_selector.cut();
        spec.traffic_policy = TrafficPolicy::default();
    }

    /// Whether it is a cut VirtualService whose hosts may have included this Service. In its own namespace a
    /// short name or a wildcard may have.
    fn may_have_named(&self, namespace: &str, fqdn: &str) -> bool {
        self.metadata.unread.is_some()
            && self.spec.host.is_none()
            && (self.metadata.namespace == namespace
                || self.spec.cut_hosts.binary_search(&short_hash(fqdn)).is_ok())
    }

    /// Whether the sidecars in a Service's own namespace would apply this rule to that Service.
    pub fn governs(&self, namespace: &str, service: &str, fqdn: &str) -> bool {
        let names_it = |host: &String| match host.strip_prefix('*') {
            Some(suffix) => fqdn.ends_with(suffix),
            None => host == fqdn || (self.metadata.namespace == namespace && host == service),
        };
        (self.all_hosts().any(names_it) || self.may_have_named(namespace, fqdn))
            && self.reaches_sidecars_in(namespace)
    }

    /// Whether this rule may apply to any Service in `namespace`. False means that it surely does
    /// not.
    pub fn may_govern_in(&self, namespace: &str) -> bool {
        let may_be_there =
            |host: &String| host.starts_with('*') || host.split('.').nth(1) == Some(namespace);
        (self.metadata.namespace == namespace
            || self.all_hosts().any(may_be_there)
            || !self.spec.cut_hosts.is_empty())
            && self.reaches_sidecars_in(namespace)
    }

    fn all_hosts(&self) -> impl Iterator<Item = &String> {
        self.spec.host.iter().chain(&self.spec.hosts)
    }

    fn reaches_sidecars_in(&self, namespace: &str) -> bool {
        let HostRuleSpec {
            gateways,
            export_to,
            ..
        } = &self.spec;
        (gateways.is_empty() || gateways.iter().any(|gateway| gateway == "mesh"))
            && ExportTo::read(
                &self.metadata.namespace,
                export_to.iter().map(String::as_str),
            )
            .includes(namespace)
    }

    /// A VirtualService's hosts.
    pub fn hosts(&self) -> &[String] {
        &self.spec.hosts
    }

    /// A DestinationRule's settings for one port.
    pub fn traffic_policy(&self, port: u16) -> &TrafficPolicy {
        self.spec.traffic_policy.on_port(port)
    }
}

/// The users' policies that may affect one namespace.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    /// Where mesh-wide policies live.
    pub root_namespace: String,
    pub peer_authentications: Vec<Arc<PeerAuthentication>>,
    pub destination_rules: Vec<Arc<HostRule>>,
    pub virtual_services: Vec<Arc<HostRule>>,
    pub sidecars: Vec<Arc<SidecarResource>>,
    pub authorizations: Vec<Arc<Authorization>>,
    pub outbound_filters: Vec<Arc<OutboundFilter>>,
}

impl Policies {
    /// The mTLS mode of a Pod's sidecar on a port, and the policy that sets the mode.
    pub fn mtls(
        &self,
        namespace: &str,
        labels: &Map,
        port: u16,
    ) -> (MtlsMode, Option<&ResourceMeta>) {
        let applied = self.peer_authentications_of(namespace, labels);
        let [workloads, ..] = applied;
        let ports = workloads
            .and_then(|policy| Some((policy.spec.port_level_mtls.get(&port)?.mode, policy)));
        let wider = applied.into_iter().flatten();
        let mut narrowest_first = ports
            .into_iter()
            .chain(wider.map(|policy| (policy.spec.mtls.mode, policy)));
        match narrowest_first.find(|(mode, _)| *mode != MtlsMode::Unset) {
            Some((mode, policy)) => (mode, Some(&policy.metadata)),
            None => (MtlsMode::Permissive, None),
        }
    }

    /// The PeerAuthentications that a Pod's proxy follows: its workload's, its namespace's and the mesh's.
    fn peer_authentications_of(
        &self,
        namespace: &str,
        labels: &Map,
    ) -> [Option<&Arc<PeerAuthentication>>; 3] {
        // Of several policies at one scope, Istio takes the oldest.
        let oldest = |namespace: &str, by_selector: bool| {
            let policies = self.peer_authentications.iter().filter(|policy| {
                let selector = &policy.spec.selector;
                policy.metadata.namespace == namespace
                    && selector.is_empty() != by_selector
                    && selector.selects(labels)
            });
            policies.min_by_key(|policy| &policy.metadata.creation_timestamp)
        };
        [
            oldest(namespace, true),
            oldest(namespace, false),
            oldest(&self.root_namespace, false),
        ]
    }

    /// The policies that may apply to a Pod and that raymesh has not read in full. Rules for hosts are not
    /// among them.
    pub fn unread_on(&self, pod: Peer) -> Vec<(IstioKind, &ResourceMeta)> {
        let root = &self.root_namespace;
        let mut found = Vec::new();
        for policy in self
            .peer_authentications_of(pod.namespace, pod.labels)
            .into_iter()
            .flatten()
        {
            found.push((IstioKind::PeerAuthentication, &policy.metadata));
        }
        if let Some(sidecar) = sidecar_resource::applied_to(&self.sidecars, root, pod) {
            found.push((IstioKind::Sidecar, &sidecar.metadata));
        }
        found.retain(|(_, meta)| meta.unread.is_some());
        for policy in &self.authorizations {
            if policy.is_unread_on(pod, root) {
                found.push((IstioKind::AuthorizationPolicy, &policy.metadata));
            }
        }
        for filter in &self.outbound_filters {
            if filter.metadata.unread.is_some() && filter.selects(pod.labels) {
                found.push((IstioKind::EnvoyFilter, &filter.metadata));
            }
        }
        found
    }

    /// The EnvoyFilter that adds something to the listener `virtualOutbound` of these Pods which a
    /// matcher would bypass. Of several, one that adds an unnamed chain is preferred, since it
    /// conflicts worst.
    pub fn matcher_conflict(&self, pods: &[&Map]) -> Option<&OutboundFilter> {
        let filters = self.outbound_filters.iter().map(AsRef::as_ref);
        let conflicts = |filter: &&OutboundFilter| {
            filter.changes_catch_all && pods.iter().any(|labels| filter.selects(labels))
        };
        filters
            .filter(conflicts)
            .min_by_key(|filter| !filter.adds_unnamed_chain)
    }

    /// The ports that have a `portLevelMtls` entry in any policy that selects a Pod.
    pub fn ports_with_own_mode(&self, namespace: &str, labels: &Map) -> impl Iterator<Item = u16> {
        self.peer_authentications
            .iter()
            .filter(move |policy| {
                policy.metadata.namespace == namespace && policy.spec.selector.selects(labels)
            })
            .flat_map(|policy| policy.spec.port_level_mtls.keys().copied())
    }

    /// The rule that a Pod with these labels would use to call a Service of its own namespace.
    pub fn destination_rule(
        &self,
        namespace: &str,
        service: &str,
        fqdn: &str,
        client: &Map,
    ) -> Option<&HostRule> {
        let in_namespace = |wanted: &str| {
            let rules = self.destination_rules.iter().filter(|rule| {
                rule.metadata.namespace == wanted
                    && rule.spec.workload_selector.selects(client)
                    && rule.governs(namespace, service, fqdn)
            });
            // An exact host beats a wildcard, and a long wildcard a short one.
            rules.max_by_key(|rule| {
                rule.spec
                    .host
                    .as_ref()
                    .map(|host| (!host.starts_with('*'), host.len()))
            })
        };
        in_namespace(namespace)
            .or_else(|| in_namespace(&self.root_namespace))
            .map(AsRef::as_ref)
    }

    /// The Sidecar resource, if any, that keeps a Pod's proxy from knowing a Service.
    pub fn hides(&self, client: Peer, service: Destination) -> Option<Hiding> {
        sidecar_resource::hiding(&self.sidecars, &self.root_namespace, client, service)
    }

    /// Why a call to some of these ports of a Pod is surely refused, if it is.
    pub fn refusal(&self, server: Peer, call: Call, ports: &PortSet) -> Option<Refusal<'_>> {
        authorization::refusal(
            &self.authorizations,
            &self.root_namespace,
            server,
            call,
            ports,
        )
    }

    /// Drops the policies that apply to `namespace` but are labelled for an istiod revision
    /// outside `revisions`.
    pub fn retain_read_by(&mut self, namespace: &str, revisions: &[&str]) {
        let counts = |policy: &ResourceMeta| {
            policy.is_read_by(revisions)
                || ![namespace, &self.root_namespace].contains(&policy.namespace.as_str())
        };
        self.peer_authentications
            .retain(|policy| counts(&policy.metadata));
        self.destination_rules.retain(|rule| counts(&rule.metadata));
        self.virtual_services
            .retain(|rule| rule.metadata.is_read_by(revisions));
        self.sidecars.retain(|sidecar| counts(&sidecar.metadata));
        self.authorizations
            .retain(|policy| counts(&policy.metadata));
    }

    /// The VirtualService that raymesh's own for a Service must yield to: one that names the
    /// Service, or a wildcard of its own namespace. Another namespace's wildcard does not count,
    /// since any tenant could write it.
    pub fn virtual_service(&self, namespace: &str, service: &str, fqdn: &str) -> Option<&HostRule> {
        self.virtual_services
            .iter()
            .map(AsRef::as_ref)
            .find(|rule| {
                let is_specific = rule.metadata.namespace == namespace
                    || rule.hosts().iter().any(|host| host == fqdn)
                    || rule.may_have_named(namespace, fqdn);
                is_specific && rule.governs(namespace, service, fqdn)
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse<T: serde::de::DeserializeOwned>(namespace: &str, spec: &Value) -> Arc<T> {
        Arc::new(
            serde_json::from_value(json!({"metadata": {"namespace": namespace}, "spec": spec}))
                .unwrap(),
        )
    }

    #[test]
    fn the_narrowest_policy_that_says_anything_decides() {
        let head = json!({"selector": {"matchLabels": {"role": "head"}}, "portLevelMtls": {"8265": {"mode": "DISABLE"}}});
        let policies = Policies {
            root_namespace: "root".to_owned(),
            peer_authentications: vec![
                parse("root", &json!({"mtls": {"mode": "STRICT"}})),
                parse("lax", &json!({"mtls": {"mode": "PERMISSIVE"}})),
                parse("ml", &head),
            ],
            ..Policies::default()
        };
        let head = Map::from_iter([("role".into(), "head".into())]);
        assert_eq!(policies.mtls("ml", &head, 8265).0, MtlsMode::Disable);
        assert_eq!(policies.mtls("ml", &head, 6379).0, MtlsMode::Strict);
        assert_eq!(policies.mtls("ml", &Map::new(), 8265).0, MtlsMode::Strict);
        assert_eq!(policies.mtls("lax", &head, 8265).0, MtlsMode::Permissive);
        assert_eq!(
            Policies::default().mtls("ml", &head, 8265),
            (MtlsMode::Permissive, None)
        );
    }

    #[test]
    fn a_rule_governs_by_host_export_and_gateway() {
        for (namespace, spec, expected) in [
            ("ml", json!({"host": "a-mesh"}), true),
            ("other", json!({"host": "a-mesh"}), false),
            ("other", json!({"hosts": ["*.ml.svc.cluster.local"]}), true),
            (
                "other",
                json!({"host": "*.local", "exportTo": ["."]}),
                false,
            ),
            ("ml", json!({"hosts": ["*"], "gateways": ["public"]}), false),
            (
                "ml",
                json!({"hosts": ["b-mesh.ml.svc.cluster.local"]}),
                false,
            ),
        ] {
            let rule: Arc<HostRule> = parse(namespace, &spec);
            assert_eq!(
                rule.governs("ml", "a-mesh", "a-mesh.ml.svc.cluster.local"),
                expected,
                "{spec}"
            );
        }
    }
}
