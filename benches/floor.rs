//! The floor: raymesh's server stack, which takes in a review and allows it without reading the object.

#[path = "../src/server/listener.rs"]
mod listener;

use std::net::TcpListener;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub const COMMAND: &str = "floor";

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub fn serve(address: &str, cert: &str, key: &str) {
    let chain = CertificateDer::pem_file_iter(cert)
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let key = PrivateKeyDer::from_pem_file(key).unwrap();
    #[expect(deprecated, reason = "the provider that raymesh uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let mut tls = builder
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    let server = listener::Listener {
        socket: TcpListener::bind(address).unwrap(),
        tls: Some(Arc::new(tls).into()),
        routes: axum::Router::new()
            .fallback(async |body: Bytes| ([(CONTENT_TYPE, "application/json")], allow(&body))),
        max_connections: 1024,
        is_stopping: Arc::default(),
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    runtime
        .block_on(runtime.spawn(server.serve(std::future::pending())))
        .unwrap()
        .unwrap();
}

/// The API server writes the request's uid within the first hundred bytes or so.
fn allow(review: &[u8]) -> String {
    let start = String::from_utf8_lossy(&review[..review.len().min(200)]);
    let uid = start
        .split(r#""uid":""#)
        .nth(1)
        .and_then(|rest| rest.split('"').next())
        .unwrap_or_default();
    format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    )
}
