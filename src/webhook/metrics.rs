//! The webhook's metrics. Every label comes from a closed set.

use std::time::Duration;

use prometheus::{HistogramVec, IntCounterVec, Registry, histogram_opts, opts};

use crate::api::Finding;

/// The latency buckets, in seconds. A cached answer takes microseconds, and a live read milliseconds.
const BUCKETS: [f64; 10] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0, 5.0,
];

pub struct Metrics {
    admissions: IntCounterVec,
    durations: HistogramVec,
    findings: IntCounterVec,
}

impl Metrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let admissions = IntCounterVec::new(
            opts!(
                "raymesh_admissions_total",
                "Admission requests, by what was asked and how it ended."
            ),
            &["route", "kind", "outcome"],
        )?;
        let durations = HistogramVec::new(
            histogram_opts!(
                "raymesh_admission_duration_seconds",
                "Time from a request's last byte to its answer.",
                BUCKETS.into()
            ),
            &["route", "kind"],
        )?;
        registry.register(Box::new(admissions.clone()))?;
        registry.register(Box::new(durations.clone()))?;
        let findings = IntCounterVec::new(
            opts!("raymesh_findings_total", "Findings at admission, by code."),
            &["code"],
        )?;
        registry.register(Box::new(findings.clone()))?;
        // A metric is exported only once it has a series, so create the usual ones before the first request.
        admissions.with_label_values(&["mutate", "Pod", "patched"]);
        durations.with_label_values(&["mutate", "Pod"]);
        Ok(Self {
            admissions,
            durations,
            findings,
        })
    }

    pub(super) fn count_findings(&self, findings: &[Finding]) {
        for finding in findings {
            self.findings.with_label_values(&[&finding.code]).inc();
        }
    }

    pub(super) fn record(
        &self,
        route: &'static str,
        kind: &'static str,
        outcome: &'static str,
        took: Duration,
    ) {
        self.admissions
            .with_label_values(&[route, kind, outcome])
            .inc();
        self.durations
            .with_label_values(&[route, kind])
            .observe(took.as_secs_f64());
    }
}
