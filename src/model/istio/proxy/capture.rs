//! The Pod settings that keep traffic away from the sidecar.

use std::net::IpAddr;

use get_size2::{GetSize, GetSizeTracker};
use ipnet::IpNet;

use super::sidecar::{INTERCEPTION, STATUS_PORT};
use crate::model::k8s::PortSet;

/// The traffic that one annotation or label lets skip the sidecar.
#[derive(Clone, Debug, PartialEq)]
pub enum Bypass {
    Everything,
    /// Calls to these ports of the Pod.
    Inbound(PortSet),
    /// The Pod's calls to these ports.
    Outbound(PortSet),
    /// The Pod's calls to addresses in these ranges.
    OutboundTo(Vec<IpNet>),
    /// The Pod's calls to addresses outside these ranges.
    OutboundExceptTo(Vec<IpNet>),
}

/// This is not derived, because `IpNet` lacks the trait.
impl GetSize for Bypass {
    fn get_heap_size_with_tracker<T: GetSizeTracker>(&self, tracker: T) -> (usize, T) {
        let size = match self {
            Self::Everything => 0,
            Self::Inbound(ports) | Self::Outbound(ports) => ports.get_heap_size(),
            Self::OutboundTo(ranges) | Self::OutboundExceptTo(ranges) => {
                ranges.capacity() * size_of::<IpNet>()
            }
        };
        (size, tracker)
    }
}

impl Bypass {
    /// Reads one annotation or label. Returns `None` if it lets no traffic skip the sidecar.
    pub fn of(name: &str, value: &str) -> Option<Self> {
        let entries = || value.split(',').map(str::trim);
        let ports = || -> PortSet {
            entries()
                .filter_map(|port| port.parse::<u16>().ok())
                .collect()
        };
        // Istio's injector itself excludes the status port, on every Pod.
        let excluded = || {
            let ports = ports().without(&(STATUS_PORT..=STATUS_PORT).into());
            if ports.is_empty() { None } else { Some(ports) }
        };
        let ranges = || entries().filter_map(|range| range.parse().ok()).collect();
        let is_all = value.trim() == "*";
        match name
            .strip_prefix("traffic.sidecar.istio.io/")
            .unwrap_or(name)
        {
            "excludeInboundPorts" => excluded().map(Self::Inbound),
            "excludeOutboundPorts" => excluded().map(Self::Outbound),
            "includeInboundPorts" if !is_all => {
                Some(Self::Inbound(PortSet::all().without(&ports())))
            }
            "includeOutboundIPRanges" if !is_all => Some(Self::OutboundExceptTo(ranges())),
            "excludeOutboundIPRanges" => Some(Self::OutboundTo(ranges())),
            "excludeInterfaces" if entries().any(|interface| interface == "eth0") => {
                Some(Self::Everything)
            }
            INTERCEPTION if value == "NONE" => Some(Self::Everything),
            "security.istio.io/tlsMode" if value != "istio" => Some(Self::Everything),
            _ => None,
        }
    }

    /// Whether calls to this port of the Pod skip the sidecar.
    pub fn covers_inbound(&self, port: u16) -> bool {
        match self {
            Self::Everything => true,
            Self::Inbound(ports) => ports.contains(port),
            Self::Outbound(_) | Self::OutboundTo(_) | Self::OutboundExceptTo(_) => false,
        }
    }

    /// The ports that skip the sidecar, among those that a Pod listens on (`own`) and those that it
    /// calls on its `peers` (`called`). The Pod also calls the `own` port numbers on its peers.
    ///
    /// If no peer's address is known, an IP range that is wide enough is assumed to contain every
    /// peer.
    pub fn ports_among(&self, own: &PortSet, called: &PortSet, peers: &[IpAddr]) -> PortSet {
        let holds =
            |ranges: &[IpNet], peer: &IpAddr| ranges.iter().any(|range| range.contains(peer));
        let skips_every_port = match self {
            Self::Inbound(ports) => return own.intersection(ports),
            Self::Outbound(ports) => {
                return own.intersection(ports).union(&called.intersection(ports));
            }
            Self::Everything => true,
            Self::OutboundTo(ranges) if peers.is_empty() => ranges.iter().any(may_hold_the_pods),
            Self::OutboundTo(ranges) => peers.iter().any(|peer| holds(ranges, peer)),
            Self::OutboundExceptTo(ranges) if peers.is_empty() => {
                !ranges.iter().any(may_hold_the_pods)
            }
            Self::OutboundExceptTo(ranges) => !peers.iter().all(|peer| holds(ranges, peer)),
        };
        if skips_every_port {
            own.union(called)
        } else {
            PortSet::default()
        }
    }
}

fn may_hold_the_pods(range: &IpNet) -> bool {
    let is_link_local = matches!(range.addr(), IpAddr::V4(address) if address.is_link_local());
    range.prefix_len() <= 16 && !is_link_local
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_affects_the_ports_of_its_direction_and_addresses() {
        let (own, called) = (PortSet::from(6380..=6381), PortSet::from(6379..=6380));
        for (name, value, peer, expected) in [
            ("excludeInboundPorts", "6379, 6381", "", "6381"),
            ("excludeOutboundPorts", "6379,6382", "", "6379"),
            ("includeInboundPorts", "6380", "", "6381"),
            ("includeInboundPorts", "", "", "6380-6381"),
            ("includeInboundPorts", "*", "", ""),
            ("excludeOutboundIPRanges", "169.254.0.0/16", "", ""),
            ("excludeOutboundIPRanges", "172.20.0.0/16", "", "6379-6381"),
            ("excludeOutboundIPRanges", "172.20.0.0/16", "10.0.0.1", ""),
            (
                "excludeOutboundIPRanges",
                "10.0.0.0/24",
                "10.0.0.1",
                "6379-6381",
            ),
            ("includeOutboundIPRanges", "10.96.0.0/12", "", ""),
            (
                "includeOutboundIPRanges",
                "10.96.0.0/12",
                "10.244.0.1",
                "6379-6381",
            ),
            ("includeOutboundIPRanges", "10.244.0.0/24", "10.244.0.1", ""),
            ("excludeInterfaces", "net1", "", ""),
            ("excludeInterfaces", "net1,eth0", "", "6379-6381"),
        ] {
            let peers: Vec<IpAddr> = peer.parse().into_iter().collect();
            let bypass = Bypass::of(&format!("traffic.sidecar.istio.io/{name}"), value);
            let ports = bypass
                .map(|bypass| bypass.ports_among(&own, &called, &peers))
                .unwrap_or_default();
            assert_eq!(
                ports.to_string(),
                expected,
                "{name}: {value}, with peer {peer}"
            );
        }
    }

    #[test]
    fn what_the_injector_adds_is_no_bypass() {
        for (name, value) in [
            ("traffic.sidecar.istio.io/excludeInboundPorts", "15020"),
            ("traffic.sidecar.istio.io/includeOutboundIPRanges", "*"),
            ("sidecar.istio.io/interceptionMode", "REDIRECT"),
            ("security.istio.io/tlsMode", "istio"),
        ] {
            assert_eq!(Bypass::of(name, value), None, "{name}");
        }
    }
}
