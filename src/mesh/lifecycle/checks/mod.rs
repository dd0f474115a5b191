//! Checks on start commands, probes and KubeRay's operator.

pub mod operator;
pub mod probes;
pub mod start;

pub use operator::{first_if_all, has_joined, operators};
