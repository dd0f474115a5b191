//! Stands between raymesh and the API server, and makes chosen requests fail.
//!
//! Each connection carries one request, so the proxy never has to parse a response.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

use crate::http::provider;
use crate::{ControlPlane, Raymesh};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers with this status code.
    Refuse(u16),
    /// Never answers, as on a connection that was dropped silently.
    Hang,
    /// Sends the start of a successful answer, and never the rest.
    HangInBody,
}

#[derive(Clone, Default)]
pub struct Proxy(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Each fault, with the parts that a request line must contain to get it.
    faults: Vec<(Vec<String>, Fault)>,
    /// The line of each request so far, and whether it got a fault.
    requests: Vec<(String, bool)>,
    /// The forwarded watches, by their request lines.
    watches: Vec<(String, TcpStream)>,
}

impl Proxy {
    /// Points the kubeconfig of the user `raymesh` at a new proxy.
    pub fn install(plane: &ControlPlane) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Raymesh::redirect(plane, &url);

        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(&plane.pki.ca).unwrap())
            .unwrap();
        let tls = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap();
        let tls = Arc::new(tls.with_root_certificates(roots).with_no_client_auth());
        let server = plane
            .api
            .server
            .strip_prefix("https://")
            .unwrap()
            .to_owned();
        let proxy = Self::default();
        let shared = proxy.clone();
        std::thread::spawn(move || {
            for client in listener.incoming() {
                let (proxy, server, tls) = (shared.clone(), server.clone(), Arc::clone(&tls));
                std::thread::spawn(move || proxy.serve(client?, &server, tls));
            }
        });
        proxy
    }

    /// Gives a fault to every request whose line contains all of `parts`, and ends such watches that are open.
    pub fn inject(&self, parts: &[&str], fault: Fault) {
        let mut state = self.0.lock().unwrap();
        for (_, client) in state
            .watches
            .extract_if(.., |(line, _)| contains_all(line, parts))
        {
            _ = client.shutdown(Shutdown::Both);
        }
        state
            .faults
            .push((parts.iter().map(|&part| part.to_owned()).collect(), fault));
    }

    /// Forwards every new request again. A request that hangs goes on hanging.
    pub fn clear(&self) {
        self.0.lock().unwrap().faults.clear();
    }

    /// For each request so far whose line contains all of `parts`, whether it got a fault.
    pub fn requests(&self, parts: &[&str]) -> Vec<bool> {
        let state = self.0.lock().unwrap();
        let matching = state
            .requests
            .iter()
            .filter(|(line, _)| contains_all(line, parts));
        matching.map(|&(_, got_fault)| got_fault).collect()
    }

    fn serve(&self, mut client: TcpStream, server: &str, tls: Arc<ClientConfig>) -> io::Result<()> {
        let (line, rest) = read_request(&client)?;
        match self.record(&line, &client)? {
            None => {
                let connection =
                    ClientConnection::new(tls, "127.0.0.1".try_into().unwrap()).unwrap();
                let mut server = StreamOwned::new(connection, TcpStream::connect(server)?);
                server.write_all(&[line.as_bytes(), b"Connection: close\r\n", &rest].concat())?;
                let copied = io::copy(&mut server, &mut client);
                client.shutdown(Shutdown::Both)?;
                return copied.map(drop);
            }
            Some(Fault::Refuse(code)) => {
                let status = json!({"kind": "Status", "code": code, "message": format!("refused with {code}")});
                return write!(
                    client,
                    "HTTP/1.1 {code} Refused\r\nRetry-After: 1\r\nConnection: close\r\n\r\n{status}"
                );
            }
            Some(Fault::Hang) => {}
            Some(Fault::HangInBody) => {
                client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{")?
            }
        }
        // Keep the connection open until the client gives up.
        io::copy(&mut client, &mut io::sink()).map(drop)
    }

    /// Records a request, and returns its fault.
    fn record(&self, line: &str, client: &TcpStream) -> io::Result<Option<Fault>> {
        let mut state = self.0.lock().unwrap();
        let fault = state
            .faults
            .iter()
            .find(|(parts, _)| contains_all(line, parts))
            .map(|&(_, fault)| fault);
        state.requests.push((line.to_owned(), fault.is_some()));
        if fault.is_none() && line.contains("watch=true") {
            state.watches.push((line.to_owned(), client.try_clone()?));
        }
        Ok(fault)
    }
}

/// Returns a request's first line, and its headers and body.
fn read_request(client: &TcpStream) -> io::Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(client);
    let (mut line, mut headers) = (String::new(), String::new());
    reader.read_line(&mut line)?;
    while !headers.ends_with("\r\n\r\n") {
        if reader.read_line(&mut headers)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = headers
        .lines()
        .find_map(|header| header.strip_prefix("content-length: "));
    let length = length.map_or(0, |length| length.parse().unwrap());
    let mut rest = headers.into_bytes();
    reader.take(length).read_to_end(&mut rest)?;
    Ok((line, rest))
}

fn contains_all(line: &str, parts: &[impl AsRef<str>]) -> bool {
    parts.iter().all(|part| line.contains(part.as_ref()))
}
