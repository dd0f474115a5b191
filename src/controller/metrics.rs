//! The controller's metrics.

use std::sync::Arc;
use std::time::Duration;

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounterVec, IntGauge, IntGaugeVec, Registry, opts};

use super::lease::Leadership;
use super::schedule::Outcome;
use crate::api::{Choice, Condition, Level};
use crate::cache::{Key, Kind, Reader};

const BETWEEN_LEADER_CHECKS: Duration = Duration::from_secs(1);

pub struct Metrics {
    reconciles: IntCounterVec,
    leader: IntGauge,
}

impl Metrics {
    pub fn register(registry: &Registry, reader: Arc<Reader>) -> prometheus::Result<Self> {
        let reconciles = IntCounterVec::new(
            opts!(
                "raymesh_reconciles_total",
                "Reconciles of a cluster, by how they ended."
            ),
            &["outcome"],
        )?;
        let leader = IntGauge::new("raymesh_leader", "1 on the replica that holds the Lease.")?;
        registry.register(Box::new(reconciles.clone()))?;
        registry.register(Box::new(leader.clone()))?;
        for outcome in ["failed", "settled", "wrote"] {
            reconciles.with_label_values(&[outcome]);
        }
        let gauge = IntGaugeVec::new(
            opts!(
                "raymesh_clusters",
                "RayClusters in the mesh, by level and readiness."
            ),
            &["level", "ready"],
        )?;
        registry.register(Box::new(Clusters {
            gauge,
            reader: Arc::clone(&reader),
        }))?;
        let description = NotReadyClusters::new_gauge()?;
        registry.register(Box::new(NotReadyClusters {
            description,
            leader: leader.clone(),
            reader,
        }))?;
        Ok(Self { reconciles, leader })
    }

    pub(super) fn count(&self, outcome: &Outcome) {
        let label = if outcome.failure.is_some() || outcome.is_interrupted {
            "failed"
        } else if outcome.writes == 0 {
            "settled"
        } else {
            "wrote"
        };
        self.reconciles.with_label_values(&[label]).inc();
    }

    /// Keeps `raymesh_leader` at 1 while this process may write. Runs for ever.
    ///
    /// The election's result is not enough, since it does not change while the Lease cannot be renewed.
    pub(super) async fn export_leadership(&self, leadership: &Leadership) {
        let mut is_elected = leadership.is_elected.clone();
        loop {
            self.leader.set(leadership.may_write().await.into());
            tokio::select! {
                Ok(()) = is_elected.changed() => {}
                () = tokio::time::sleep(BETWEEN_LEADER_CHECKS) => {}
            }
        }
    }
}

/// The number of clusters by level and readiness. It is counted at each scrape, so every replica reports the same.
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
        let statuses = keys
            .iter()
            .filter_map(|key| index.mesh(&key.namespace, &key.name)?.status.as_ref());
        let states: Vec<_> = statuses
            .map(|status| {
                (
                    status.level,
                    status
                        .condition(Condition::READY)
                        .is_some_and(Condition::is_true),
                )
            })
            .collect();
        for state in Level::ALL
            .iter()
            .flat_map(|&level| [(level, true), (level, false)])
        {
            let count = states.iter().filter(|&&other| other == state).count();
            self.gauge
                .with_label_values(&[state.0.word(), &state.1.to_string()])
                .set(count.try_into().unwrap_or(i64::MAX));
        }
        self.gauge.collect()
    }
}

/// One series for each cluster that is not Ready. Only the leader exports them, so that each is exported once.
struct NotReadyClusters {
    /// An empty gauge, which gives the registry the metric's name and labels.
    description: IntGaugeVec,
    leader: IntGauge,
    reader: Arc<Reader>,
}

impl NotReadyClusters {
    fn new_gauge() -> prometheus::Result<IntGaugeVec> {
        let help =
            "1 for each RayCluster in the mesh that is not Ready. Only the leader exports it.";
        IntGaugeVec::new(
            opts!("raymesh_cluster_not_ready", help),
            &["namespace", "name", "reason"],
        )
    }

    fn label_values(&self) -> Vec<[String; 3]> {
        let index = self.reader.index();
        let of_cluster = |Key { namespace, name }| {
            index
                .cluster(&namespace, &name)
                .filter(|stored| !stored.cluster.meta.is_terminating())?;
            let ready = index
                .mesh(&namespace, &name)?
                .status
                .as_ref()?
                .condition(Condition::READY)?;
            (!ready.is_true()).then(|| [namespace, name, ready.reason.clone()])
        };
        index
            .keys(Kind::RayMesh)
            .into_iter()
            .filter_map(of_cluster)
            .collect()
    }
}

impl Collector for NotReadyClusters {
    fn desc(&self) -> Vec<&Desc> {
        self.description.desc()
    }

    /// Each scrape fills a new gauge, so a series ends when its cluster becomes Ready or is deleted.
    fn collect(&self) -> Vec<MetricFamily> {
        if self.leader.get() == 0 {
            return Vec::new();
        }
        let Ok(gauge) = Self::new_gauge() else {
            return Vec::new();
        };
        for values in self.label_values() {
            gauge.with_label_values(&values).set(1);
        }
        gauge.collect()
    }
}
