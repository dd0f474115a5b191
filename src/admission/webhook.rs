//! What every request shares.

use std::sync::Arc;

use prometheus::Registry;

use super::last_plan::LastPlan;
use super::metrics::Metrics;
use crate::index::{Index, Reader};
use crate::plan::Settings;

pub struct Webhook {
    pub reader: Arc<Reader>,
    pub(super) settings: Arc<Settings>,
    pub(super) enforcement: Enforcement,
    pub(super) metrics: Metrics,
    pub(super) last_plan: LastPlan,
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
