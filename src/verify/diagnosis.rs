//! Finds the cause of each failure from the sidecars' configuration. It does no I/O.

use std::collections::BTreeMap;

use super::evidence::{Connection, Plaintext, PlaintextCall, PortKind};
use super::sidecar::{PeerChain, Sidecar};
use crate::api::{Condition, Status};
use crate::mesh::snapshot::mesh_service_name;

pub struct Diagnosis<'a> {
    pub namespace: &'a str,
    pub cluster: &'a str,
    /// The sidecars, by Pod name. A Pod without a sidecar is left out.
    pub sidecars: &'a BTreeMap<String, Sidecar>,
    /// `None` if the cluster has no `RayMesh`, or the caller may not read it.
    pub status: Option<&'a Status>,
}

impl Diagnosis<'_> {
    /// The causes of the failures, without duplicates, in the order of their first occurrence.
    pub fn faults(&self, connections: &[Connection], plaintext: &[PlaintextCall]) -> Vec<String> {
        let of_connections = connections
            .iter()
            .filter_map(|call| Some(self.cause(call, call.error.as_ref()?)));
        let mut faults = Vec::new();
        for fault in of_connections
            .chain(self.accepted(plaintext))
            .chain(self.missing_policy())
        {
            if !faults.contains(&fault) {
                faults.push(fault);
            }
        }
        if let Some(ready) = self
            .condition(Condition::READY)
            .filter(|ready| !ready.is_true() && !faults.is_empty())
        {
            faults.push(format!("The cluster's status says: {}", ready.message));
        }
        faults
    }

    fn condition(&self, type_: &str) -> Option<&Condition> {
        self.status?.condition(type_)
    }

    fn cause(&self, call: &Connection, error: &str) -> String {
        let (client, server) = match (self.sidecars.get(&call.from), self.sidecars.get(&call.to)) {
            (Some(client), Some(server)) => (client, server),
            (None, Some(_)) => return lacks_sidecar(&call.from),
            (Some(_), None) => return lacks_sidecar(&call.to),
            (None, None) => return unexplained(call, error),
        };
        // Istio builds the Envoy clusters for all ports of the mesh Service alike, so a fault in the peers'
        // cluster applies to the other ports too.
        let of_upstream = client.peer_chain.as_ref().and_then(upstream_fault);
        if let Some(fault) = of_upstream {
            fault
        } else if server.denials > 0 {
            let policies = Vec::from_iter(server.policies()).join(", ");
            format!(
                "An AuthorizationPolicy refuses calls between the nodes. Those in force are: {policies}."
            )
        } else if client.peer_chain.is_none() && call.kind != PortKind::Gcs {
            self.no_peer_chain()
        } else {
            unexplained(call, error)
        }
    }

    fn no_peer_chain(&self) -> String {
        let effect = "The sidecars have no peer chain, so a call to a port that no Service lists leaves in plaintext.";
        match self.condition(Condition::UNPINNED_PORTS_COVERED) {
            Some(covered) if covered.is_true() => format!(
                "{effect} raymesh has written EnvoyFilter {}, so istiod ignores it or Envoy rejects it. If this mesh does not support EnvoyFilters, run raymesh with --envoy-filters=false.",
                mesh_service_name(self.cluster)
            ),
            Some(covered) => format!("{effect} {}", covered.message),
            None => {
                format!("{effect} See that raymesh runs, and that istiod applies its EnvoyFilter.")
            }
        }
    }

    fn accepted(&self, plaintext: &[PlaintextCall]) -> Option<String> {
        let call = plaintext
            .iter()
            .find(|call| call.outcome == Plaintext::Accepted)?;
        let cause = if self.sidecars.contains_key(&call.to) {
            "No STRICT PeerAuthentication covers that port, or the Pod excludes it from its sidecar."
        } else {
            "It has no sidecar, and no STRICT PeerAuthentication protects it in ambient mode."
        };
        Some(format!(
            "Pod {} accepts plaintext on port {}. {cause}",
            call.to, call.port
        ))
    }

    fn missing_policy(&self) -> Option<String> {
        self.condition(Condition::ISOLATED)
            .filter(|isolated| isolated.is_true())?;
        let policy = mesh_service_name(self.cluster);
        let (pod, _) = self
            .sidecars
            .iter()
            .find(|(_, sidecar)| sidecar.exempt(self.namespace, &policy, 0).is_none())?;
        Some(format!(
            "The status says Isolated, but the sidecar of Pod {pod} does not enforce AuthorizationPolicy {policy}."
        ))
    }
}

fn upstream_fault(
    PeerChain {
        cluster,
        discovery,
        has_tls,
    }: &PeerChain,
) -> Option<String> {
    let fault = match discovery.as_deref() {
        None => {
            "which they lack. A Sidecar resource hides the mesh Service, or raymesh's --cluster-domain is not istiod's."
        }
        Some("EDS") => {
            "which balances calls over all nodes. Turn off istiod's PILOT_ENABLE_EDS_FOR_HEADLESS_SERVICES."
        }
        Some(_) if !has_tls => {
            "which has no TLS. A DestinationRule or a PeerAuthentication turns mTLS off."
        }
        Some(_) => return None,
    };
    Some(format!(
        "The sidecars call their peers through Envoy cluster {cluster}, {fault}"
    ))
}

fn lacks_sidecar(pod: &str) -> String {
    format!("Pod {pod} has no sidecar, and other nodes have one.")
}

fn unexplained(
    Connection {
        from, host, port, ..
    }: &Connection,
    error: &str,
) -> String {
    format!(
        "Pod {from} cannot reach {host} on port {port}: {error}. Look at DNS and at NetworkPolicies."
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{Scenario, yaml};
    use crate::verify::evidence::Outcome;

    const CHAIN: &str = "peerChain: {cluster: peers, discovery: ORIGINAL_DST, hasTls: true}";

    fn sidecar(fields: &str) -> Sidecar {
        let mut sidecar = yaml(&format!("{{rules: {{}}, denials: 0, {CHAIN}}}"));
        json_patch::merge(&mut sidecar, &yaml(fields));
        serde_json::from_value(sidecar).unwrap()
    }

    /// The faults for one call from a head with a sidecar to a worker. The call fails if `error` is given.
    fn faults(cluster: &str, worker: Option<&str>, error: Option<&str>) -> String {
        let mut sidecars = BTreeMap::from([("head".to_owned(), sidecar(worker.unwrap_or("{}")))]);
        sidecars.extend(worker.map(|fields| ("worker".to_owned(), sidecar(fields))));
        let status = Scenario::new(cluster).start().status();
        let call = Connection {
            from: "head".to_owned(),
            to: "worker".to_owned(),
            host: "10.0.0.2".to_owned(),
            port: 40000,
            kind: PortKind::Random,
            outcome: Outcome::Failed,
            error: error.map(str::to_owned),
        };
        let diagnosis = Diagnosis {
            namespace: "ml",
            cluster: "ray",
            sidecars: &sidecars,
            status: Some(&status),
        };
        diagnosis.faults(&[call], &[]).join(" ")
    }

    #[test]
    fn a_failure_is_traced_to_what_the_sidecars_hold() {
        for (worker, cause) in [
            (None, "Pod worker has no sidecar"),
            (Some("peerChain: null"), "istiod ignores it"),
            (Some("peerChain: {discovery: null}"), "which they lack"),
            (
                Some("peerChain: {discovery: EDS}"),
                "PILOT_ENABLE_EDS_FOR_HEADLESS_SERVICES",
            ),
            (Some("peerChain: {hasTls: false}"), "has no TLS"),
            (
                Some(
                    "{denials: 1, rules: {'ns[ml]-policy[jobs]-rule[0]': {action: DENY, patterns: []}}}",
                ),
                "DENY ml/jobs",
            ),
            (Some("{}"), "cannot reach 10.0.0.2 on port 40000: timed out"),
        ] {
            let faults = faults("", worker, Some("timed out"));
            assert!(faults.contains(cause), "{worker:?}: {faults}");
        }
        assert_eq!(faults("", Some("{}"), None), "");
    }

    #[test]
    fn a_sidecar_without_the_policy_that_the_status_promises_is_a_fault() {
        let closed = "metadata: {annotations: {raymesh.dev/access: namespace}}";
        assert!(
            faults(closed, Some("{}"), None)
                .contains("does not enforce AuthorizationPolicy ray-mesh")
        );
        let enforcing = "rules: {'ns[ml]-policy[ray-mesh]-rule[0]': {action: DENY, patterns: []}}";
        assert_eq!(faults(closed, Some(enforcing), None), "");
        assert_ne!(
            faults(closed, Some(&enforcing.replace("DENY", "LOG")), None),
            ""
        );
    }
}
