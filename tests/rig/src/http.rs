//! A blocking HTTP client.

use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::pki::Pki;

#[derive(Clone)]
pub struct Http(Agent);

impl Http {
    /// Trusts `pki`, or with `None` any server.
    pub fn new(pki: Option<&Pki>) -> Self {
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider());
        let tls = match pki {
            Some(pki) => tls.root_certs(RootCerts::from([Certificate::from_pem(
                &std::fs::read(&pki.ca).unwrap(),
            )
            .unwrap()])),
            None => tls.disable_verification(true),
        };
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(Duration::from_mins(1)));
        Self(config.tls_config(tls.build()).build().into())
    }

    /// A header of the answer to an empty POST.
    pub fn answer_header(&self, url: &str, name: &str) -> Option<String> {
        Some(
            self.0
                .post(url)
                .send_empty()
                .unwrap()
                .headers()
                .get(name)?
                .to_str()
                .unwrap()
                .to_owned(),
        )
    }

    /// The status and the body.
    pub fn send(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<(u16, String), String> {
        let request = headers.iter().fold(
            Request::builder().method(method).uri(url),
            |request, &(name, value)| request.header(name, value),
        );
        let mut response = self
            .0
            .run(request.body(body).unwrap())
            .map_err(|error| format!("{method} {url}: {error}"))?;
        let text = response
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_string()
            .map_err(|error| error.to_string())?;
        Ok((response.status().as_u16(), text))
    }
}

#[expect(deprecated, reason = "the provider that raymesh uses")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
