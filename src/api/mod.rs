//! raymesh's public words. Users write them and clusters store them, so they only ever grow.

pub mod annotations;
mod choices;
mod finding;
pub mod labels;
mod principal;
mod raymesh;
mod stamp;

pub use annotations::Overrides;
pub use choices::{Access, AccessLog, Choice, ImplicitMembership, Level, NameStyle, Protocol, TransportName};
pub use finding::{Finding, Severity};
pub use principal::Principal;
pub use raymesh::{Condition, Head, NodeCounts, RayMesh, Status};
pub use stamp::Stamp;
