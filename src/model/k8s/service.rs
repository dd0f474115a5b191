//! Services, KubeRay's and anybody else's.

use std::sync::Arc;

use get_size2::GetSize;
use serde::Deserialize;

use super::meta::{Map, Meta};
use super::values::decode::{nullable, short_map};
use super::values::{Scalar, size};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, GetSize)]
#[serde(default)]
pub struct Service {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    #[serde(rename = "type")]
    pub type_: String,
    #[serde(rename = "clusterIP", deserialize_with = "nullable")]
    pub cluster_ip: String,
    #[serde(rename = "clusterIPs", deserialize_with = "nullable")]
    pub cluster_ips: Vec<String>,
    #[serde(deserialize_with = "short_map")]
    #[get_size(size_fn = size::of_map)]
    pub selector: Map,
    #[serde(deserialize_with = "nullable")]
    pub ports: Arc<[ServicePort]>,
    #[serde(deserialize_with = "nullable")]
    pub publish_not_ready_addresses: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub name: String,
    pub port: u16,
    #[get_size(size_fn = size_of_target)]
    pub target_port: Option<Scalar>,
    pub app_protocol: Option<String>,
    protocol: IpProtocol,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, GetSize)]
#[serde(rename_all = "UPPERCASE")]
enum IpProtocol {
    Udp,
    Sctp,
    #[default]
    #[serde(other)]
    Tcp,
}

#[expect(
    clippy::ref_option,
    reason = "the derive passes a reference to the field"
)]
fn size_of_target(target: &Option<Scalar>) -> usize {
    match target {
        Some(Scalar::Text(name)) => name.get_heap_size(),
        _ => 0,
    }
}

impl Service {
    /// The ports that a cut Service keeps. They are the first, so a patch finds each at its index.
    const PORTS_WHEN_CUT: usize = 250;

    /// Keeps the first ports and a part of the selector. The API server limits the length of each text.
    pub fn cut_spec(&mut self) {
        let spec = &mut self.spec;
        spec.selector = size::cut_map(&spec.selector);
        spec.ports = spec
            .ports
            .iter()
            .take(Self::PORTS_WHEN_CUT)
            .cloned()
            .collect();
    }

    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None"
    }

    pub fn selects(&self, pod_labels: &Map) -> bool {
        let selector = &self.spec.selector;
        !selector.is_empty()
            && selector
                .iter()
                .all(|(key, value)| pod_labels.get(key) == Some(value))
    }

    pub fn tcp_ports(&self) -> impl Iterator<Item = &ServicePort> {
        self.spec.ports.iter().filter(|port| port.is_tcp())
    }
}

impl ServicePort {
    pub fn is_tcp(&self) -> bool {
        self.protocol == IpProtocol::Tcp
    }

    /// The `targetPort`, if it is the name of a container port rather than a number.
    pub fn target_name(&self) -> Option<&str> {
        match &self.target_port {
            Some(Scalar::Text(name)) if !name.is_empty() => Some(name),
            _ => None,
        }
    }

    /// The Pod port that this Service port targets. `named` looks up a container port by name.
    pub fn target(&self, named: impl FnOnce(&str) -> Option<u16>) -> Option<u16> {
        if let Some(name) = self.target_name() {
            return named(name);
        }
        match &self.target_port {
            // Go writes an unset target as 0.
            Some(Scalar::Number(number)) if number.as_u64() != Some(0) => {
                number.as_u64()?.try_into().ok()
            }
            _ => Some(self.port),
        }
    }
}
