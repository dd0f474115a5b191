//! The decisions for one RayCluster: its level, its ports and its names.
//!
//! Pod flags, Service protocols, findings and status all come from one [`Plan`], so they cannot drift.

mod facts;
mod level;
mod names;
mod peers;
mod pods;
mod ports;
mod protocols;
mod settings;
mod traffic;

use std::sync::Arc;

pub use facts::{Facts, ServiceOwner};
pub use level::{Decision, Reason};
pub use names::{Names, Naming, Sequence, mesh_service_name};
pub use peers::{MAX_PEERS, NoEnvoyFilter, Peers};
pub use pods::{PodSummary, RayPod};
pub use ports::{GroupPorts, LISTENER_BUDGET, Ports};
pub use protocols::ServiceKind;
pub use settings::{ClusterDomain, NativeSidecars, Settings};
pub use traffic::{Host, MeshContext};

use crate::api::{Level, Overrides};
use crate::istio::DataPlane;
use crate::ray::{Node, RayCluster};

#[derive(Debug)]
pub struct Plan {
    pub cluster: Arc<RayCluster>,
    pub facts: Facts,
    pub settings: Arc<Settings>,
    pub overrides: Overrides,
    /// The head's, since a cluster whose head is outside the mesh gains nothing from raymesh.
    pub data_plane: DataPlane,
    pub no_envoy_filter: Option<NoEnvoyFilter>,
    pub decision: Decision,
    pub ports: Ports,
    pub names: Names,
}

impl Plan {
    pub fn new(cluster: Arc<RayCluster>, facts: Facts, settings: &Arc<Settings>) -> Self {
        let overrides = Overrides::read(
            &cluster.meta.annotations,
            facts.namespace.as_ref().map(|meta| &meta.annotations),
        );
        let data_plane = facts.data_plane(&cluster, &cluster.head.node);
        let names = Names::new(&cluster, overrides.names, &settings.cluster_domain);
        let no_envoy_filter = NoEnvoyFilter::find(&cluster, &facts, settings);
        let may_chain = data_plane == DataPlane::Sidecar && no_envoy_filter.is_none();
        let ports_at = |level| Ports::plan(&cluster, &facts, &overrides, level, may_chain);
        // A CRD that is missing may only be late, and a level should not hang on that.
        let is_mtls_too_costly = || {
            matches!(no_envoy_filter, Some(NoEnvoyFilter::TurnedOff | NoEnvoyFilter::RootNamespace))
                && ports_at(Level::Mtls).listeners_for(cluster.max_pods()) > LISTENER_BUDGET
        };
        let decision =
            Decision::make(&cluster, &facts, overrides.level, data_plane, &names, is_mtls_too_costly);
        let ports = ports_at(decision.level);
        let settings = Arc::clone(settings);
        Self { cluster, facts, settings, overrides, data_plane, no_envoy_filter, decision, ports, names }
    }

    pub fn level(&self) -> Level {
        self.decision.level
    }

    /// Whether raymesh changes this node. One that opted out of its cluster's mesh is left alone:
    /// a single endpoint without a sidecar would turn mTLS off for the whole mesh Service.
    pub fn covers(&self, node: &Node) -> bool {
        let opted_out = self.data_plane != DataPlane::Outside
            && self.facts.data_plane(&self.cluster, node) == DataPlane::Outside;
        self.level() != Level::Off && !opted_out
    }

    pub fn has_native_sidecars(&self) -> bool {
        self.settings.native_sidecars.are_available(self.facts.kubernetes)
    }

    /// Whether the cluster is meant for the mesh, or asks for a level. Only then is it checked.
    pub fn is_wanted(&self) -> bool {
        let but_for_host_network = |node: &Node| {
            node.host_network
                && self.facts.data_plane(&self.cluster, &Node { host_network: false, ..node.clone() })
                    != DataPlane::Outside
        };
        self.concerns_us()
            || self.overrides.level.is_some_and(|level| level != Level::Off)
            || but_for_host_network(&self.cluster.head.node)
    }

    /// Whether raymesh has anything to say of this cluster.
    pub fn concerns_us(&self) -> bool {
        self.level() != Level::Off
            || self
                .cluster
                .groups()
                .any(|group| self.facts.data_plane(&self.cluster, &group.node) != DataPlane::Outside)
    }
}
