//! The controller's metrics.

use prometheus::{IntCounterVec, IntGauge, Registry, opts};

use super::reconcile::Outcome;

pub struct Metrics {
    reconciles: IntCounterVec,
    leader: IntGauge,
}

impl Metrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let reconciles = IntCounterVec::new(
            opts!("raymesh_reconciles_total", "Passes over a cluster, by how they ended."),
            &["outcome"],
        )?;
        let leader = IntGauge::new("raymesh_leader", "1 on the replica that holds the Lease.")?;
        registry.register(Box::new(reconciles.clone()))?;
        registry.register(Box::new(leader.clone()))?;
        Ok(Self { reconciles, leader })
    }

    pub(super) fn count(&self, outcome: &Outcome) {
        let label = match outcome {
            Outcome { failed: true, .. } => "failed",
            Outcome { writes: 0, .. } => "settled",
            Outcome { .. } => "wrote",
        };
        self.reconciles.with_label_values(&[label]).inc();
    }

    pub(super) fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
    }
}
