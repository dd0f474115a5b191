//! The HTTPS server's TLS settings.

use std::path::Path;
use std::sync::Arc;

use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use super::crypto::{provider, read_certificates};
use super::served::Served;

/// With `client_ca`, only a caller with a certificate from that CA is let in.
pub fn server_config(
    served: Arc<Served>,
    client_ca: Option<&Path>,
) -> anyhow::Result<Arc<ServerConfig>> {
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match client_ca {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(read_certificates(path)?);
            builder.with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()?,
            )
        }
        None => builder.with_no_client_auth(),
    };
    let mut config = builder.with_cert_resolver(served);
    // The API server uses only HTTP/1.1 to call a webhook through a Service.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// Serves a self-signed certificate for localhost, for trying raymesh out.
pub fn self_sign(served: &Served) -> anyhow::Result<()> {
    let made =
        rcgen::generate_simple_self_signed(["localhost", "127.0.0.1", "::1"].map(str::to_owned))?;
    served.set(vec![made.cert.into()], made.signing_key.into())
}
