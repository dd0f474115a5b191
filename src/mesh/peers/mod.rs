//! How nodes reach each other over mTLS: the EnvoyFilter, DestinationRules and VirtualServices.

mod addresses;
pub mod checks;
pub mod coverage;
mod envoy_filter;
pub mod host_rules;
mod hosts;
mod retries;
pub mod source_address;
#[cfg(test)]
mod tests;

pub use addresses::Peers;
pub use envoy_filter::envoy_filter;
pub use hosts::{Host, HostInputs, HostKind};
pub use retries::retries_connects;
