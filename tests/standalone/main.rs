//! The `raymesh` binary with no cluster, on objects captured from the real operator.

mod annotations;
mod bad_input;
mod chart;
mod commands;
mod container;
mod docs;
mod edges;
mod files;
mod findings;
mod folders;
mod golden;
mod levels;
mod limits;
mod manifests;
mod neighbours;
mod operators;
mod pods;
mod program;
mod released;
mod services;
mod sidecars;
mod slow_callers;
mod transports;
mod unpinned;
mod values;
mod workloads;
