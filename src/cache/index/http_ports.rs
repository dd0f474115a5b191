//! The ports on which sidecars have a wildcard listener, from every Service and ServiceEntry in the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use get_size2::GetSize;

use crate::mesh::snapshot::{HttpPorts, mesh_service_name};
use crate::model::istio::{ExportTo, IstioProtocol, ServiceEntry};
use crate::model::k8s::{PortSet, Service};
use crate::model::kuberay;

/// The wildcard listeners of one Service or ServiceEntry, and the namespaces that they are exported to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub struct ExportedHttpPorts {
    ports: PortSet,
    /// Those of `ports` that get another filter chain than the usual one for HTTP.
    not_http: PortSet,
    export_to: ExportTo,
    is_headless: bool,
    is_mesh_service: bool,
}

impl ExportedHttpPorts {
    pub fn of(namespace: &str, service: &Service) -> Option<Self> {
        let http = service
            .tcp_ports()
            .filter(|port| IstioProtocol::of(port).is_http());
        let ports: PortSet = http.map(|port| port.port).collect();
        if ports.is_empty() {
            return None;
        }
        let proxies = service
            .tcp_ports()
            .filter(|port| IstioProtocol::of(port) == IstioProtocol::HttpProxy);
        let meta = &service.metadata;
        let cluster = kuberay::controller_of(meta).filter(|owner| owner.kind == "RayCluster");
        Some(Self {
            ports,
            not_http: proxies.map(|port| port.port).collect(),
            export_to: ExportTo::of_service(namespace, service),
            is_headless: service.is_headless(),
            is_mesh_service: cluster
                .is_some_and(|cluster| mesh_service_name(&cluster.name) == meta.name),
        })
    }

    pub fn of_entry(entry: &ServiceEntry) -> Option<Self> {
        let not_http = entry.other_wildcard_ports();
        let ports = entry.http_ports().union(&not_http);
        if ports.is_empty() {
            return None;
        }
        Some(Self {
            ports,
            not_http,
            export_to: entry.export_to(),
            is_headless: false,
            is_mesh_service: false,
        })
    }

    pub fn reach(&self, namespace: &str) -> bool {
        self.export_to.includes(namespace)
    }

    pub fn reach_beyond(&self, namespace: &str) -> bool {
        self.export_to != ExportTo::Namespaces(namespace.into())
    }

    /// One set of listeners that includes both, so that its size does not grow with the number of objects.
    pub fn widened_by(self, other: Option<&Self>) -> Self {
        let Some(other) = other else { return self };
        Self {
            ports: self.ports.union(&other.ports),
            not_http: self.not_http.union(&other.not_http),
            export_to: if self.export_to == other.export_to {
                self.export_to
            } else {
                ExportTo::Everywhere
            },
            is_headless: self.is_headless || other.is_headless,
            is_mesh_service: self.is_mesh_service && other.is_mesh_service,
        }
    }
}

/// Counts the Services that export each set of HTTP ports. Most of a namespace's mesh Services export the
/// same set.
#[derive(Clone, Debug, Default)]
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
            if *count == 1 {
                news.push(new);
            }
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
            not_only_http: seen().map(|routes| &routes.not_http).sum(),
            headless: seen()
                .filter(|routes| routes.is_headless)
                .map(|routes| &routes.ports)
                .sum(),
            unrelated: seen()
                .filter(|routes| !routes.is_mesh_service)
                .map(|routes| &routes.ports)
                .sum(),
        }
    }
}

/// The ports that one namespace sees, in at most 32 KiB. Any tenant can export ports to every namespace, so
/// this size counts once for each.
#[derive(Clone, Debug)]
pub enum SeenPorts {
    Runs(Arc<HttpPorts>),
    /// A bit for each port of each set.
    Bits([Box<[u8]>; 4]),
}

impl SeenPorts {
    const BYTES_OF_BITS: usize = (1 << 16) / 8;

    pub fn of(ports: HttpPorts) -> Self {
        let sets = [
            &ports.all,
            &ports.unrelated,
            &ports.headless,
            &ports.not_only_http,
        ];
        if sets.map(PortSet::get_heap_size).iter().sum::<usize>() <= 4 * Self::BYTES_OF_BITS {
            return Self::Runs(Arc::new(ports));
        }
        Self::Bits(sets.map(|set| {
            let mut bits = vec![0; Self::BYTES_OF_BITS];
            for port in set.iter() {
                if let Some(byte) = bits.get_mut(usize::from(port / 8)) {
                    *byte |= 1 << (port % 8);
                }
            }
            bits.into()
        }))
    }

    pub fn ports(&self) -> Arc<HttpPorts> {
        let sets = match self {
            Self::Runs(ports) => return Arc::clone(ports),
            Self::Bits(sets) => sets,
        };
        let [all, unrelated, headless, not_only_http] = sets.each_ref().map(|bits| {
            let has = |port: &u16| {
                bits.get(usize::from(port / 8))
                    .is_some_and(|byte| byte & (1 << (port % 8)) != 0)
            };
            (0..=u16::MAX).filter(has).collect()
        });
        Arc::new(HttpPorts {
            all,
            unrelated,
            headless,
            not_only_http,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scattered_ports_are_kept_as_bits_and_come_back_the_same() {
        let every = |step| PortSet::from_iter((1..=u16::MAX).step_by(step));
        let seen = SeenPorts::of(HttpPorts {
            all: every(2),
            unrelated: every(3),
            headless: every(5),
            not_only_http: every(7),
        });
        assert!(matches!(seen, SeenPorts::Bits(_)));
        let ports = seen.ports();
        assert_eq!(
            [
                &ports.all,
                &ports.unrelated,
                &ports.headless,
                &ports.not_only_http
            ],
            [2, 3, 5, 7].map(every).each_ref()
        );
    }
}
