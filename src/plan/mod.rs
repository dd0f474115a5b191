//! Every decision about one RayCluster.
//!
//! A [`Plan`] holds what a Pod's admission needs: the level, the transport, the ports and the
//! names. A [`MeshPlan`] adds what depends on the other Services and the policies: the mesh Service's
//! ports, the hosts that get Istio rules, the peers, and the allowed callers. Patches, findings
//! and owned objects only render these decisions.

mod accounts;
mod calls;
mod cluster_plan;
mod evidence;
mod head_service;
mod health_check;
mod hint;
mod hosts;
mod isolation;
mod level;
mod listing;
mod mesh_plan;
mod names;
mod naming;
mod obstacle;
mod ownership;
mod peer_form;
mod peers;
mod pods;
mod port_roles;
mod ports;
mod protocol_exceptions;
mod protocols;
mod retries;
mod security;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;
mod transport;
mod worker_range;

pub use calls::{DashboardClient, NodePorts};
pub use cluster_plan::{Involvement, Plan};
pub use hosts::{Host, HostKind, Routes};
pub use isolation::{Isolation, IsolationGap};
pub use level::{Decision, Reason};
pub use listing::{Listing, may_be_contested};
pub use mesh_plan::MeshPlan;
pub use names::{mesh_service_name, rule_names};
pub use naming::{Naming, Sequence};
pub use obstacle::Obstacle;
pub use ownership::{Ownership, ServiceOwner};
pub use peer_form::{LARGEST_SMALL_CLUSTER, PeerForm};
pub use pods::{PodSetup, PodSummary, RayPod};
pub use ports::{GroupPorts, LISTENER_BUDGET, Ports, WorkerRoute};
pub use protocols::ServiceKind;
pub use settings::{ClusterDomain, NativeSidecars, Settings};
pub use snapshot::{HttpPorts, NewPod, Snapshot, Source};
pub use transport::{NoEnvoyFilter, Transport};
