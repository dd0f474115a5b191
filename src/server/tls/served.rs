//! The certificate in use, which can be replaced while the server runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use parking_lot::RwLock;
use prometheus::{IntGauge, Registry};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

#[derive(Debug)]
pub struct Served {
    current: RwLock<Option<Arc<CertifiedKey>>>,
    is_distrusted: AtomicBool,
    expiry: IntGauge,
}

impl Served {
    pub fn register(registry: &Registry) -> prometheus::Result<Arc<Self>> {
        let expiry = IntGauge::new(
            "raymesh_certificate_expiry_timestamp_seconds",
            "When the webhook's certificate expires.",
        )?;
        registry.register(Box::new(expiry.clone()))?;
        Ok(Arc::new(Self {
            current: RwLock::default(),
            is_distrusted: false.into(),
            expiry,
        }))
    }

    /// Replaces the certificate. Fails, and changes nothing, unless the key matches the certificate.
    pub(super) fn set(
        &self,
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> anyhow::Result<()> {
        let (_, leaf) =
            x509_parser::parse_x509_certificate(chain.first().context("there is no certificate")?)?;
        let expiry = leaf.validity().not_after.timestamp();
        *self.current.write() = Some(Arc::new(CertifiedKey::from_der(
            chain,
            key,
            &super::crypto::provider(),
        )?));
        self.expiry.set(expiry);
        Ok(())
    }

    pub(super) fn set_trusted(&self, is_trusted: bool) {
        self.is_distrusted.store(!is_trusted, Ordering::Relaxed);
    }

    /// When the certificate expires, as a Unix timestamp in seconds.
    pub(super) fn expiry(&self) -> i64 {
        self.expiry.get()
    }

    pub fn is_usable(&self) -> bool {
        self.current.read().is_some() && !self.is_distrusted.load(Ordering::Relaxed)
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.read().clone()
    }
}
