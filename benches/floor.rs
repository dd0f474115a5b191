//! The floor: raymesh's server stack, which takes in a review and allows it without reading the object.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use hyper_util::rt::TokioTimer;

pub const COMMAND: &str = "floor";

// As in `src/cli/serve.rs`.
const IDLE: Duration = Duration::from_mins(2);
const READ_BUFFER: usize = 32 << 10;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub fn serve(address: &str, cert: &str, key: &str) {
    let routes = axum::Router::new()
        .fallback(async |body: Bytes| ([(CONTENT_TYPE, "application/json")], allow(&body)));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let mut tls =
        Arc::unwrap_or_clone(runtime.block_on(RustlsConfig::from_pem_file(cert, key)).unwrap().get_inner());
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    let tls = RustlsConfig::from_config(Arc::new(tls));
    let mut server = axum_server::bind_rustls(address.parse::<SocketAddr>().unwrap(), tls)
        .map(|acceptor| acceptor.acceptor(NoDelayAcceptor::new()))
        .http1_only();
    server
        .http_builder()
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(READ_BUFFER);
    runtime.block_on(runtime.spawn(server.serve(routes.into_make_service()))).unwrap().unwrap();
}

/// The API server writes the request's uid within the first hundred bytes or so.
fn allow(review: &[u8]) -> String {
    let start = String::from_utf8_lossy(&review[..review.len().min(200)]);
    let uid = start.split(r#""uid":""#).nth(1).and_then(|rest| rest.split('"').next()).unwrap_or_default();
    format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    )
}
