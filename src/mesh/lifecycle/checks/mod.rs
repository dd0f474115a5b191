//! Checks on start commands, probes and KubeRay's operator.

pub mod operator;
pub mod probes;
pub mod start;

pub use operator::{common_fault, has_joined, operators};
