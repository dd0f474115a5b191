//! What KubeRay and Ray mean: their objects, Ray's start command, its ports and its versions.

mod cluster;
mod flags;
pub mod labels;
mod launch;
pub mod manifest;
mod node;
mod operator;
mod ports;
mod relations;
mod role;
mod serve;
mod shell;
mod switches;
mod version;
mod workload;

pub use cluster::{Autoscaler, Group, RayCluster};
pub use flags::{Flag, Flags};
pub use launch::{Form, Launch, StartCommand};
pub use node::{Address, Node, NodeKind, NodeOf};
pub use operator::Operator;
pub use ports::{RayPorts, WorkerPorts};
pub use relations::{controller_of, dashboard_service, selected_cluster};
pub use role::{Role, Wire};
pub use serve::ServeSettings;
pub use version::RayVersion;
pub use workload::{Workload, WorkloadKind};
