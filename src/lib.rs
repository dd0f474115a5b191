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
mod k8s;

mod api;

mod istio;
mod ray;

mod plan;

mod checks;
mod owned;
mod patch;

// Where facts come from.
mod backoff;
mod index;

// The edges.
mod admission;
mod controller;
mod tls;
mod verify;

mod server;

mod cli;

#[cfg(test)]
mod scenario;

#[cfg(fuzzing)]
pub use admission::fuzz;
pub use cli::run;
