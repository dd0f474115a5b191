//! One throw-away certificate, for every server of a scenario.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// The paths of PEM files.
#[derive(Clone)]
pub struct Pki {
    pub ca: String,
    pub cert: String,
    pub key: String,
}

impl Pki {
    pub fn new(folder: &Path, names: &[&str]) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "rig");
        let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();

        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(
            names
                .iter()
                .map(|&name| name.to_owned())
                .collect::<Vec<_>>(),
        )
        .unwrap();
        let write = |name: &str, pem: String| {
            std::fs::write(folder.join(name), pem).unwrap();
            folder.join(name).to_str().unwrap().to_owned()
        };
        Self {
            ca: write("ca.crt", issuer.pem()),
            cert: write("server.crt", leaf.signed_by(&key, &issuer).unwrap().pem()),
            key: write("server.key", key.serialize_pem()),
        }
    }

    /// As a webhook configuration wants it.
    pub fn ca_bundle(&self) -> String {
        STANDARD.encode(std::fs::read(&self.ca).unwrap())
    }
}
