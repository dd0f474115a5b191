//! Every watched object, trimmed and indexed, as plain data.

mod affected;
mod bounds;
mod budget;
mod gather;
mod http_ports;
mod istio_entry;
mod kind;
mod labels;
mod namespace;
mod overflow;
mod pods;
mod store;
mod stored_cluster;

pub use affected::Priority;
pub use budget::ObjectId;
pub use kind::{Key, Kind, Object};
pub use pods::PodIndex;
pub use store::{Change, Index};
pub use stored_cluster::StoredCluster;
