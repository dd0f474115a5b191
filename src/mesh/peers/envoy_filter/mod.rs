//! A cluster's EnvoyFilter. It selects only the cluster's own Pods.

mod access_log;
mod buffers;
mod chains;
mod collisions;
mod filter;
mod matcher;
mod retries;
mod tcp_proxy;

pub use filter::envoy_filter;
