//! What `raymesh uninstall` removes: everything that would become stale without a controller to update it.

use std::net::IpAddr;

use kube::Client;

use super::pass::diff;
use super::writes::{Failure, Write};
use crate::api::Condition;
use crate::cache::{Index, Kind, StoredCluster};
use crate::mesh::objects::{OwnedRef, StoredObject};
use crate::model::istio::{HostRule, IstioKind};
use crate::model::k8s::JsonPatch;

/// Removes a cluster's status and the head's IP in its VirtualServices, and records `warning` as an Event.
pub async fn clean_up(
    client: &Client,
    index: &Index,
    stored: &StoredCluster,
    warning: Option<String>,
) -> Vec<Failure> {
    let meta = &stored.cluster.meta;
    let owned_ref = OwnedRef::of_status(&meta.name);
    let mut writes = Vec::new();
    if stored.condition.is_some() {
        writes.push(Write::Condition(None));
    }
    writes.extend(diff(
        meta,
        &owned_ref,
        None,
        index.stored(&meta.namespace, &owned_ref).as_ref(),
    ));
    // A second run finds no status, and so does not repeat the Event.
    if !writes.is_empty() {
        writes.extend(warning.map(farewell));
    }
    let routes = index.virtual_services_of(&stored.cluster);
    writes.extend(
        routes
            .into_iter()
            .filter_map(|(object, rule)| remove_address(object, rule)),
    );

    let mut failures = Vec::new();
    for write in writes {
        failures.extend(write.send(client, meta).await.err());
    }
    failures
}

fn farewell(message: String) -> Write {
    Write::Event(Condition {
        type_: Condition::READY.to_owned(),
        status: "False".to_owned(),
        reason: "Uninstalled".to_owned(),
        message,
        last_transition_time: String::new(),
        observed_generation: None,
    })
}

/// Removes a Pod's IP from a VirtualService's hosts, since the IP will be reassigned to an unrelated Pod.
fn remove_address(object: &StoredObject, rule: &HostRule) -> Option<Write> {
    let (position, address) = rule
        .hosts()
        .iter()
        .enumerate()
        .find(|(_, host)| host.parse::<IpAddr>().is_ok())?;
    let path = ["spec", "hosts", &position.to_string()];
    let mut ops = JsonPatch::default();
    ops.remove(&path);
    ops.require(&path, address.as_str());
    ops.require(&["metadata", "uid"], object.meta.uid.as_str());
    Some(Write::Patch {
        kind: Kind::Istio(IstioKind::VirtualService),
        name: object.meta.name.clone(),
        ops,
    })
}
