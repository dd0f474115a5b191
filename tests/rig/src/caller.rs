//! A caller of the webhook that can stop in the middle of a request.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::http::provider;
use crate::pki::Pki;

/// A connection that sends a request one step at a time.
pub struct Caller(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Caller {
    /// Returns once the TLS handshake is done.
    pub fn connect(url: &str, pki: &Pki) -> Self {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(&pki.ca).unwrap())
            .unwrap();
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config = builder
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tls =
            ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
        let mut socket = TcpStream::connect(url.trim_start_matches("https://")).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_mins(1)))
            .unwrap();
        tls.complete_io(&mut socket).unwrap();
        Self(BufReader::new(StreamOwned::new(tls, socket)))
    }

    /// Declares a body of this length. The server answers 100 once it starts to read the body.
    pub fn announce(&mut self, length: usize) {
        let head = format!(
            "POST /mutate HTTP/1.1\r\nHost: raymesh\r\nExpect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
        );
        self.send(head.as_bytes());
    }

    /// A server that has given up closes the connection. Its status then tells, so errors pass here.
    pub fn send(&mut self, bytes: &[u8]) {
        let stream = self.0.get_mut();
        _ = stream.write_all(bytes).and_then(|()| stream.flush());
    }

    /// Reads the head of the next answer, and fails unless it has this status.
    pub fn expect(&mut self, status: u16) -> Result<(), String> {
        let lines = (&mut self.0).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        match head.first() {
            Some(line) if line.starts_with(&format!("HTTP/1.1 {status} ")) => Ok(()),
            _ => Err(format!("expected {status}, and got {head:?}")),
        }
    }
}
