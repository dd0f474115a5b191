//! What is wrong with a cluster as it runs now.

mod all;
pub(super) mod membership;
pub(super) mod pods;
mod traffic;

pub use all::{live, unreadable};
