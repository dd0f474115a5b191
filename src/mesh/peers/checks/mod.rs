//! Checks on whatever keeps the calls between nodes from using mTLS.

pub mod bypass;
pub mod envoy_filter;
pub mod policies;
pub mod source_address;
pub mod undeclared;
pub mod unpinned;
