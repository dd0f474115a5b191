//! Who may reach a cluster's own ports, and whether raymesh can enforce that.

use std::collections::BTreeSet;
use std::fmt;

use super::accounts::submitter_account;
use crate::api::{Access, Principal, Transport};
use crate::mesh::mode::{Plan, Reason};
use crate::mesh::peers::Host;
use crate::mesh::ports::{
    Ports, head_refuses_plaintext, is_strict, may_bind_uncaptured_port, mtls_disabled_by,
};
use crate::mesh::snapshot::Source;
use crate::model::istio::{Bypass, DataPlane, IstioKind, UNCAPTURED_PORT};
use crate::model::k8s::{PortSet, ServiceAccount};
use crate::model::ray::Role;

/// The plan for a cluster whose access is not `mesh`.
#[derive(Debug)]
pub struct Isolation {
    /// The principals that may reach every port.
    pub members: BTreeSet<Principal>,
    /// KubeRay's operators and those in `raymesh.dev/allow`, which reach [`Self::client_ports`].
    pub clients: BTreeSet<Principal>,
    /// The ports of the dashboard and of Ray Client.
    pub client_ports: PortSet,
    /// Serve's and the metrics ports, which are left to the user's own policies.
    pub open_ports: PortSet,
    /// Whether the cluster is to have its AuthorizationPolicy.
    pub has_policy: bool,
    pub gap: Option<IsolationGap>,
}

/// Why callers other than the members and the clients can reach a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IsolationGap {
    OutsideMesh,
    PoliciesOff,
    PoliciesUnavailable,
    /// A policy would refuse the nodes themselves, since a call in plaintext has no identity.
    NodesUsePlaintext,
    /// A new policy would close every connection of an adopted cluster.
    AwaitsStrict,
    /// Stock Ray's worker range holds the port on which a sidecar captures no call.
    AdoptedPods,
    /// Calls to this group or Pod bypass the proxy on some port.
    Unguarded(String),
}

/// What the isolation depends on.
pub struct IsolationInputs<'a> {
    pub plan: &'a Plan,
    pub ports: &'a Ports,
    pub hosts: &'a [Host],
}

impl Isolation {
    pub fn admits_to_dashboard(&self, caller: &ServiceAccount) -> bool {
        self.members
            .iter()
            .chain(&self.clients)
            .any(|known| known.includes(caller))
    }
}

impl IsolationInputs<'_> {
    pub fn isolation(&self) -> Option<Isolation> {
        let plan = self.plan;
        if plan.reason == Reason::UnselectedNamespace {
            return None;
        }
        let members = match plan.access() {
            Access::Mesh => return None,
            Access::Namespace => [Principal::Namespace(
                plan.cluster.meta.namespace.as_str().into(),
            )]
            .into(),
            Access::Cluster => {
                let submitter = submitter_account(plan, &plan.snapshot.job);
                let accounts = plan.snapshot.node_accounts().into_iter().chain(submitter);
                accounts.map(Principal::ServiceAccount).collect()
            }
        };
        let client_ports: PortSet = [Role::Dashboard, Role::Client]
            .into_iter()
            .filter_map(|role| self.ports.on_head(role))
            .collect();
        let open_ports = self.open_ports();
        let obstacle = self.obstacle();
        let bypass = || self.bypass(&PortSet::all().without(&open_ports));
        let (has_policy, gap) = (obstacle.is_none(), obstacle.or_else(bypass));
        Some(Isolation {
            members,
            clients: plan
                .overrides
                .allowed
                .iter()
                .chain(&plan.settings.operators)
                .cloned()
                .collect(),
            client_ports,
            open_ports,
            has_policy,
            gap,
        })
    }

    /// The Serve and metrics ports that the policy leaves open. One policy covers every group, so a
    /// port that Ray itself uses on any node stays closed.
    fn open_ports(&self) -> PortSet {
        let planned = &self.ports.groups;
        let running = self
            .plan
            .snapshot
            .pods
            .iter()
            .map(|pod| &pod.setup.ray_ports);
        let of_nodes =
            BTreeSet::from_iter(planned.iter().map(|group| &group.ray_ports).chain(running));
        let single = of_nodes
            .iter()
            .flat_map(|ports| &ports.fixed)
            .chain(planned.iter().flat_map(|group| &group.serve));
        let (open, closed): (Vec<(Role, u16)>, _) =
            single.partition(|(role, _)| role.is_serve_or_metrics());
        let numbers =
            |ports: Vec<(Role, u16)>| ports.into_iter().map(|(_, port)| port).collect::<PortSet>();
        numbers(open)
            .without(&numbers(closed))
            .without(&of_nodes.iter().map(|ports| ports.workers.possible()).sum())
    }

    /// Why the cluster should have no AuthorizationPolicy, if it should not. An existing policy is
    /// never removed because of a later fault in the cluster.
    fn obstacle(&self) -> Option<IsolationGap> {
        let plan = self.plan;
        if !plan.settings.authorization_policies {
            Some(IsolationGap::PoliciesOff)
        } else if plan.snapshot.lacks(IstioKind::AuthorizationPolicy) {
            Some(IsolationGap::PoliciesUnavailable)
        } else if plan.snapshot.has_access_policy {
            None
        } else if plan.data_plane() == DataPlane::Outside {
            Some(IsolationGap::OutsideMesh)
        } else if self.is_strict() {
            None
        } else if plan.has_adopted_head() {
            Some(IsolationGap::AwaitsStrict)
        } else if self.nodes_use_mtls() {
            None
        } else {
            Some(IsolationGap::NodesUsePlaintext)
        }
    }

    /// Whether the nodes refuse plaintext. If they do, a policy refuses no call between nodes that
    /// would work without the policy.
    fn is_strict(&self) -> bool {
        let plan = self.plan;
        is_strict(plan, self.ports)
            || (plan.snapshot.source == Source::Files
                && head_refuses_plaintext(plan, self.ports, Role::Gcs))
    }

    fn nodes_use_mtls(&self) -> bool {
        let plan = self.plan;
        let is_alike = plan
            .cluster
            .groups()
            .all(|group| plan.next_data_plane(&group.node) == plan.data_plane());
        let is_carried = match plan.transport() {
            Transport::Ambient => true,
            Transport::OutsideMesh | Transport::Sidecars => false,
            _ => {
                mtls_disabled_by(plan, self.ports).is_none()
                    && self
                        .hosts
                        .iter()
                        .all(|host| host.hiding.is_none() && !host.is_mtls_turned_off)
            }
        };
        is_alike && is_carried
    }

    /// How a call to one of the `closed` ports can get past the policy, if it can.
    fn bypass(&self, closed: &PortSet) -> Option<IsolationGap> {
        if let Some(place) = self.unguarded(closed) {
            return Some(IsolationGap::Unguarded(place));
        }
        may_bind_uncaptured_port(self.plan).then_some(IsolationGap::AdoptedPods)
    }

    /// The first group or living Pod whose `closed` ports can be reached without passing through
    /// its proxy.
    fn unguarded(&self, closed: &PortSet) -> Option<String> {
        let plan = self.plan;
        let opens_a_port = |bypass: &Bypass| match bypass {
            Bypass::Inbound(ports) => self.ports.groups.iter().any(|group| {
                group
                    .ray_ports
                    .ports()
                    .union(&PortSet::ephemeral())
                    .intersection(closed)
                    .intersects(ports)
            }),
            other => *other == Bypass::Everything,
        };
        let group = plan.cluster.groups().find(|group| {
            let mut bypasses = group
                .node
                .annotations
                .iter()
                .filter_map(|(name, value)| Bypass::of(name, value));
            plan.next_data_plane(&group.node) == DataPlane::Outside
                || bypasses.any(|bypass| opens_a_port(&bypass))
        });
        if let Some(group) = group {
            return Some(format!("group {}", group.name));
        }

        for pod in plan.snapshot.living() {
            let setup = &pod.setup;
            let would_need_sidecar =
                plan.data_plane() == DataPlane::Sidecar || !setup.opt_outs.is_empty();
            let is_bypassed = setup
                .bypasses
                .iter()
                .any(|(_, bypass)| opens_a_port(bypass));
            if (would_need_sidecar && !setup.has_sidecar) || is_bypassed {
                return Some(format!("Pod {}", pod.name));
            }
        }
        None
    }
}

impl IsolationGap {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::OutsideMesh => "Label its Namespace or its Pods for the mesh.",
            Self::PoliciesOff => "Run raymesh with --authorization-policies=true.",
            Self::PoliciesUnavailable => {
                "Install Istio's CRDs, and give raymesh permission to write AuthorizationPolicies."
            }
            Self::NodesUsePlaintext => {
                "Run the cluster at level mtls or l7, with every group in the mesh, and correct any RM066 or RM072."
            }
            Self::AwaitsStrict => "Make the nodes STRICT, or replace the head.",
            Self::AdoptedPods => "Replace those Pods. The policy holds on the other ports.",
            Self::Unguarded(_) => {
                "Put every node in the mesh, and exclude none of its inbound ports from the proxy."
            }
        }
    }
}

impl fmt::Display for IsolationGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutsideMesh => f.write_str("the head is not in the mesh"),
            Self::PoliciesOff => f.write_str("raymesh runs with --authorization-policies=false"),
            Self::PoliciesUnavailable => f.write_str("raymesh cannot read AuthorizationPolicies"),
            Self::NodesUsePlaintext => f.write_str(
                "its nodes call each other in plaintext, so a policy would refuse them too",
            ),
            Self::AwaitsStrict => {
                f.write_str("a new policy would close the connections of its adopted Pods")
            }
            Self::AdoptedPods => write!(
                f,
                "a task on an adopted Pod may get Istio's port {UNCAPTURED_PORT}, which no policy guards"
            ),
            Self::Unguarded(place) => write!(f, "calls to {place} can skip Istio's proxy"),
        }
    }
}
