//! The admin port: health, readiness and metrics, over plain HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus::{IntGauge, Registry, TEXT_FORMAT, TextEncoder, opts};
use tokio::runtime::Handle;

use super::tls::Served;
use crate::cache::Reader;

/// How long the liveness check waits for the admission thread. It is shorter than the chart's probe timeout,
/// so that the kubelet's Event shows the reason.
const LIVENESS_DEADLINE: Duration = Duration::from_secs(4);

pub struct Admin {
    registry: Registry,
    reader: Arc<Reader>,
    certificate: Arc<Served>,
    /// The runtime that answers admissions.
    admission: Handle,
    pub is_stopping: Arc<AtomicBool>,
}

impl Admin {
    pub fn new(
        registry: Registry,
        reader: Arc<Reader>,
        certificate: Arc<Served>,
        admission: Handle,
    ) -> prometheus::Result<Arc<Self>> {
        let info = opts!(
            "raymesh_build_info",
            "Always 1. The label holds the version."
        );
        let info = IntGauge::with_opts(info.const_label("version", env!("CARGO_PKG_VERSION")))?;
        info.set(1);
        registry.register(Box::new(info))?;
        Ok(Arc::new(Self {
            registry,
            reader,
            certificate,
            admission,
            is_stopping: Arc::default(),
        }))
    }

    pub fn router(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/healthz", get(liveness))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(Arc::clone(self))
    }

    pub fn start_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }
}

async fn liveness(State(admin): State<Arc<Admin>>) -> (StatusCode, &'static str) {
    if runs_tasks(&admin.admission, LIVENESS_DEADLINE).await {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the thread that answers admissions is stuck\n",
        )
    }
}

async fn runs_tasks(runtime: &Handle, deadline: Duration) -> bool {
    matches!(
        tokio::time::timeout(deadline, runtime.spawn(async {})).await,
        Ok(Ok(()))
    )
}

async fn readiness(State(admin): State<Arc<Admin>>) -> (StatusCode, &'static str) {
    if admin.is_stopping.load(Ordering::Relaxed) {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if !admin.certificate.is_usable() {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the webhook configuration is missing, or does not trust this replica yet\n",
        )
    } else if admin.reader.is_filled() {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the caches are not filled yet\n",
        )
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Response {
    match TextEncoder::new().encode_to_string(&admin.registry.gather()) {
        Ok(text) => ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::Index;
    use crate::server::threads::Threads;

    #[test]
    fn a_replica_is_not_live_while_its_admission_thread_is_stuck() {
        let (threads, registry) = (Threads::start().unwrap(), Registry::new());
        let reader = Arc::new(Reader::fixed(Index::default(), Arc::default()));
        let certificate = Served::register(&registry).unwrap();
        let admin = Admin::new(
            registry,
            reader,
            certificate,
            threads.admission.handle().clone(),
        )
        .unwrap();
        let probe = || {
            threads
                .watches
                .block_on(liveness(State(Arc::clone(&admin))))
                .0
        };

        let (release, released) = std::sync::mpsc::channel::<()>();
        threads.admission.spawn(async move { released.recv() });
        assert_eq!(probe(), StatusCode::SERVICE_UNAVAILABLE);
        drop(release);
        assert_eq!(probe(), StatusCode::OK);
    }
}
