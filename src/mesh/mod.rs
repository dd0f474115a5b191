//! Everything that raymesh decides, by topic. Each folder has its topic's plan, patches, objects
//! and checks, and `cluster` puts them together.

pub mod access;
pub mod cluster;
pub mod lifecycle;
pub mod mode;
pub mod names;
pub mod objects;
pub mod peers;
pub mod ports;
pub mod report;
pub mod snapshot;
pub mod tuning;
