//! The hosts that get Istio rules, and which rules each gets.
//!
//! A rule applies to every caller of its host, so a host is always one of this cluster's own
//! Services.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::api::{Principal, Protocol, Refused};
use crate::mesh::mode::{HeadService, Plan};
use crate::mesh::ports::{Ports, ServiceKind, ServicePorts, mtls_disabled_by};
use crate::mesh::snapshot::{Source, rule_names};
use crate::model::istio::{Destination, Hiding, HostRule, IstioProtocol, Peer};
use crate::model::k8s::{PortSet, dns_label};
use crate::model::ray::Role;

/// The FQDN of one of the cluster's own Services. Only this module can construct it, and it
/// never contains a wildcard.
#[derive(Debug)]
pub struct OwnHostname(String);

impl OwnHostname {
    fn new(plan: &Plan, service: &str) -> Option<Self> {
        let is_valid =
            dns_label::is_valid(service) && dns_label::is_valid(&plan.cluster.meta.namespace);
        if !is_valid {
            return None;
        }
        Some(Self(plan.names.service_fqdn(service)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKind {
    MeshService,
    HeadService,
}

/// One of the cluster's headless Services, which sidecars reach at the address that was called.
#[derive(Debug)]
pub struct Host {
    pub kind: HostKind,
    pub service: String,
    pub fqdn: OwnHostname,
    /// The name of raymesh's DestinationRule and VirtualService for this host.
    pub rule_name: String,
    /// The user's rules for this host. Istio applies only the most specific rule, so raymesh's
    /// would override these.
    pub users_destination_rule: Option<HostRule>,
    pub users_virtual_service: Option<HostRule>,
    /// Whether the user's DestinationRule sends plaintext to a port that the nodes call.
    pub is_mtls_turned_off: bool,
    /// The Sidecar resource, if any, that hides a port which the nodes call from some node's proxy.
    pub hiding: Option<Hiding>,
    /// Whether it gets our DestinationRule.
    pub requires_mtls: bool,
    /// The contents of our VirtualService, if it gets one.
    pub routes: Option<Routes>,
}

#[derive(Debug)]
pub struct Routes {
    /// The ports on which sidecars route requests, and by default retry them.
    pub ports: Vec<u16>,
    /// The address of a RayService's head, as a second host.
    ///
    /// The operator connects to this address before the operator's sidecar has learnt of the
    /// endpoint. If any HTTP Service has the same port, the connection lands on a listener that
    /// routes by host, and the operator never closes it. Adding the address as a host repairs even
    /// that connection.
    pub head_address: Option<IpAddr>,
    /// The namespaces, other than the cluster's, that the routes are exported to. The set is kept
    /// minimal, because the address can be reassigned to another Pod while the controller is down.
    pub operator_namespaces: BTreeSet<String>,
}

/// What the choice of hosts depends on.
pub struct HostInputs<'a> {
    pub plan: &'a Plan,
    pub ports: &'a Ports,
    pub service_ports: &'a ServicePorts,
}

impl HostInputs<'_> {
    pub fn hosts(&self) -> Vec<Host> {
        if !self.plan.transport().has_istio_rules() {
            return Vec::new();
        }
        self.mesh_host()
            .into_iter()
            .chain(self.head_host())
            .collect()
    }

    fn mesh_host(&self) -> Option<Host> {
        if self.plan.snapshot.is_mesh_name_taken()
            || self.plan.snapshot.refused == Some(Refused::Service)
        {
            return None;
        }
        self.host(
            HostKind::MeshService,
            self.plan.names.service.clone(),
            self.service_ports.http_ports().collect(),
        )
    }

    fn head_host(&self) -> Option<Host> {
        let (service, ports) = self.headless_head_service()?;
        let mut host = self.host(HostKind::HeadService, service, ports)?;
        let Some(head) = self.plan.snapshot.living_head() else {
            return Some(host);
        };
        // A head that started before its namespace joined the mesh can be reached only in
        // plaintext.
        host.requires_mtls &= head.setup.has_sidecar;
        if let Some(routes) = &mut host.routes
            && let Some(&address) = head.addresses.first()
            && self.plan.cluster.ray_service().is_some()
        {
            routes.head_address = Some(address);
            let own = &self.plan.cluster.meta.namespace;
            let found = self
                .plan
                .snapshot
                .watching_operators()
                .map(|operator| operator.namespace.as_str());
            let listed = self
                .plan
                .settings
                .operators
                .iter()
                .map(Principal::namespace);
            routes.operator_namespaces = found
                .chain(listed)
                .filter(|namespace| namespace != own)
                .map(str::to_owned)
                .collect();
        }
        Some(host)
    }

    /// The name of the cluster's own head Service if that is headless, and the ports that may carry
    /// HTTP.
    fn headless_head_service(&self) -> Option<(String, Vec<u16>)> {
        let plan = self.plan;
        match plan.find_head_service() {
            HeadService::Own(service) if service.is_headless() => {
                let may_be_http = |protocol: IstioProtocol| {
                    protocol.is_http() || protocol == IstioProtocol::Sniffed
                };
                let http = service
                    .spec
                    .ports
                    .iter()
                    .filter(|port| may_be_http(IstioProtocol::of(port)));
                let ports: BTreeSet<u16> = http.map(|port| port.port).collect();
                Some((service.metadata.name.clone(), ports.into_iter().collect()))
            }
            HeadService::Missing if plan.snapshot.source != Source::Live => {
                let may_be_http = |&port: &u16| {
                    let protocol = self.ports.protocol(plan, port, ServiceKind::Headless, None);
                    protocol.is_some_and(|protocol| protocol != Protocol::Tcp)
                };
                let ports = plan
                    .cluster
                    .expected_headless_ports()?
                    .iter()
                    .filter(may_be_http)
                    .collect();
                Some((plan.cluster.head_service_name(), ports))
            }
            HeadService::Own(_) | HeadService::Foreign(_) | HeadService::Missing => None,
        }
    }

    fn called_by_nodes(&self, kind: HostKind) -> PortSet {
        let is_for_others = |port| {
            self.ports
                .roles_of(port)
                .any(|role| !role.is_called_by_nodes())
        };
        match kind {
            HostKind::MeshService => self
                .service_ports
                .ports
                .keys()
                .copied()
                .filter(|&port| !is_for_others(port))
                .collect(),
            HostKind::HeadService => self.ports.on_head(Role::Gcs).into_iter().collect(),
        }
    }

    fn host(&self, kind: HostKind, service: String, http_ports: Vec<u16>) -> Option<Host> {
        let (cluster, snapshot) = (&self.plan.cluster, &self.plan.snapshot);
        let policies = &snapshot.policies;
        let namespace = &cluster.meta.namespace;
        let fqdn = OwnHostname::new(self.plan, &service)?;
        let users_destination_rule = snapshot
            .users_destination_rule(&service, fqdn.as_str())
            .cloned();
        let called = self.called_by_nodes(kind);
        let destination = Destination {
            namespace,
            fqdn: fqdn.as_str(),
            ports: &called,
        };
        let hiding = cluster.groups().find_map(|group| {
            policies.hides(
                Peer {
                    namespace,
                    labels: &group.node.labels,
                },
                destination,
            )
        });
        let is_mtls_turned_off = users_destination_rule.as_ref().is_some_and(|rule| {
            called
                .iter()
                .any(|port| rule.traffic_policy(port).turns_mtls_off())
        });
        let users_virtual_service = policies
            .virtual_service(namespace, &service, fqdn.as_str())
            .cloned();
        let needs_routes = users_virtual_service.is_none() && !http_ports.is_empty();
        let routes = Routes {
            ports: http_ports,
            head_address: None,
            operator_namespaces: BTreeSet::new(),
        };
        let [for_mesh, for_head] = rule_names(&cluster.meta.name);
        Some(Host {
            kind,
            service,
            fqdn,
            rule_name: if kind == HostKind::MeshService {
                for_mesh
            } else {
                for_head
            },
            requires_mtls: users_destination_rule.is_none()
                && mtls_disabled_by(self.plan, self.ports).is_none(),
            is_mtls_turned_off,
            hiding,
            routes: if needs_routes { Some(routes) } else { None },
            users_destination_rule,
            users_virtual_service,
        })
    }
}
