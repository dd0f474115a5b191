//! The ports on which sidecars route HTTP, from every Service in the cluster.
//!
//! For each such port a sidecar has one listener, which takes calls to any address.

use std::collections::BTreeMap;

use crate::istio::{EXPORT_TO, IstioProtocol, OWN_NAMESPACE};
use crate::k8s::{PortSet, Service};

/// No node draws a port below this.
const FIRST_UNPRIVILEGED: u16 = 1024;

/// What one Service adds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExportedHttpPorts {
    ports: PortSet,
    /// The namespaces that it is exported to. `None` is all.
    audience: Option<Vec<String>>,
}

impl ExportedHttpPorts {
    pub fn of(namespace: &str, service: &Service) -> Option<Self> {
        let routed = service.tcp_ports().filter(|port| {
            let selected = IstioProtocol::for_port(port.port, &port.name, port.app_protocol.as_deref());
            port.port >= FIRST_UNPRIVILEGED && matches!(selected, IstioProtocol::Http1 | IstioProtocol::Http2)
        });
        let ports: PortSet = routed.map(|port| port.port).collect();
        let audience = service.metadata.annotation(EXPORT_TO).and_then(|list| {
            let named = |to| match to {
                "*" | "" => None,
                OWN_NAMESPACE => Some(namespace.to_owned()),
                other => Some(other.to_owned()),
            };
            list.split(',').map(str::trim).map(named).collect()
        });
        (!ports.is_empty()).then_some(Self { ports, audience })
    }

    pub fn reach(&self, namespace: &str) -> bool {
        self.audience.as_ref().is_none_or(|audience| audience.iter().any(|to| to == namespace))
    }
}

/// How many Services add each. Most of a namespace's mesh Services add the same.
#[derive(Debug, Default)]
pub struct HttpPortIndex(BTreeMap<ExportedHttpPorts, usize>);

impl HttpPortIndex {
    /// Returns those of the two that came or went altogether.
    pub fn replace(
        &mut self,
        old: Option<ExportedHttpPorts>,
        new: Option<ExportedHttpPorts>,
    ) -> Vec<ExportedHttpPorts> {
        let mut news = Vec::new();
        if let Some(new) = new {
            let count = self.0.entry(new.clone()).or_default();
            *count += 1;
            news.extend((*count == 1).then_some(new));
        }
        if let Some(old) = old {
            match self.0.get_mut(&old) {
                Some(count) if *count > 1 => *count -= 1,
                _ => news.extend(self.0.remove(&old).map(|_| old)),
            }
        }
        news
    }

    pub fn seen_from(&self, namespace: &str) -> PortSet {
        self.0
            .keys()
            .filter(|routes| routes.reach(namespace))
            .flat_map(|routes| routes.ports.runs())
            .collect()
    }
}
