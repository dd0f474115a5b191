//! Finds the plaintext between a cluster's own nodes, from what their sidecars pass through.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::evidence::{Connection, NodePlaintext, PortKind};
use super::sidecar::Sidecar;

/// `names` has every node, and `sidecars` the sampled ones. `tried` holds the probes' own connections.
pub fn plaintext(
    names: &BTreeMap<IpAddr, String>,
    sidecars: &BTreeMap<String, Sidecar>,
    tried: &[Connection],
) -> Vec<NodePlaintext> {
    let mut found = Vec::new();
    for (from, sidecar) in sidecars {
        for (address, open) in sidecar.plaintext_calls() {
            let Some(to) = names.get(&address.ip()).filter(|&to| to != from) else {
                continue;
            };
            let port = address.port();
            let is_probes = |call: &Connection| {
                call.kind == PortKind::Random && call.to == *to && call.port == port
            };
            let is_new = tried.iter().any(is_probes);
            if is_new || open > 0 {
                found.push(NodePlaintext {
                    from: from.clone(),
                    to: to.clone(),
                    port,
                    open: if is_new { 0 } else { open },
                });
            }
        }
    }
    found
}

/// Why the cluster is not ready for STRICT, if it is not.
pub fn fault(found: &[NodePlaintext]) -> Option<String> {
    if let Some(NodePlaintext { from, to, .. }) = found.iter().find(|call| call.open == 0) {
        return Some(format!(
            "Pod {from} opens new connections to Pod {to} in plaintext, which STRICT refuses."
        ));
    }
    let open: u64 = found.iter().map(|call| u64::from(call.open)).sum();
    if open == 0 {
        return None;
    }
    Some(format!(
        "Connections between the nodes that are still open in plaintext: {open}. New ones are mTLS. STRICT closes the open ones, which Ray's short calls survive, and long calls and training runs do not."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::yaml;
    use crate::verify::evidence::Outcome;

    #[test]
    fn only_an_open_connection_to_a_node_or_the_probes_own_counts() {
        let names = [
            ("10.0.0.1", "head"),
            ("10.0.0.2", "worker"),
            ("fd00::2", "worker"),
        ];
        let names = BTreeMap::from(names.map(|(ip, pod)| (ip.parse().unwrap(), pod.to_owned())));
        let tried = [Connection {
            from: "head".to_owned(),
            to: "worker".to_owned(),
            host: "10.0.0.2".to_owned(),
            port: 40000,
            kind: PortKind::Random,
            outcome: Outcome::Connected,
            error: None,
        }];
        for (passthrough, expected) in [
            (
                "'10.0.0.2:10002': 0, '10.9.9.9:443': 3, '10.0.0.1:80': 1",
                None,
            ),
            (
                "'10.0.0.2:10002': 2, '[fd00::2]:10003': 1",
                Some("plaintext: 3."),
            ),
            (
                "'10.0.0.2:10002': 2, '10.0.0.2:40000': 1",
                Some("opens new connections"),
            ),
        ] {
            let sidecar = format!("{{rules: {{}}, denials: 0, passthrough: {{{passthrough}}}}}");
            let sidecar = serde_json::from_value(yaml(&sidecar)).unwrap();
            let sidecars = BTreeMap::from([("head".to_owned(), sidecar)]);
            match (fault(&plaintext(&names, &sidecars, &tried)), expected) {
                (Some(fault), Some(words)) => assert!(fault.contains(words), "{fault}"),
                (fault, expected) => assert_eq!(fault.as_deref(), expected),
            }
        }
    }
}
