//! What keeps raymesh from adopting a running cluster: each is a way in which mTLS between its nodes
//! could break a call that works in plaintext.

use std::fmt;

use super::no_envoy_filter::NoEnvoyFilter;
use super::placeholder::PLACEHOLDER_PORT;
use crate::mesh::snapshot::{Names, RayPod, Settings, Snapshot};
use crate::model::istio::{Bypass, Call, IstioKind, MtlsMode, Peer, RESERVED_PORTS};
use crate::model::k8s::PortSet;
use crate::model::ray::WorkerPorts;

/// The most ServiceAccounts, and the most groups, whose calls are checked against the policies, since
/// every pair is evaluated.
const MOST_CHECKED: usize = 16;

/// The policies and the Pods are given by name.
#[derive(Clone, Debug, PartialEq)]
pub enum Hindrance {
    HeadLacksSidecar,
    NoEnvoyFilter(NoEnvoyFilter),
    UnknownPolicies,
    ServiceNameTaken,
    OtherClusterDomain(String),
    MtlsDisabled(String),
    UsersRule(String),
    UsersRuleLacksIdentities(String),
    UsersFilter(String),
    DeniedOverMtls(String),
    Bypass { pod: String, setting: String },
}

impl Hindrance {
    pub(super) fn find(snapshot: &Snapshot, names: &Names, settings: &Settings) -> Option<Self> {
        if snapshot.pod_summary.has_unadmitted_head
            && snapshot
                .living_head()
                .is_some_and(|head| !head.setup.has_sidecar)
        {
            return Some(Self::HeadLacksSidecar);
        }
        if let Some(cause) = NoEnvoyFilter::find(snapshot, settings) {
            return Some(Self::NoEnvoyFilter(cause));
        }
        let policies = [
            IstioKind::PeerAuthentication,
            IstioKind::AuthorizationPolicy,
            IstioKind::Sidecar,
        ];
        if snapshot.lacks(IstioKind::DestinationRule)
            || policies.iter().any(|&kind| snapshot.may_not_read(kind))
        {
            return Some(Self::UnknownPolicies);
        }
        if snapshot.is_mesh_name_taken() {
            return Some(Self::ServiceNameTaken);
        }
        let istiod = snapshot.control_plane();
        if let Some(domain) = istiod.and_then(|istiod| istiod.cluster_domain.as_deref())
            && !settings.cluster_domain.is(domain)
        {
            return Some(Self::OtherClusterDomain(domain.to_owned()));
        }
        if let Some(filter) = snapshot.outbound_filter() {
            return Some(Self::UsersFilter(filter.metadata.to_string()));
        }
        mtls_disabled(snapshot)
            .or_else(|| users_rule(snapshot, names))
            .or_else(|| denied_over_mtls(snapshot))
            .or_else(|| bypass(snapshot))
    }

    /// What would let raymesh adopt the cluster. `None` if only new Pods can.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::HeadLacksSidecar | Self::Bypass { .. } => return None,
            Self::NoEnvoyFilter(cause) => cause.remedy(),
            Self::UnknownPolicies => "Install Istio's CRDs, and let raymesh read its policies.",
            Self::ServiceNameTaken => "Give that Service another name.",
            Self::OtherClusterDomain(_) => "Give raymesh that --cluster-domain.",
            Self::UsersRule(_) => {
                "Give that rule `tls.mode: ISTIO_MUTUAL` and no `maxConnections`."
            }
            Self::DeniedOverMtls(_) => "Let the nodes' ServiceAccounts in.",
            Self::MtlsDisabled(_) => "Make the nodes PERMISSIVE on every port.",
            Self::UsersRuleLacksIdentities(_) => {
                "Narrow that rule's `host`, so that it leaves out the mesh Service."
            }
            Self::UsersFilter(_) => {
                "Narrow that filter's `workloadSelector`, so that it leaves out the nodes."
            }
        })
    }
}

fn mtls_disabled(snapshot: &Snapshot) -> Option<Hindrance> {
    let (policies, namespace) = (&snapshot.policies, &snapshot.cluster.meta.namespace);
    for group in snapshot.cluster.groups() {
        let labels = &group.node.labels;
        let with_own_mode = policies.ports_with_own_mode(namespace, labels);
        for port in with_own_mode.chain([PLACEHOLDER_PORT]) {
            if let (MtlsMode::Disable, Some(policy)) = policies.mtls(namespace, labels, port) {
                return Some(Hindrance::MtlsDisabled(policy.to_string()));
            }
        }
    }
    None
}

/// A rule of the user's stands in for raymesh's. It names no identity, so sidecars accept only those
/// of the mesh Service's endpoints, which no adopted Pod is among.
fn users_rule(snapshot: &Snapshot, names: &Names) -> Option<Hindrance> {
    let fqdn = names.service_fqdn(&names.service);
    let rule = snapshot.users_destination_rule(&names.service, &fqdn)?;
    let policy = rule.traffic_policy(PLACEHOLDER_PORT);
    let name = rule.metadata.to_string();
    if !policy.requires_mtls() || policy.max_connections().is_some() {
        Some(Hindrance::UsersRule(name))
    } else if snapshot.node_accounts().len() > 1 {
        Some(Hindrance::UsersRuleLacksIdentities(name))
    } else {
        None
    }
}

/// Over mTLS a call has an identity, which a policy may deny although it lets plaintext pass.
fn denied_over_mtls(snapshot: &Snapshot) -> Option<Hindrance> {
    let ports = PortSet::ephemeral().union(&WorkerPorts::DEFAULT.into());
    let (accounts, sources) = (snapshot.node_accounts(), snapshot.addresses());
    let istiod = snapshot.control_plane();
    let trust_domain = istiod.and_then(|istiod| istiod.trust_domain.as_deref());
    for group in snapshot.cluster.groups().take(MOST_CHECKED) {
        let refusal = |caller| {
            let server = Peer {
                namespace: &snapshot.cluster.meta.namespace,
                labels: &group.node.labels,
            };
            let call = Call {
                caller,
                trust_domain,
                sources: &sources,
                request: None,
            };
            snapshot.policies.refusal(server, call, &ports)
        };
        let mut callers = accounts.iter().take(MOST_CHECKED);
        if refusal(None).is_none()
            && let Some(refusal) = callers.find_map(|caller| refusal(Some(caller)))
        {
            return Some(Hindrance::DeniedOverMtls(refusal.policy.to_string()));
        }
    }
    None
}

/// A server on a port that skips its Pod's sidecar cannot answer mTLS. That does no harm if no node
/// calls the port, or if the callers' sidecars are skipped too.
fn bypass(snapshot: &Snapshot) -> Option<Hindrance> {
    let skipped_by_all = snapshot
        .adoptable()
        .map(excluded_outbound)
        .reduce(|one, other| one.intersection(&other))
        .unwrap_or_default();
    let serve = snapshot.serve.ports_on(&snapshot.cluster.head.node);
    for pod in snapshot.adoptable() {
        for (setting, bypass) in &pod.setup.bypasses {
            let breaks_calls = match bypass {
                Bypass::Everything => true,
                Bypass::Inbound(ports) => {
                    let roles = pod.setup.ray_ports.fixed.iter().chain(&serve);
                    let for_others = roles.filter(|(role, _)| role.is_serve_or_metrics());
                    let harmless = for_others.map(|&(_, port)| port).chain(RESERVED_PORTS);
                    let called = ports.without(&harmless.collect());
                    !called.without(&skipped_by_all).is_empty()
                }
                _ => false,
            };
            if breaks_calls {
                return Some(Hindrance::Bypass {
                    pod: pod.name.to_string(),
                    setting: setting.clone(),
                });
            }
        }
    }
    None
}

fn excluded_outbound(pod: &RayPod) -> PortSet {
    let bypasses = pod.setup.bypasses.iter();
    bypasses
        .filter_map(|(_, bypass)| match bypass {
            Bypass::Outbound(ports) => Some(ports),
            _ => None,
        })
        .sum()
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HeadLacksSidecar => f.write_str("its head has no sidecar"),
            Self::NoEnvoyFilter(cause) => write!(f, "that takes an EnvoyFilter, and {cause}"),
            Self::UnknownPolicies => f.write_str("raymesh cannot read Istio's policies"),
            Self::ServiceNameTaken => f.write_str("another Service has its mesh Service's name"),
            Self::OtherClusterDomain(domain) => {
                write!(f, "its sidecars have another cluster domain, {domain}")
            }
            Self::MtlsDisabled(policy) => {
                write!(f, "PeerAuthentication {policy} turns mTLS off on its nodes")
            }
            Self::UsersRule(rule) => write!(
                f,
                "DestinationRule {rule} would leave the calls between its nodes without mTLS, or limit them"
            ),
            Self::UsersRuleLacksIdentities(rule) => write!(
                f,
                "its nodes have several ServiceAccounts, and DestinationRule {rule} replaces the rule that would list them"
            ),
            Self::UsersFilter(filter) => write!(
                f,
                "EnvoyFilter {filter} chooses how its sidecars carry outbound calls"
            ),
            Self::DeniedOverMtls(policy) => write!(
                f,
                "AuthorizationPolicy {policy} would deny the calls between its nodes once they have an identity"
            ),
            Self::Bypass { pod, setting } => write!(
                f,
                "{setting} lets calls to Pod {pod} skip its sidecar, so they cannot be mTLS"
            ),
        }
    }
}
