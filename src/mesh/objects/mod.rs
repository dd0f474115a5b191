//! The objects that raymesh owns for a cluster, whatever their topic.

mod condition;
mod object;
mod slot;
mod stored;

pub use condition::ConditionState;
pub use object::{OwnedObject, map};
pub use slot::{OwnedKind, Slot};
pub use stored::StoredObject;
