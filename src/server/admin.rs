//! The admin port: health, readiness and metrics, over plain HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus::{IntGauge, Registry, TEXT_FORMAT, TextEncoder, opts};

use crate::index::Reader;
use crate::tls::Served;

pub struct Admin {
    registry: Registry,
    reader: Arc<Reader>,
    certificate: Arc<Served>,
    is_stopping: AtomicBool,
}

impl Admin {
    pub fn new(
        registry: Registry,
        reader: Arc<Reader>,
        certificate: Arc<Served>,
    ) -> prometheus::Result<Arc<Self>> {
        let info = opts!("raymesh_build_info", "Always 1. The label holds the version.");
        let info = IntGauge::with_opts(info.const_label("version", env!("CARGO_PKG_VERSION")))?;
        info.set(1);
        registry.register(Box::new(info))?;
        Ok(Arc::new(Self { registry, reader, certificate, is_stopping: false.into() }))
    }

    pub fn router(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(Arc::clone(self))
    }

    pub fn start_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }
}

/// Has the API server give up each connection once we are stopping. If we closed one ourselves, the
/// next review could already be on its way, and the API server does not send it again.
pub async fn close_when_stopping(State(admin): State<Arc<Admin>>, mut response: Response) -> Response {
    if admin.is_stopping.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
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
        (StatusCode::SERVICE_UNAVAILABLE, "the caches are not filled yet\n")
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Response {
    match TextEncoder::new().encode_to_string(&admin.registry.gather()) {
        Ok(text) => ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
