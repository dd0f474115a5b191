//! What KubeRay and Ray mean: their objects, Ray's start command, its ports and its versions.

mod cluster;
mod flags;
pub mod labels;
mod launch;
mod listeners;
pub mod manifest;
mod node;
mod operator;
mod port_set;
mod role;
mod serve;
mod shell;
mod version;
mod workload;

pub use cluster::{Autoscaler, Group, RayCluster};
pub use flags::{Flag, Flags};
pub use launch::{Form, Launch, StartCommand};
pub use listeners::{Listeners, WorkerPorts};
pub use node::{Address, Node, NodeKind, NodeOf};
pub use operator::Operator;
pub use port_set::PortSet;
pub use role::{Role, Wire};
pub use serve::ServeSettings;
pub use version::{RayVersion, Version};
pub use workload::{Workload, WorkloadKind};
