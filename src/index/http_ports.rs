//! The ports on which sidecars route HTTP, from every Service in the cluster.
//!
//! For each such port a sidecar has one wildcard listener, which handles calls to any address.

use std::collections::BTreeMap;

use crate::api::labels;
use crate::istio::{ExportTo, IstioProtocol};
use crate::k8s::{PortSet, Service};
use crate::plan::HttpPorts;

/// The lowest port that a node may bind without being configured to.
const FIRST_UNPRIVILEGED: u16 = 1024;

/// One Service's HTTP ports, and the namespaces that they are exported to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExportedHttpPorts {
    pub ports: PortSet,
    export_to: ExportTo,
    is_mesh_service: bool,
}

impl ExportedHttpPorts {
    pub fn of(namespace: &str, service: &Service) -> Option<Self> {
        let ports: PortSet = service
            .tcp_ports()
            .filter(|port| port.port >= FIRST_UNPRIVILEGED && IstioProtocol::of(port).is_http())
            .map(|port| port.port)
            .collect();
        (!ports.is_empty()).then(|| Self {
            ports,
            export_to: ExportTo::of_service(namespace, service),
            is_mesh_service: service.spec.selector.contains_key(labels::NODE),
        })
    }

    pub fn reach(&self, namespace: &str) -> bool {
        self.export_to.includes(namespace)
    }
}

/// Counts the Services that export each set of HTTP ports. Most of a namespace's mesh Services export the
/// same set.
#[derive(Debug, Default)]
pub struct HttpPortIndex(BTreeMap<ExportedHttpPorts, usize>);

impl HttpPortIndex {
    /// Replaces one Service's `old` ports with `new`. Returns `new` if no Service had that set before, and
    /// `old` if none has it any more.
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

    pub fn seen_from(&self, namespace: &str) -> HttpPorts {
        let seen = || self.0.keys().filter(|routes| routes.reach(namespace));
        HttpPorts {
            all: seen().map(|routes| &routes.ports).sum(),
            unrelated: seen().filter(|routes| !routes.is_mesh_service).map(|routes| &routes.ports).sum(),
        }
    }
}
