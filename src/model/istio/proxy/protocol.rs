//! Istio's protocol selection for a Service port.

use crate::model::k8s::ServicePort;

/// Ports where the server speaks first, so Istio never sniffs them.
const NEVER_SNIFFED: [u16; 4] = [25, 53, 3306, 27017];

/// How a sidecar treats a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IstioProtocol {
    /// Bytes are passed on: `tcp`, `tls`, `https` and the database protocols.
    Opaque,
    /// Requests are passed on as HTTP/1.1.
    Http1,
    /// Requests are passed on as HTTP/2: `grpc`, `grpc-web`, `http2`.
    Http2,
    /// Requests are passed on as by a forward proxy, from a listener that is not sniffed.
    HttpProxy,
    /// Each connection's first bytes decide.
    Sniffed,
    /// Not proxied.
    Udp,
}

impl IstioProtocol {
    pub fn of(port: &ServicePort) -> Self {
        Self::for_port(port.port, &port.name, port.app_protocol.as_deref())
    }

    /// Whether every call is taken for HTTP, and so is routed by its host name.
    pub fn is_http(self) -> bool {
        matches!(self, Self::Http1 | Self::Http2 | Self::HttpProxy)
    }

    /// Selects the protocol of a port. An `appProtocol` overrides the name, even if Istio does
    /// not recognise its value.
    pub fn for_port(number: u16, name: &str, app_protocol: Option<&str>) -> Self {
        match app_protocol {
            Some("kubernetes.io/h2c") => return Self::Http2,
            Some("kubernetes.io/ws") => return Self::Http1,
            Some("kubernetes.io/wss") => return Self::Opaque,
            _ => {}
        }
        let word = app_protocol.unwrap_or(name).to_ascii_lowercase();
        match word.split('-').next().unwrap_or_default() {
            "grpc" | "http2" => Self::Http2,
            "http" => Self::Http1,
            "http_proxy" => Self::HttpProxy,
            "tcp" | "tls" | "https" | "mongo" | "redis" | "mysql" => Self::Opaque,
            "udp" => Self::Udp,
            _ if NEVER_SNIFFED.contains(&number) => Self::Opaque,
            _ => Self::Sniffed,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::model::istio::proxy::protocol::{
        IstioProtocol, IstioProtocol::Http1, IstioProtocol::Http2, IstioProtocol::Opaque,
        IstioProtocol::Sniffed,
    };

    #[test]
    fn app_protocol_outranks_the_name() {
        for (name, app_protocol, expected) in [
            ("http-dashboard", None, Http1),
            ("http-dashboard", Some("grpc"), Http2),
            ("http-dashboard", Some("h2c"), Sniffed),
            ("dashboard-agent-grpc", None, Sniffed),
            ("redis", None, Opaque),
            ("GRPC-webhook", None, Http2),
            ("a", Some("kubernetes.io/h2c"), Http2),
            ("a", Some("kubernetes.io/H2C"), Sniffed),
        ] {
            assert_eq!(
                IstioProtocol::for_port(8265, name, app_protocol),
                expected,
                "{name} {app_protocol:?}"
            );
        }
        assert_eq!(IstioProtocol::for_port(3306, "db", None), Opaque);
    }
}
