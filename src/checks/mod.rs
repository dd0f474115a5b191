//! Turns a plan into findings.

mod live;
mod rules;

pub use live::live;
pub use rules::Rule;
