//! raymesh on a real node, under its own ServiceAccount, while things go wrong.

mod alerts;
mod control_plane;
mod install;
mod old_kubernetes;
mod platform;
mod replicas;
mod scene;
mod stale;
