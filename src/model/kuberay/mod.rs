//! What KubeRay means: its resources, and the objects that it makes of them.

mod cluster;
mod group;
mod init_containers;
mod job;
pub mod labels;
pub mod manifest;
mod network_policy;
mod operator;
mod relations;
mod serve;
mod services;
mod workload;

pub use cluster::{Autoscaler, RayCluster, TokenAuth};
pub use group::{Group, NO_MAXIMUM, Split};
pub use init_containers::GCS_WAIT;
pub use job::JobSettings;
pub use network_policy::{DNS, HBONE, ISTIOD};
pub use operator::{Operator, OperatorLabel};
pub use relations::{NodeOf, controller_of, dashboard_service, selected_cluster};
pub use serve::ServeSettings;
pub use services::services_to_come;
pub use workload::{OwnerSettings, Paths, Workload, WorkloadKind};
