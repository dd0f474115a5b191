//! The webhook: HTTP in, a verdict out. It reads from the cluster, and never writes to it.

mod body;
#[cfg(fuzzing)]
pub mod fuzz;
mod last_plan;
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

use prometheus::Registry;

pub use review::Manifest;
pub use routes::router;
pub use validate::ExamineError;

use self::last_plan::LastPlan;
use self::metrics::Metrics;
use crate::index::{Index, Reader};
use crate::plan::Settings;

pub struct Webhook {
    pub reader: Arc<Reader>,
    settings: Arc<Settings>,
    enforcement: Enforcement,
    metrics: Metrics,
    last_plan: LastPlan,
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
    pub fn new(
        reader: Arc<Reader>,
        settings: Arc<Settings>,
        enforcement: Enforcement,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            reader,
            settings,
            enforcement,
            metrics: Metrics::register(registry)?,
            last_plan: LastPlan::default(),
        })
    }

    /// With no cluster behind it, and metrics that nobody reads.
    pub fn offline(index: Index, settings: Arc<Settings>) -> prometheus::Result<Self> {
        Self::new(Arc::new(Reader::fixed(index)), settings, Enforcement::Deny, &Registry::new())
    }
}
