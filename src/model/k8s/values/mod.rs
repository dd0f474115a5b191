//! The values in Kubernetes' objects: names, images, ports and versions, and how they are decoded.

mod cpu;
pub mod decode;
pub mod dns_label;
pub mod image;
mod port_set;
mod scalar;
pub mod size;
mod version;

pub use cpu::Millicores;
pub use port_set::PortSet;
pub use scalar::Scalar;
pub use size::Unread;
pub use version::Version;
