//! raymesh's public API: annotations, labels, findings and status. Users write these names and
//! clusters store them, so they may be added to but never changed or removed.

pub mod annotations;
mod choices;
mod finding;
pub mod labels;
mod object_label;
mod principal;
mod raymesh;
mod rule;
pub mod rules;
mod stamp;

pub use annotations::{Overrides, SidecarCpu};
pub use choices::{
    Access, AccessLog, Choice, KeepSourceAddress, Level, NameStyle, Protocol, Transport,
};
pub use finding::{Finding, Severity};
pub use object_label::ObjectLabel;
pub use principal::Principal;
pub use raymesh::{Condition, Head, NodeCounts, RayMesh, Refused, Status};
pub use rule::{Admission, Effect, Example, Rule};
pub use stamp::Stamp;
