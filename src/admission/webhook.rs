//! The state that all admission requests share.

use std::sync::Arc;

use prometheus::Registry;

use super::metrics::Metrics;
use crate::index::{Index, Reader, Unavailable};
use crate::patch::IncomingPod;
use crate::plan::{Plan, Settings};
use crate::ray::{NodeKind, RayCluster};

pub struct Webhook {
    pub reader: Arc<Reader>,
    pub(super) enforcement: Enforcement,
    pub(super) metrics: Metrics,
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
        enforcement: Enforcement,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        Ok(Self { reader, enforcement, metrics: Metrics::register(registry)? })
    }

    /// The cluster's plan, without a Pod's evidence. It is not cached, since it would evict the plan that the
    /// next Pod can reuse.
    pub(super) async fn plan_of(&self, cluster: Arc<RayCluster>) -> Result<Plan, Unavailable> {
        let facts = self.reader.facts(&cluster).await?;
        Ok(Plan::new(cluster, facts, &self.reader.settings))
    }

    /// The cluster's plan, including this Pod's evidence.
    pub(super) async fn plan_for(
        &self,
        cluster: Arc<RayCluster>,
        pod: &IncomingPod<'_>,
    ) -> Result<Arc<Plan>, Unavailable> {
        let mut facts = match pod.place.kind {
            NodeKind::Head => self.reader.facts(&cluster).await?,
            NodeKind::Worker => self.reader.facts_with_head(&cluster).await?,
        };
        // A new head replaces the one that kept the cluster from being adopted.
        facts.pod_summary.has_unadmitted_head &= pod.place.kind != NodeKind::Head;
        facts.believe(&cluster, pod.as_new_pod());
        Ok(self.reader.plan(cluster, facts))
    }

    /// A webhook that answers from `index` alone. It has no API server, and its metrics are not exported.
    pub fn offline(index: Index, settings: Arc<Settings>) -> prometheus::Result<Self> {
        Self::new(Arc::new(Reader::fixed(index, settings)), Enforcement::Deny, &Registry::new())
    }
}
