//! What Ray means: its start command, its ports and its versions.

mod declared_ports;
mod flags;
mod hardware;
mod http_proxy;
mod interface;
mod launch;
mod node;
mod ports;
mod role;
pub mod shell;
mod software;
mod switches;
mod version;

pub use flags::{Flag, Flags};
pub use hardware::{Cpus, Resizing, is_ray_accelerator, whole_cpus};
pub use interface::SecondInterface;
pub use launch::{Form, Launch, StartCommand};
pub use node::{Address, NodeKind, RayNode};
pub use ports::{GroupPorts, RayPorts, WorkerPorts};
pub use role::{Role, Wire};
pub use software::{Mentions, NCCL_COMM_ID, Software};
pub use switches::{ServeSwitches, is_on};
pub use version::RayVersion;
