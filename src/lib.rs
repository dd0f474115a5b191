//! Runs unedited KubeRay workloads in an Istio mesh with STRICT mTLS.
//!
//! raymesh is a program, so the crate exports only its entry point.
//! `docs/architecture.md` explains the modules, which import only from those above them.

// Nothing that a request or a file holds may cause a panic, and nor may a closed output stream.
#![cfg_attr(
    not(test),
    warn(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::print_stderr,
        clippy::print_stdout,
        clippy::string_slice,
        clippy::unwrap_used
    )
)]

// The core: no I/O, no `async`, no clock, no Kubernetes client.
mod model;

mod api;

mod mesh;

// Where snapshots come from.
mod cache;

// The edges.
mod controller;
mod verify;
mod webhook;

mod server;

mod cli;

#[cfg(test)]
mod scenario;

pub use cli::run;
#[cfg(fuzzing)]
pub use webhook::fuzz;
