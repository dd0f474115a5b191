//! Every decision about one RayCluster.
//!
//! A [`Plan`] holds what a Pod's admission needs: the level, the transport, the ports and the
//! names. A [`MeshPlan`] adds what depends on the other Services and the policies: the mesh Service's
//! ports, the hosts that get Istio rules, the peers, and the allowed callers. Patches, findings
//! and owned objects only render these decisions.

mod accounts;
mod calls;
mod cluster_plan;
mod collisions;
mod evidence;
mod head_service;
mod health_check;
mod hosts;
mod isolation;
mod legacy;
mod level;
mod listing;
mod mesh_plan;
mod mode;
mod names;
mod naming;
mod no_envoy_filter;
mod obstacle;
mod ownership;
mod peers;
mod pods;
mod port_roles;
mod ports;
mod protocol_exceptions;
mod protocols;
mod reserved_ports;
mod retries;
mod security;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;
mod worker_range;

pub use accounts::{node_accounts, submitter_account};
pub use calls::{Calls, DashboardClient, NodePorts};
pub use cluster_plan::{Involvement, Plan};
pub use collisions::Collisions;
pub use health_check::first_health_check_seconds;
pub use hosts::{Host, HostKind, Routes};
pub use isolation::{Isolation, IsolationGap};
pub use level::{LISTENER_BUDGET, Reason, is_too_large_to_list};
pub use listing::Listing;
pub use mesh_plan::MeshPlan;
pub use names::{mesh_service_name, rule_names};
pub use naming::{Naming, Sequence, naming_of};
pub use no_envoy_filter::NoEnvoyFilter;
pub use obstacle::Obstacle;
pub use ownership::{Ownership, ServiceOwner};
pub use peers::{Peers, max_nodes};
pub use pods::{PodSummary, RayPod};
pub use ports::Ports;
pub use protocols::ServiceKind;
pub use reserved_ports::{colliding_ephemeral_ports, ports_to_reserve};
pub use retries::retries_connects;
pub use security::{head_refuses_plaintext, mtls_disabled_by};
pub use settings::{ClusterDomain, NativeSidecars, Settings};
pub use snapshot::{HttpPorts, NewPod, Snapshot, Source};
