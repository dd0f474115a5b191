//! What raymesh knows of the Kubernetes cluster: watches that fill a trimmed index, and live reads.

mod affected;
mod cause;
mod connect;
mod freshness;
mod gather;
mod http_ports;
mod istio_entry;
mod kind;
mod labels;
mod list_once;
mod live;
mod metrics;
mod monitor;
mod namespace;
mod pods;
mod reader;
mod released_hostnames;
mod store;
mod stored_cluster;
mod watch;

pub use cause::describe;
pub use connect::{client_config, connect, with_deadline};
pub use freshness::StaleKinds;
pub use kind::{Key, Kind, Object};
pub use list_once::{Listed, list_once};
pub use live::Unavailable;
pub use metrics::register_metrics;
pub use pods::PodIndex;
pub use reader::Reader;
pub use store::Index;
pub use stored_cluster::StoredCluster;
pub use watch::watch;
