//! Turns a plan into findings. The webhook, `check`, `doctor` and the status all use these.

mod annotations;
mod cluster;
mod install;
mod live;
mod location;
mod manifest;
mod node;
mod policies;
mod ports;
mod protocols;
mod report;
mod rule;
mod rules;
mod services;
#[cfg(test)]
mod tests;
mod unpinned;

pub use install::{istio_version, webhook_silent};
pub use live::{live, unreadable};
pub use manifest::{codes_of_templates, pod, services_around, workload};
pub use report::without_ignored;
pub use rule::{Effect, Example, Rule};
pub use rules::{ALL as RULES, rule_coded};
pub use services::service;
