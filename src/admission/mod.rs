//! The webhook: HTTP in, a verdict out. It reads from the cluster, and never writes to it.

mod metrics;
mod mutate;
mod naming;
mod review;
mod routes;

#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use metrics::Metrics;
pub use routes::router;

use crate::cluster::Source;
use crate::plan::Settings;

pub struct Webhook {
    pub source: Arc<Source>,
    pub settings: Arc<Settings>,
    pub metrics: Metrics,
}
