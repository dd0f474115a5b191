//! The controller's metrics.

use std::sync::Arc;

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounterVec, IntGauge, IntGaugeVec, Registry, opts};

use super::pass::PassResult;
use crate::api::{Choice, Condition, Level};
use crate::index::{Kind, Reader};

pub struct Metrics {
    reconciles: IntCounterVec,
    leader: IntGauge,
}

impl Metrics {
    pub fn register(registry: &Registry, reader: Arc<Reader>) -> prometheus::Result<Self> {
        let reconciles = IntCounterVec::new(
            opts!("raymesh_reconciles_total", "Passes over a cluster, by how they ended."),
            &["outcome"],
        )?;
        let leader = IntGauge::new("raymesh_leader", "1 on the replica that holds the Lease.")?;
        registry.register(Box::new(reconciles.clone()))?;
        registry.register(Box::new(leader.clone()))?;
        for outcome in ["failed", "settled", "wrote"] {
            reconciles.with_label_values(&[outcome]);
        }
        let gauge = IntGaugeVec::new(
            opts!("raymesh_clusters", "RayClusters in the mesh, by level and readiness."),
            &["level", "ready"],
        )?;
        registry.register(Box::new(Clusters { gauge, reader }))?;
        Ok(Self { reconciles, leader })
    }

    pub(super) fn count(&self, outcome: &PassResult) {
        let label = match outcome {
            PassResult { failure: Some(_), .. } | PassResult { is_interrupted: true, .. } => "failed",
            PassResult { writes: 0, .. } => "settled",
            PassResult { .. } => "wrote",
        };
        self.reconciles.with_label_values(&[label]).inc();
    }

    pub(super) fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
    }
}

/// Counts at each scrape, so that every replica reports the same.
struct Clusters {
    gauge: IntGaugeVec,
    reader: Arc<Reader>,
}

impl Collector for Clusters {
    fn desc(&self) -> Vec<&Desc> {
        self.gauge.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let index = self.reader.index();
        let keys = index.keys(Kind::RayMesh);
        let statuses = keys.iter().filter_map(|key| index.mesh(&key.namespace, &key.name)?.status.as_ref());
        let states: Vec<_> = statuses
            .map(|status| (status.level, status.condition(Condition::READY).is_some_and(Condition::is_true)))
            .collect();
        for state in Level::ALL.iter().flat_map(|&level| [(level, true), (level, false)]) {
            let count = states.iter().filter(|&&other| other == state).count();
            self.gauge
                .with_label_values(&[state.0.word(), &state.1.to_string()])
                .set(count.try_into().unwrap_or(i64::MAX));
        }
        self.gauge.collect()
    }
}
