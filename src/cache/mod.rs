//! What raymesh knows of the Kubernetes cluster: watches that fill a trimmed index, and live reads.

mod backoff;
mod cause;
mod connect;
mod freshness;
mod index;
mod list_once;
mod live;
mod metrics;
mod reader;
mod released_hostnames;
mod watch;

pub use backoff::Backoff;
pub use cause::describe;
pub use connect::{client_config, connect, connect_to_serve, with_deadline};
pub use freshness::StaleKinds;
pub use index::{Index, Key, Kind, Object, PodIndex, Priority, StoredCluster};
pub use list_once::{Listed, list_once};
pub use live::Unavailable;
pub use metrics::register_metrics;
pub use reader::Reader;
pub use watch::watch;
