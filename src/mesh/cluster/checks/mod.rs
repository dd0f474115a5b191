//! Runs the checks of every topic. The webhook, `check`, `doctor` and the status all use these.

mod install;
mod manifest;
mod running;
mod software;
mod unjudged;

pub use install::{istiod, not_installed, webhook_silent};
pub use manifest::{codes_of_templates, notes, pod, services_around, too_large, workload};
pub use running::{live, unreadable};
