//! The decisions that need a cluster's whole state.

use std::sync::Arc;

use crate::api::Refused;
use crate::mesh::access::{Calls, Isolation, IsolationInputs};
use crate::mesh::mode::Plan;
use crate::mesh::peers::{Host, HostInputs, HostKind, Peers};
use crate::mesh::ports::{Collisions, Ports, ServicePorts};
use crate::mesh::snapshot::{Settings, Snapshot};

/// A [`Plan`], and how the mesh is to be configured for it.
#[derive(Debug)]
pub struct ClusterPlan {
    pub plan: Plan,
    pub ports: Ports,
    pub service_ports: ServicePorts,
    pub collisions: Collisions,
    pub hosts: Vec<Host>,
    /// Empty unless the cluster has an EnvoyFilter.
    pub peers: Peers,
    /// `None` where the access is `mesh`.
    pub isolation: Option<Isolation>,
}

impl ClusterPlan {
    pub fn new(snapshot: Snapshot, settings: &Arc<Settings>) -> Self {
        let plan = Plan::new(snapshot, settings);
        let ports = Ports::plan(&plan);
        let service_ports = ServicePorts::plan(&plan, &ports);
        let collisions = Collisions::plan(&plan, &ports, &service_ports);
        let hosts = HostInputs {
            plan: &plan,
            ports: &ports,
            service_ports: &service_ports,
        }
        .hosts();
        let mut peers = Peers::plan(&plan, &ports, &service_ports);
        // A chain to an Envoy cluster that the sidecars lack would reset calls that PERMISSIVE lets
        // pass.
        let is_hidden = |port| {
            let host = hosts.iter().find(|host| host.kind == HostKind::MeshService);
            let hiding = host.and_then(|host| host.hiding.as_ref());
            hiding.is_some_and(|hiding| hiding.ports.contains(port))
        };
        if plan.snapshot.refused == Some(Refused::Service)
            || peers.upstream_port.is_some_and(is_hidden)
        {
            peers.upstream_port = None;
        }
        let isolation = IsolationInputs {
            plan: &plan,
            ports: &ports,
            hosts: &hosts,
        }
        .isolation();
        Self {
            plan,
            ports,
            service_ports,
            collisions,
            hosts,
            peers,
            isolation,
        }
    }

    pub fn calls(&self) -> Calls<'_> {
        Calls {
            plan: &self.plan,
            ports: &self.ports,
            service_ports: &self.service_ports,
            isolation: self.enforced_isolation(),
        }
    }

    /// The isolation, if the cluster is to have its AuthorizationPolicy.
    pub fn enforced_isolation(&self) -> Option<&Isolation> {
        self.isolation
            .as_ref()
            .filter(|isolation| isolation.has_policy)
    }
}
