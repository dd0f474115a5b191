//! ServiceEntries, as far as they give sidecars wildcard listeners.

use serde::Deserialize;

use super::resource::ResourceMeta;
use crate::model::istio::proxy::{ExportTo, IstioProtocol};
use crate::model::k8s::PortSet;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceEntry {
    metadata: ResourceMeta,
    spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    addresses: Vec<String>,
    export_to: Vec<String>,
    ports: Vec<Port>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Port {
    /// Istio's schema may allow a number that is no port, which must not hide the entry's other ports.
    number: u32,
    protocol: String,
}

impl ServiceEntry {
    pub fn export_to(&self) -> ExportTo {
        ExportTo::read(
            &self.metadata.namespace,
            self.spec.export_to.iter().map(String::as_str),
        )
    }

    pub fn http_ports(&self) -> PortSet {
        self.ports_where(IstioProtocol::is_http)
    }

    /// The ports that put another chain than the usual HTTP one on a wildcard listener. A TCP port
    /// does so if the entry has no address, or has a range.
    pub fn other_wildcard_ports(&self) -> PortSet {
        let addresses = &self.spec.addresses;
        let is_wide =
            |address: &String| address.contains('/') || address == "0.0.0.0" || address == "::";
        let is_wildcard = addresses.is_empty() || addresses.iter().any(is_wide);
        self.ports_where(|protocol| match protocol {
            IstioProtocol::Opaque | IstioProtocol::Sniffed => is_wildcard,
            IstioProtocol::HttpProxy => true,
            IstioProtocol::Http1 | IstioProtocol::Http2 | IstioProtocol::Udp => false,
        })
    }

    fn ports_where(&self, test: impl Fn(IstioProtocol) -> bool) -> PortSet {
        let passing = |port: &Port| {
            let number = u16::try_from(port.number).ok()?;
            test(IstioProtocol::for_port(number, &port.protocol, None)).then_some(number)
        };
        self.spec.ports.iter().filter_map(passing).collect()
    }
}
