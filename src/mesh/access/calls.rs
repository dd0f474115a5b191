//! The calls that Ray and KubeRay need, and which of them the users' AuthorizationPolicies refuse.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::isolation::Isolation;
use crate::api::{Level, Protocol};
use crate::mesh::mode::Plan;
use crate::mesh::ports::{Ports, ServiceKind, ServicePorts};
use crate::model::istio::{Call, DataPlane, HttpRequest, Peer, Refusal, Text};
use crate::model::k8s::{PortSet, ServiceAccount};
use crate::model::kuberay::{Group, WorkloadKind};
use crate::model::ray::{RayPorts, Role, Wire};

/// Limits on the ServiceAccounts and the distinct groups that are checked, since every pair is
/// evaluated.
const MOST_NODE_ACCOUNTS: usize = 16;
const MOST_KINDS_OF_GROUP: usize = 16;

const RAYS_RPC: HttpRequest = HttpRequest {
    method: Text::Is("POST"),
    path: Text::StartsWith("/ray.rpc."),
};
const ANY_REQUEST: HttpRequest = HttpRequest {
    method: Text::UNKNOWN,
    path: Text::StartsWith("/"),
};

/// The request for a job's status. The operator sends it, and so does the submitter after
/// submitting.
const POLL_JOB: HttpRequest = HttpRequest {
    method: Text::Is("GET"),
    path: Text::StartsWith("/api/jobs/"),
};
const SUBMIT_JOB: HttpRequest = HttpRequest {
    method: Text::Is("POST"),
    path: Text::Is("/api/jobs/"),
};
const GET_VERSION: HttpRequest = HttpRequest {
    method: Text::Is("GET"),
    path: Text::Is("/api/version"),
};
const POLL_SERVE: HttpRequest = HttpRequest {
    method: Text::Is("GET"),
    path: Text::Is("/api/serve/applications/"),
};
const DEPLOY_SERVE: HttpRequest = HttpRequest {
    method: Text::Is("PUT"),
    ..POLL_SERVE
};

/// Who calls the dashboard, and for what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DashboardClient {
    Submitter,
    /// KubeRay's operator, reconciling a resource of this kind.
    Operator(WorkloadKind),
}

/// The ports of a node that other nodes call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodePorts {
    /// Ray's own ports, without which no task runs.
    Rays,
    /// The ephemeral ports, which a library may bind at random.
    Ephemeral,
}

/// What decides whether a call to a cluster is let in.
pub struct Calls<'a> {
    pub plan: &'a Plan,
    pub ports: &'a Ports,
    pub service_ports: &'a ServicePorts,
    /// The isolation, if the cluster is to have its AuthorizationPolicy.
    pub isolation: Option<&'a Isolation>,
}

impl Calls<'_> {
    /// The first refusal of a node's call to another.
    pub fn refusal_between_nodes(&self, which: NodePorts) -> Option<Refusal<'_>> {
        let policies = &self.plan.snapshot.policies.authorizations;
        if policies.is_empty() {
            return None;
        }
        let accounts = self.plan.snapshot.node_accounts();
        let addresses = self.plan.snapshot.addresses();
        let mut seen = BTreeSet::new();
        let groups = self
            .plan
            .cluster
            .groups()
            .zip(&self.ports.groups)
            .filter(|(group, ports)| {
                let selected_by = Vec::from_iter(
                    policies
                        .iter()
                        .map(|policy| policy.selects(&group.node.labels)),
                );
                seen.insert((selected_by, &ports.ray_ports))
            });
        groups.take(MOST_KINDS_OF_GROUP).find_map(|(group, ports)| {
            self.calls_to(&ports.ray_ports, which)
                .into_iter()
                .find_map(|(ports, request)| {
                    let mut callers = accounts.iter().take(MOST_NODE_ACCOUNTS);
                    callers.find_map(|caller| {
                        self.refusal(group, Some(caller), &addresses, request, &ports)
                    })
                })
        })
    }

    /// The first refusal of a client's requests to the dashboard. `caller` is `None` for a
    /// plaintext call, and `sources` holds the caller's addresses if they are known.
    pub fn refusal_at_dashboard(
        &self,
        client: DashboardClient,
        caller: Option<&ServiceAccount>,
        sources: &[IpAddr],
    ) -> Option<Refusal<'_>> {
        let port = self.ports.on_head(Role::Dashboard)?;
        let requests: &[HttpRequest] = match client {
            DashboardClient::Submitter => &[GET_VERSION, SUBMIT_JOB, POLL_JOB],
            DashboardClient::Operator(WorkloadKind::RayService) => &[POLL_SERVE, DEPLOY_SERVE],
            DashboardClient::Operator(_) => &[POLL_JOB],
        };
        let is_http = self.is_dashboard_http();
        requests.iter().find_map(|&request| {
            self.refusal(
                &self.plan.cluster.head,
                caller,
                sources,
                if is_http { Some(request) } else { None },
                &(port..=port).into(),
            )
        })
    }

    /// Whether the dashboard's port is proxied as HTTP, so that a policy can match individual
    /// requests. Without raymesh, KubeRay declares the port as TCP. In ambient mode, ztunnel does
    /// not parse HTTP.
    pub fn is_dashboard_http(&self) -> bool {
        let plan = self.plan;
        let protocol = self
            .ports
            .on_head(Role::Dashboard)
            .and_then(|port| self.ports.protocol(plan, port, ServiceKind::Headless, None));
        plan.data_plane() == DataPlane::Sidecar
            && plan.level() != Level::Off
            && !plan.has_adopted_head()
            && protocol.is_some_and(|protocol| protocol != Protocol::Tcp)
    }

    /// The ports of `server` that other nodes call, grouped by the HTTP request that its proxy sees
    /// on them. The request is `None` for TCP ports.
    fn calls_to(&self, server: &RayPorts, which: NodePorts) -> [(PortSet, Option<HttpRequest>); 3] {
        // The dashboard is left out, because nodes only report events to it and work without it.
        let fixed = |wire| -> PortSet {
            let is_called = |role: Role| {
                role.is_called_by_nodes() && role != Role::Dashboard && role.wire() == wire
            };
            server
                .fixed
                .iter()
                .filter(|&&(role, _)| is_called(role))
                .map(|&(_, port)| port)
                .collect()
        };
        let (grpc, other) = match which {
            NodePorts::Rays => (
                fixed(Wire::Grpc).union(&server.workers.possible()),
                fixed(Wire::Http1),
            ),
            NodePorts::Ephemeral => (
                PortSet::default(),
                PortSet::ephemeral().without(&server.ports()),
            ),
        };
        let http: PortSet = self
            .service_ports
            .ports
            .iter()
            .filter(|&(_, &protocol)| protocol != Protocol::Tcp)
            .map(|(&port, _)| port)
            .collect();
        [
            (grpc.union(&other).without(&http), None),
            (grpc.intersection(&http), Some(RAYS_RPC)),
            (other.intersection(&http), Some(ANY_REQUEST)),
        ]
    }

    fn refusal(
        &self,
        server: &Group,
        caller: Option<&ServiceAccount>,
        sources: &[IpAddr],
        request: Option<HttpRequest>,
        ports: &PortSet,
    ) -> Option<Refusal<'_>> {
        if ports.is_empty() {
            return None;
        }
        let server = Peer {
            namespace: &self.plan.cluster.meta.namespace,
            labels: &server.node.labels,
        };
        let trust_domain = self
            .plan
            .snapshot
            .control_plane()
            .and_then(|istiod| istiod.trust_domain.as_deref());
        self.plan.snapshot.policies.refusal(
            server,
            Call {
                caller,
                trust_domain,
                sources,
                request,
            },
            ports,
        )
    }
}
