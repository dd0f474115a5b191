//! Sidecar resources, which limit the Services that a proxy knows of.

use std::sync::Arc;

use get_size2::GetSize;
use serde::{Deserialize, Deserializer};

use super::call::Peer;
use super::pattern::matches;
use super::resource::{ResourceMeta, Selector};
use crate::model::k8s::decode::nullable;
use crate::model::k8s::{Map, PortSet, Unread};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
pub struct SidecarResource {
    pub metadata: ResourceMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    workload_selector: Selector,
    egress: Vec<Egress>,
    /// The ports of `egress`, once that is cut.
    #[serde(skip)]
    cut_ports: PortSet,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
struct Egress {
    #[serde(deserialize_with = "nullable")]
    port: EgressPort,
    #[serde(deserialize_with = "service_hosts")]
    hosts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
struct EgressPort {
    number: u16,
    protocol: String,
}

/// Drops the hosts that cannot be a Kubernetes Service.
fn service_hosts<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    let mut hosts: Vec<String> = nullable(list)?;
    hosts.retain(|host| host.contains(".svc.") || host.contains("/*") || host.ends_with('*'));
    hosts.shrink_to_fit();
    Ok(hosts)
}

/// A Service that a proxy is to call.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub namespace: &'a str,
    pub fqdn: &'a str,
    pub ports: &'a PortSet,
}

/// A Sidecar resource that keeps a proxy from knowing some ports of a Service.
#[derive(Clone, Debug)]
pub struct Hiding {
    pub sidecar: ResourceMeta,
    pub cause: HidingCause,
    pub ports: PortSet,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HidingCause {
    NotImported,
    /// This entry of `hosts`, which starts with `~`, excludes the Service.
    Excluded(String),
    ImportedOnOtherPorts,
}

impl SidecarResource {
    /// Keeps which Pods it applies to and the ports of its listeners, and drops its hosts.
    pub fn cut(&mut self, why: Unread) {
        self.metadata.cut(why);
        self.spec.workload_selector.cut();
        self.spec.cut_ports = self.egress_ports().collect();
        self.spec.egress = Vec::new();
    }

    pub fn selects(&self, labels: &Map) -> bool {
        self.spec.workload_selector.selects(labels)
    }

    /// The ports for which it defines a listener of its own.
    pub fn egress_ports(&self) -> impl Iterator<Item = u16> {
        self.spec
            .egress
            .iter()
            .map(|egress| egress.port.number)
            .filter(|&number| number != 0)
            .chain(self.spec.cut_ports.iter())
    }
}

impl Egress {
    /// The ports that this egress listener imports from each of its hosts.
    fn ports(&self) -> PortSet {
        let EgressPort { number, protocol } = &self.port;
        if *number == 0 || protocol.eq_ignore_ascii_case("HTTP_PROXY") {
            PortSet::all()
        } else {
            (*number..=*number).into()
        }
    }
}

/// The one Sidecar resource that a Pod's proxy follows.
pub(super) fn applied_to<'a>(
    sidecars: &'a [Arc<SidecarResource>],
    root_namespace: &str,
    client: Peer,
) -> Option<&'a SidecarResource> {
    // Of several Sidecar resources at one scope, Istio uses the oldest.
    let oldest = |namespace: &str, by_selector: bool| {
        let sidecars = sidecars.iter().filter(|sidecar| {
            sidecar.metadata.namespace == namespace
                && sidecar.spec.workload_selector.is_empty() != by_selector
                && sidecar.selects(client.labels)
        });
        sidecars.min_by_key(|sidecar| &sidecar.metadata.creation_timestamp)
    };
    oldest(client.namespace, true)
        .or_else(|| oldest(client.namespace, false))
        .or_else(|| oldest(root_namespace, false))
        .map(AsRef::as_ref)
}

pub(super) fn hiding(
    sidecars: &[Arc<SidecarResource>],
    root_namespace: &str,
    client: Peer,
    service: Destination,
) -> Option<Hiding> {
    let sidecar = applied_to(sidecars, root_namespace, client)?;
    if sidecar.spec.egress.is_empty() {
        return None;
    }

    let names_it = |host: &str| {
        host.split_once('/').is_some_and(|(namespace, name)| {
            let namespace = if namespace == "." {
                client.namespace
            } else {
                namespace
            };
            ["*", "", service.namespace].contains(&namespace) && matches(name, service.fqdn)
        })
    };
    let mut cause = HidingCause::NotImported;
    let mut hidden = service.ports.clone();
    for egress in sidecar
        .spec
        .egress
        .iter()
        .filter(|egress| egress.hosts.iter().any(|host| names_it(host)))
    {
        if let Some(exclusion) = egress
            .hosts
            .iter()
            .find(|host| host.strip_prefix('~').is_some_and(names_it))
        {
            cause = HidingCause::Excluded(exclusion.clone());
        } else {
            cause = HidingCause::ImportedOnOtherPorts;
            hidden = hidden.without(&egress.ports());
        }
    }
    if hidden.is_empty() {
        return None;
    }
    Some(Hiding {
        sidecar: sidecar.metadata.clone(),
        cause,
        ports: hidden,
    })
}
