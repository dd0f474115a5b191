//! Turns a plan into findings. The webhook, `check`, `doctor` and the status all use these.

mod access;
mod annotations;
mod authorization;
mod bypass;
mod callers;
mod collisions;
mod flags;
mod install;
mod live;
mod location;
mod manifest;
mod mesh_settings;
mod names;
mod network_policy;
mod node;
mod operator;
mod operator_calls;
mod params;
mod peers;
mod policies;
mod ports;
mod probes;
mod protocols;
mod report;
mod rule;
mod rules;
mod services;
mod software;
mod spelling;
#[cfg(test)]
mod tests;
mod unpinned;
mod worker_ports;

pub use install::{istiod, not_installed, webhook_silent};
pub use live::{live, unreadable};
pub use manifest::{codes_of_templates, notes, pod, services_around, too_large, workload};
pub use report::without_ignored;
pub use rule::{Admission, Effect, Example, Rule};
pub use rules::{ALL as RULES, effect_of, is_denied, rule_coded};
pub use services::service;
