//! Checks on whether those who must call a cluster can, and others cannot.

pub mod authorization;
pub mod callers;
pub mod enforcement;
pub mod network_policy;
pub mod operator_calls;

pub use operator_calls::Polled;
