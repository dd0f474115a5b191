//! The AuthorizationPolicy that restricts who may call a cluster.
//!
//! It is a DENY, so it only narrows what the user's policies allow. It has no HTTP field, since on
//! a TCP port Istio would drop that field and deny more than intended.

use serde_json::{Map, Value, json};

use super::isolation::Isolation;
use crate::api::Principal;
use crate::mesh::mode::Plan;
use crate::mesh::objects::{OwnedKind, OwnedObject};
use crate::model::istio::principal_pattern;
use crate::model::k8s::PortSet;
use crate::model::kuberay::labels;

pub fn policy(plan: &Plan, isolation: &Isolation) -> OwnedObject {
    let Isolation {
        members,
        clients,
        client_ports,
        open_ports,
        ..
    } = isolation;
    // Keep this order: `raymesh verify` reads the rules back from a sidecar, and identifies them by
    // index.
    let mut rules = vec![rule(
        members.iter(),
        "notPorts",
        &open_ports.union(client_ports),
    )];
    if !client_ports.is_empty() {
        rules.push(rule(members.union(clients), "ports", client_ports));
    }
    let spec = json!({
        // Select by KubeRay's label, so that the policy also covers a node that missed the webhook.
        "selector": {"matchLabels": {labels::CLUSTER: plan.cluster.meta.name}},
        "action": "DENY",
        "rules": rules,
    });
    OwnedObject::with_spec(
        &plan.cluster,
        OwnedKind::AuthorizationPolicy,
        &plan.names.service,
        spec,
    )
}

/// A rule that matches every caller except the `exempt` ones, and therefore any plaintext call.
fn rule<'a>(
    exempt: impl Iterator<Item = &'a Principal>,
    port_field: &str,
    ports: &PortSet,
) -> Value {
    let (mut namespaces, mut principals) = (Vec::new(), Vec::new());
    for principal in exempt {
        match principal {
            Principal::Namespace(namespace) => namespaces.push(namespace.to_string()),
            Principal::ServiceAccount(account) => principals.push(principal_pattern(account)),
        }
    }
    let lists = [("notNamespaces", namespaces), ("notPrincipals", principals)];
    let source: Map<String, Value> = lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(field, list)| (field.to_owned(), list.into()))
        .collect();
    let numbers = Vec::from_iter(ports.iter().map(|port| port.to_string()));
    if numbers.is_empty() {
        json!({"from": [{"source": source}]})
    } else {
        json!({"from": [{"source": source}], "to": [{"operation": {port_field: numbers}}]})
    }
}
