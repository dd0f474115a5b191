//! The calls that Ray and KubeRay need, and which of them the users' AuthorizationPolicies refuse.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::mesh_plan::MeshPlan;
use super::protocols::ServiceKind;
use crate::api::{Level, Protocol};
use crate::istio::{Call, DataPlane, Peer, Refusal, Request, Text};
use crate::k8s::{PortSet, ServiceAccount};
use crate::ray::{Group, RayPorts, Role, Wire, WorkloadKind};

/// Each ServiceAccount is tried against each kind of group, so both numbers are bounded.
const MOST_NODE_ACCOUNTS: usize = 16;
const MOST_KINDS_OF_GROUP: usize = 16;

const RAYS_RPC: Request = Request { method: Text::Is("POST"), path: Text::StartsWith("/ray.rpc.") };
const ANY_REQUEST: Request = Request { method: Text::UNKNOWN, path: Text::StartsWith("/") };

/// The operator polls a job, and so does the submitter after it has sent it.
const POLL_JOB: Request = Request { method: Text::Is("GET"), path: Text::StartsWith("/api/jobs/") };
const SUBMIT_JOB: Request = Request { method: Text::Is("POST"), path: Text::Is("/api/jobs/") };
const GET_VERSION: Request = Request { method: Text::Is("GET"), path: Text::Is("/api/version") };
const POLL_SERVE: Request = Request { method: Text::Is("GET"), path: Text::Is("/api/serve/applications/") };
const DEPLOY_SERVE: Request = Request { method: Text::Is("PUT"), ..POLL_SERVE };

/// Who calls the dashboard, and for what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DashboardClient {
    Submitter,
    /// KubeRay's, for a resource of this kind.
    Operator(WorkloadKind),
}

/// The ports of a node that other nodes call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodePorts {
    /// Without these no task runs.
    Rays,
    /// Those that a library binds at random.
    Ephemeral,
}

impl MeshPlan {
    /// The first refusal of a node's call to another.
    pub fn refusal_between_nodes(&self, which: NodePorts) -> Option<Refusal<'_>> {
        let policies = &self.mesh.policies.authorizations;
        if policies.is_empty() {
            return None;
        }
        let accounts = self.plan.node_accounts(&self.pods);
        let mut seen = BTreeSet::new();
        let groups = self.plan.cluster.groups().zip(&self.plan.ports.groups).filter(|(group, ports)| {
            let selected_by =
                Vec::from_iter(policies.iter().map(|policy| policy.selects(&group.node.labels)));
            seen.insert((selected_by, &ports.ray_ports))
        });
        groups.take(MOST_KINDS_OF_GROUP).find_map(|(group, ports)| {
            self.calls_to(&ports.ray_ports, which).into_iter().find_map(|(ports, request)| {
                let mut callers = accounts.iter().take(MOST_NODE_ACCOUNTS);
                callers.find_map(|caller| self.refusal(group, Some(caller), &self.addresses, request, &ports))
            })
        })
    }

    /// `caller` is `None` for a call in plaintext, and `sources` are its addresses if they are known.
    pub fn refusal_at_dashboard(
        &self,
        client: DashboardClient,
        caller: Option<&ServiceAccount>,
        sources: &[IpAddr],
    ) -> Option<Refusal<'_>> {
        let port = self.plan.head_port(Role::Dashboard)?;
        let requests: &[Request] = match client {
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
                is_http.then_some(request),
                &(port..=port).into(),
            )
        })
    }

    /// Whether a policy can tell one request to the dashboard from another. KubeRay declares the port as TCP,
    /// and ztunnel reads no request.
    pub fn is_dashboard_http(&self) -> bool {
        let plan = &self.plan;
        let protocol =
            plan.head_port(Role::Dashboard).and_then(|port| plan.protocol(port, ServiceKind::Headless, None));
        plan.data_plane() == DataPlane::Sidecar
            && plan.level() != Level::Off
            && protocol.is_some_and(|protocol| protocol != Protocol::Tcp)
    }

    /// The ports that nodes call on another, by the request that its proxy reads there, if any.
    fn calls_to(&self, server: &RayPorts, which: NodePorts) -> [(PortSet, Option<Request>); 3] {
        // Nodes only report events to the dashboard, and work without it.
        let fixed = |wire| -> PortSet {
            let is_called =
                |role: Role| role.is_called_by_nodes() && role != Role::Dashboard && role.wire() == wire;
            server.fixed.iter().filter(|&&(role, _)| is_called(role)).map(|&(_, port)| port).collect()
        };
        let (grpc, other) = match which {
            NodePorts::Rays => (fixed(Wire::Grpc).union(&server.workers.possible()), fixed(Wire::Http1)),
            NodePorts::Ephemeral => (PortSet::default(), PortSet::ephemeral().without(&server.ports())),
        };
        let listed = self.listing.ports.iter();
        let http: PortSet =
            listed.filter(|&(_, &protocol)| protocol != Protocol::Tcp).map(|(&port, _)| port).collect();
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
        request: Option<Request>,
        ports: &PortSet,
    ) -> Option<Refusal<'_>> {
        if ports.is_empty() {
            return None;
        }
        let server = Peer { namespace: &self.plan.cluster.meta.namespace, labels: &server.node.labels };
        let trust_domain = self.control_plane().and_then(|istiod| istiod.trust_domain.as_deref());
        self.mesh.policies.refusal(server, Call { caller, trust_domain, sources, request }, ports)
    }
}
