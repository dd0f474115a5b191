//! The cache's metric.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Registry, opts};

use super::index::Kind;
use super::reader::Reader;

pub fn register_metrics(registry: &Registry, reader: Arc<Reader>) -> prometheus::Result<()> {
    let help = "How long changes to a resource may have been missed for. 0 while its watch works.";
    let gauge = GaugeVec::new(opts!("raymesh_cache_stale_seconds", help), &["resource"])?;
    registry.register(Box::new(Lag { gauge, reader }))
}

/// Computes the cache's lag at each scrape, so that the gauge grows even if no other task runs.
struct Lag {
    gauge: GaugeVec,
    reader: Arc<Reader>,
}

impl Collector for Lag {
    fn desc(&self) -> Vec<&Desc> {
        self.gauge.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let now = Instant::now();
        // Pods have several watches, so report the longest lag for each resource.
        let mut longest: BTreeMap<String, Duration> = BTreeMap::new();
        for kind in Kind::ALL {
            let lag = longest.entry(kind.resource().plural).or_default();
            *lag = self.reader.freshness.lock().lag(kind, now).max(*lag);
        }
        for (resource, lag) in longest {
            self.gauge
                .with_label_values(&[resource])
                .set(lag.as_secs_f64());
        }
        self.gauge.collect()
    }
}
