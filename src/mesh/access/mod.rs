//! Who may call a cluster: raymesh's AuthorizationPolicy, and what the user's own refuse.

mod accounts;
mod calls;
pub mod checks;
pub mod isolated;
mod isolation;
mod network;
pub mod policy;
#[cfg(test)]
mod tests;

pub use calls::Calls;
pub use isolation::{Isolation, IsolationInputs};
