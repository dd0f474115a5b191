//! The mesh Service: it gives nodes their DNS names, and tells sidecars of their ports.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::ports::Listing;
use crate::api::{self, Choice, Level, Protocol};
use crate::istio::{EXPORT_TO, OWN_NAMESPACE};
use crate::k8s::{JsonPatch, Map, PortSet, Service, ServicePort};
use crate::plan::{MeshContext, Plan, RayPod};
use crate::ray::{self, labels};

#[derive(Debug)]
pub struct MeshService<'a> {
    plan: &'a Plan,
    pub ports: BTreeMap<u16, Protocol>,
    /// See [`Listing::shadowed`].
    pub shadowed: PortSet,
}

impl<'a> MeshService<'a> {
    /// `None` at `off`.
    pub fn of(plan: &'a Plan, mesh: &MeshContext, pods: &[Arc<RayPod>]) -> Option<Self> {
        let Listing { ports, shadowed } =
            if plan.level().pins_ports() { Listing::of(plan, mesh, pods) } else { Listing::default() };
        (plan.level() != Level::Off).then_some(Self { plan, ports, shadowed })
    }

    pub fn manifest(&self) -> Value {
        let mut metadata = super::metadata(&self.plan.cluster, &self.plan.names.service);
        metadata["annotations"] = json!({EXPORT_TO: OWN_NAMESPACE});
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {
                "clusterIP": "None",
                // Ray must resolve its own name, and be reached, before its Pod can be ready.
                "publishNotReadyAddresses": true,
                "selector": self.selector(),
                "ports": self.port_manifests(),
            },
        })
    }

    /// What turns `current` into this. It leaves others' labels and annotations, and `clusterIP`.
    pub fn repairs(&self, current: &Service) -> JsonPatch {
        let (cluster, meta) = (&self.plan.cluster, &current.metadata);
        let mut ops = JsonPatch::default();
        let ours = super::labels(cluster).map(|(key, value)| (key, Some(value)));
        let kuberays = labels::SERVICES_ARE_LISTED_BY.map(|key| (key, None));
        ops.update_map(&["metadata", "labels"], &meta.labels, &[&ours[..], &kuberays].concat());
        ops.update_map(&["metadata", "annotations"], &meta.annotations, &[(EXPORT_TO, Some(OWN_NAMESPACE))]);
        if ray::controller_of(meta).is_none_or(|owner| owner.uid != cluster.meta.uid) {
            ops.add(&["metadata", "ownerReferences"], super::owner_references(cluster));
        }
        if !current.spec.publish_not_ready_addresses {
            ops.add(&["spec", "publishNotReadyAddresses"], true);
        }
        if current.spec.selector != self.selector() {
            ops.add(&["spec", "selector"], json!(self.selector()));
        }
        let is_same = |(now, (&number, &protocol)): (&ServicePort, (&u16, &Protocol))| {
            now.is_tcp()
                && (now.port, now.target(|_| None)) == (number, Some(number))
                && (now.name == port_name(number, protocol)
                    && now.app_protocol.as_deref() == app_protocol(protocol))
        };
        if current.spec.ports.len() != self.ports.len()
            || !current.spec.ports.iter().zip(&self.ports).all(is_same)
        {
            ops.add(&["spec", "ports"], self.port_manifests());
        }
        ops
    }

    fn selector(&self) -> Map {
        [(labels::CLUSTER, self.plan.cluster.meta.name.as_str()), (api::labels::NODE, "true")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into()
    }

    fn port_manifests(&self) -> Vec<Value> {
        let manifest = |(&number, &protocol)| {
            let mut port = json!({"name": port_name(number, protocol), "port": number, "targetPort": number, "protocol": "TCP"});
            if let Some(word) = app_protocol(protocol) {
                port["appProtocol"] = word.into();
            }
            port
        };
        self.ports.iter().map(manifest).collect()
    }
}

/// The name says the same to Istio as the `appProtocol`, for tools that read only names.
fn port_name(number: u16, protocol: Protocol) -> String {
    format!("{}-{number}", protocol.word())
}

fn app_protocol(protocol: Protocol) -> Option<&'static str> {
    (protocol != Protocol::Auto).then(|| protocol.word())
}
