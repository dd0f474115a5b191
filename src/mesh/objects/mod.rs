//! The objects that raymesh owns for a cluster, whatever their topic.

mod condition;
mod object;
mod owned_ref;
mod stored;

pub use condition::ConditionState;
pub use object::{OwnedObject, map};
pub use owned_ref::{OwnedKind, OwnedRef};
pub use stored::StoredObject;
