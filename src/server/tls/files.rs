//! A certificate that is managed outside raymesh, and read from files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::crypto::read_certificates;
use super::served::Served;

/// How often the files are reloaded. They are polled because a Secret's volume is updated by swapping a
/// symlink, which a file watch misses.
const INTERVAL: Duration = Duration::from_secs(2);

pub struct Files {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Files {
    pub fn load(&self, served: &Served) -> anyhow::Result<()> {
        let (cert, key) = (self.cert.display(), self.key.display());
        let chain = read_certificates(&self.cert)?;
        let private = PrivateKeyDer::from_pem_file(&self.key)
            .with_context(|| format!("cannot read a key from {key}"))?;
        served
            .set(chain, private)
            .with_context(|| format!("cannot serve with {cert} and {key}"))
    }

    /// Reloads the files for ever. If a reload fails, the old certificate stays in use.
    pub async fn follow(self, served: Arc<Served>) {
        let mut was_broken = false;
        loop {
            tokio::time::sleep(INTERVAL).await;
            let outcome = self.load(&served);
            if let (Err(error), false) = (&outcome, was_broken) {
                tracing::warn!(error = format!("{error:#}"), "keeping the old certificate");
            }
            was_broken = outcome.is_err();
        }
    }
}
