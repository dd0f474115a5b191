//! The cache's metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, IntGauge, IntGaugeVec, Registry, opts};

use super::index::Kind;
use super::reader::Reader;

pub fn register_metrics(registry: &Registry, reader: Arc<Reader>) -> prometheus::Result<()> {
    let lag = opts!(
        "raymesh_cache_stale_seconds",
        "How long changes to a resource may have been missed for. 0 while its watch works."
    );
    let left_out = opts!(
        "raymesh_cache_left_out_objects",
        "The objects of a namespace for which the cache has no room."
    );
    registry.register(Box::new(Gauges {
        lag: GaugeVec::new(lag, &["resource"])?,
        bytes: IntGauge::new("raymesh_cache_bytes", "What the cached objects take.")?,
        left_out: IntGaugeVec::new(left_out, &["namespace"])?,
        reader,
    }))
}

/// Computes the values at each scrape, so that the lag grows even if no other task runs.
struct Gauges {
    lag: GaugeVec,
    bytes: IntGauge,
    left_out: IntGaugeVec,
    reader: Arc<Reader>,
}

impl Gauges {
    fn set_lag(&self) {
        let now = Instant::now();
        // Pods have several watches, so report the longest lag for each resource.
        let mut longest: BTreeMap<String, Duration> = BTreeMap::new();
        for kind in Kind::ALL {
            let lag = longest.entry(kind.resource().plural).or_default();
            *lag = self.reader.freshness.lock().lag(kind, now).max(*lag);
        }
        for (resource, lag) in longest {
            self.lag
                .with_label_values(&[resource])
                .set(lag.as_secs_f64());
        }
    }

    fn set_sizes(&self) {
        let index = self.reader.index();
        let value = |count: usize| count.try_into().unwrap_or(i64::MAX);
        self.bytes.set(value(index.budget.bytes_kept()));
        self.left_out.reset();
        for namespace in index.overflowing_namespaces() {
            let count = index.budget.count_left_out(&namespace);
            self.left_out
                .with_label_values(&[namespace])
                .set(value(count));
        }
    }
}

impl Collector for Gauges {
    fn desc(&self) -> Vec<&Desc> {
        [self.lag.desc(), self.bytes.desc(), self.left_out.desc()].concat()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.set_lag();
        self.set_sizes();
        let families = [
            self.lag.collect(),
            self.bytes.collect(),
            self.left_out.collect(),
        ];
        families.concat()
    }
}
