//! Checks on whatever keeps the calls between nodes from using mTLS.

pub mod bypass;
pub mod form;
pub mod policies;
pub mod undeclared;
pub mod unpinned;
