//! The webhook: HTTP in, a verdict out. It reads from the cluster, and never writes to it.

mod body;
#[cfg(fuzzing)]
pub mod fuzz;
mod metrics;
mod mutate;
mod naming;
mod offline;
mod review;
mod routes;
mod validate;
mod verdict;

#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use metrics::Metrics;
pub use offline::Manifest;
pub use routes::router;
pub use validate::Trouble;

use crate::cluster::{Source, World};
use crate::plan::Settings;

pub struct Webhook {
    pub source: Arc<Source>,
    pub settings: Arc<Settings>,
    pub enforcement: Enforcement,
    pub metrics: Metrics,
}

/// What becomes of an object with an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Enforcement {
    /// It is refused
    Deny,
    /// It is admitted with a warning
    Warn,
}

impl Webhook {
    /// With no cluster behind it, and metrics that nobody reads.
    pub fn offline(world: World, settings: Arc<Settings>) -> prometheus::Result<Self> {
        let metrics = Metrics::register(&prometheus::Registry::new())?;
        Ok(Self { source: Arc::new(Source::fixed(world)), settings, enforcement: Enforcement::Deny, metrics })
    }
}
