//! The Pod settings that keep traffic away from the sidecar.

/// Which of a Pod's ports a setting affects.
#[derive(Debug, PartialEq)]
pub enum Bypass {
    Everything,
    Ports(Vec<u16>),
    AllBut(Vec<u16>),
}

impl Bypass {
    /// `name` is an annotation's or a label's.
    pub fn of(name: &str, value: &str) -> Option<Self> {
        let entries = || value.split(',').map(str::trim);
        let ports = || entries().filter_map(|port| port.parse().ok()).collect();
        let is_all = value.trim() == "*";
        let is_off = match name.strip_prefix("traffic.sidecar.istio.io/").unwrap_or(name) {
            "excludeInboundPorts" | "excludeOutboundPorts" => return Some(Self::Ports(ports())),
            "includeInboundPorts" if !is_all => return Some(Self::AllBut(ports())),
            // We don't know the Pods' addresses, so these two are judged by what could hold them all.
            "includeOutboundIPRanges" => !is_all && !entries().any(is_wide),
            "excludeOutboundIPRanges" => entries().any(is_wide),
            "excludeInterfaces" => entries().any(|interface| interface == "eth0"),
            "sidecar.istio.io/interceptionMode" => value == "NONE",
            "security.istio.io/tlsMode" => value != "istio",
            _ => false,
        };
        is_off.then_some(Self::Everything)
    }
}

fn is_wide(range: &str) -> bool {
    let prefix = range.split_once('/').and_then(|(_, prefix)| prefix.parse::<u8>().ok());
    !range.starts_with("169.254.") && prefix.is_some_and(|prefix| prefix <= 16)
}
