//! What all admission requests share.

use std::sync::Arc;

use prometheus::Registry;

use super::metrics::Metrics;
use super::prerequisites::Prerequisites;
use crate::cache::{Index, Reader, Unavailable};
use crate::mesh::cluster::IncomingPod;
use crate::mesh::mode::Plan;
use crate::mesh::snapshot::Settings;
use crate::model::kuberay::RayCluster;
use crate::model::ray::NodeKind;

pub struct Webhook {
    pub reader: Arc<Reader>,
    pub(super) enforcement: Enforcement,
    pub(super) metrics: Metrics,
    pub(super) prerequisites: Prerequisites,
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
        Ok(Self {
            reader,
            enforcement,
            metrics: Metrics::register(registry)?,
            prerequisites: Prerequisites::default(),
        })
    }

    pub(super) async fn plan_of(&self, cluster: Arc<RayCluster>) -> Result<Plan, Unavailable> {
        Ok(Plan::new(
            self.reader.snapshot(cluster, None).await?,
            &self.reader.settings,
        ))
    }

    /// The plan of a cluster that this Pod is about to join.
    pub(super) async fn plan_for(
        &self,
        cluster: Arc<RayCluster>,
        pod: &IncomingPod<'_>,
    ) -> Result<Plan, Unavailable> {
        let mut snapshot = self.reader.snapshot(cluster, None).await?;
        if pod.place.kind == NodeKind::Worker {
            self.reader.add_missing_head(&mut snapshot).await;
        }
        snapshot.add_new_pod(pod.as_new_pod());
        Ok(Plan::new(snapshot, &self.reader.settings))
    }

    /// A webhook that answers from `index` alone. It has no API server, and its metrics are not exported.
    pub fn offline(index: Index, settings: Arc<Settings>) -> prometheus::Result<Self> {
        Self::new(
            Arc::new(Reader::fixed(index, settings)),
            Enforcement::Deny,
            &Registry::new(),
        )
    }
}
