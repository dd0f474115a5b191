//! The mesh Service: it gives nodes their DNS names, and tells sidecars of their ports.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{self, Choice, Level, Protocol};
use crate::istio::{EXPORT_TO, OWN_NAMESPACE};
use crate::patch::Ops;
use crate::plan::{Member, Plan, Venue};
use crate::ray::manifest::{Map, Service, ServicePort};
use crate::ray::{Listeners, PortSet, labels};

#[derive(Debug)]
pub struct MeshService<'a> {
    plan: &'a Plan,
    pub ports: BTreeMap<u16, Protocol>,
}

impl<'a> MeshService<'a> {
    /// `None` at `off`.
    pub fn of(plan: &'a Plan, members: &[Arc<Member>]) -> Option<Self> {
        let ports = if plan.level().pins_ports() { ports(plan, members) } else { BTreeMap::new() };
        (plan.level() != Level::Off).then_some(Self { plan, ports })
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
    pub fn repairs(&self, current: &Service) -> Ops {
        let (cluster, meta) = (&self.plan.cluster, &current.metadata);
        let mut ops = Ops::default();
        let ours = super::labels(cluster).map(|(key, value)| (key, Some(value)));
        let kuberays = labels::SERVICES_ARE_LISTED_BY.map(|key| (key, None));
        ops.update_map(&["metadata", "labels"], &meta.labels, &[&ours[..], &kuberays].concat());
        ops.update_map(&["metadata", "annotations"], &meta.annotations, &[(EXPORT_TO, Some(OWN_NAMESPACE))]);
        if meta.ray_controller().is_none_or(|owner| owner.uid != cluster.meta.uid) {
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

/// Every planned port, and every port of a Pod that was admitted under an earlier plan.
fn ports(plan: &Plan, members: &[Arc<Member>]) -> BTreeMap<u16, Protocol> {
    let mut live: Vec<&Listeners> = Vec::new();
    for member in members.iter().filter(|member| member.level.is_some() && !member.is_finished) {
        if !live.contains(&&member.listeners) {
            live.push(&member.listeners);
        }
    }
    let all = || plan.ports.groups.iter().map(|group| &group.listeners).chain(live.iter().copied());
    let serve = plan.ports.groups.iter().flat_map(|group| &group.serve);
    let fixed = all().flat_map(|listeners| &listeners.fixed).chain(serve).map(|&(_, port)| port);
    let fixed: PortSet = fixed.chain(plan.wishes.protocols.keys().copied()).collect();
    let workers: PortSet =
        all().filter_map(|listeners| listeners.workers.given()).flat_map(PortSet::runs).collect();

    // One TCP port would cost every sidecar a listener for every Pod, and a push whenever one comes or goes.
    let covered = plan.headless_head_ports().filter(|_| plan.level() == Level::L7).unwrap_or_default();
    let is_on_a_worker = |port| plan.ports.groups.iter().skip(1).any(|group| group.has(port));
    let is_head_only = |port| plan.roles_of(port).next().is_some() && !is_on_a_worker(port);

    // Fixed ports first, so that a range beyond the budget costs only its own tail.
    let numbers = fixed.iter().chain(workers.iter().filter(|&port| !fixed.contains(port)));
    numbers
        .filter_map(|port| {
            let live_roles = live.iter().flat_map(|listeners| listeners.roles_of(port));
            Some((port, plan.protocol(port, Venue::Mesh, live_roles)?))
        })
        .filter(|&(port, protocol)| {
            !(protocol == Protocol::Tcp && covered.contains(port) && is_head_only(port))
        })
        .take(plan.ports.budget)
        .collect()
}
