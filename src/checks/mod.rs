//! Turns a plan into findings.

mod live;
mod rules;
mod traffic;

pub use live::{Running, live};
pub use rules::Rule;
