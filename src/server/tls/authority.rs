//! The CA that the replicas share, and the leaf certificates and CA bundles that are made from it.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::{Duration, OffsetDateTime};

const LIFETIME: Duration = Duration::days(365);
const LEAF_LIFETIME: Duration = Duration::days(30);

/// How far a certificate's `notBefore` is backdated, to allow for clock skew between nodes.
const BACKDATING: Duration = Duration::hours(1);

/// How long a bundle keeps the previous CAs after a rotation. Every replica switches within a minute.
const OVERLAP: Duration = Duration::hours(1);

pub struct Authority {
    pub cert_pem: String,
    pub key_pem: String,
    born: OffsetDateTime,
    expires: OffsetDateTime,
}

impl Authority {
    pub fn generate(now: OffsetDateTime) -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        // Give each CA a unique name, since the old and the new one share a bundle during a rotation.
        params.distinguished_name.push(
            DnType::CommonName,
            format!("raymesh-{}", now.unix_timestamp_nanos()),
        );
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        (params.not_before, params.not_after) = (now - BACKDATING, now + LIFETIME);
        let key = KeyPair::generate()?;
        Ok(Self {
            cert_pem: params.self_signed(&key)?.pem(),
            key_pem: key.serialize_pem(),
            born: now,
            expires: now + LIFETIME,
        })
    }

    /// Parses a CA from PEM. Returns `None` unless the inputs are a certificate and its matching key.
    pub fn read(cert: &[u8], key: &[u8]) -> Option<Self> {
        let (cert_pem, key_pem) = (
            str::from_utf8(cert).ok()?.to_owned(),
            str::from_utf8(key).ok()?.to_owned(),
        );
        let der = CertificateDer::from_pem_slice(cert).ok()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        let (born, expires) = (
            parsed.validity().not_before.to_datetime() + BACKDATING,
            parsed.validity().not_after.to_datetime(),
        );
        let is_its_key = *parsed.public_key().subject_public_key.data
            == *KeyPair::from_pem(&key_pem).ok()?.public_key_raw();
        if !is_its_key {
            return None;
        }
        Some(Self {
            cert_pem,
            key_pem,
            born,
            expires,
        })
    }

    pub fn is_due(&self, now: OffsetDateTime) -> bool {
        self.expires - now < LIFETIME / 3
    }

    pub fn is_leaf_due(expiry: i64, now: OffsetDateTime) -> bool {
        expiry - now.unix_timestamp() < (LEAF_LIFETIME * 2_i32 / 3_i32).whole_seconds()
    }

    /// What a webhook's `caBundle` should hold, given what it holds now.
    pub fn bundle(&self, current: &str, now: OffsetDateTime) -> String {
        match (now - self.born < OVERLAP, current.contains(&self.cert_pem)) {
            (true, true) => current.to_owned(),
            (true, false) => format!("{}{current}", self.cert_pem),
            (false, _) => self.cert_pem.clone(),
        }
    }

    pub fn sign(
        &self,
        name: &str,
        now: OffsetDateTime,
    ) -> anyhow::Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
        let mut params = CertificateParams::new([name.to_owned()])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        (params.not_before, params.not_after) = (now - BACKDATING, now + LEAF_LIFETIME);
        let (key, issuer) = (
            KeyPair::generate()?,
            Issuer::from_ca_cert_pem(&self.cert_pem, KeyPair::from_pem(&self.key_pem)?)?,
        );
        Ok((params.signed_by(&key, &issuer)?.into(), key.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_ca_stays_in_the_bundle_only_while_they_overlap() {
        let start = OffsetDateTime::UNIX_EPOCH + Duration::days(20_000);
        let old = Authority::generate(start).unwrap();
        let stored = Authority::read(old.cert_pem.as_bytes(), old.key_pem.as_bytes()).unwrap();
        let later = start + Duration::days(250);
        assert!(!stored.is_due(start + Duration::days(240)) && stored.is_due(later));

        let new = Authority::generate(later).unwrap();
        let both = new.bundle(&old.cert_pem, later);
        assert!(both.contains(&old.cert_pem) && both.contains(&new.cert_pem));
        assert_eq!(new.bundle(&both, later + Duration::minutes(59)), both);
        assert_eq!(
            new.bundle(&both, later + Duration::minutes(61)),
            new.cert_pem
        );
        assert!(Authority::read(new.cert_pem.as_bytes(), old.key_pem.as_bytes()).is_none());
    }
}
