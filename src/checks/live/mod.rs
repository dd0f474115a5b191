//! What is wrong with a cluster as it runs now.

mod additions;
mod all;
mod membership;
mod pods;
mod traffic;

pub use all::{live, unreadable};
