//! A node under test, and the connections that are tried to it.

use super::evidence::{Connection, Node, Outcome, PortKind};
use super::probe::Greeting;
use super::sample::Candidate;
use super::sidecar::Sidecar;
use crate::model::ray::{NodeKind, Role};

/// A sampled Pod whose probe has started.
pub struct Probed {
    pub node: Candidate,
    pub greeting: Greeting,
}

impl Probed {
    pub fn name(&self) -> &str {
        &self.node.pod.name
    }

    pub fn is_head(&self) -> bool {
        self.node.pod.setup.kind == NodeKind::Head
    }

    /// The name or the address at which Ray calls this node.
    pub fn host(&self) -> String {
        let advertised = self.greeting.advertised.clone();
        advertised.unwrap_or_else(|| self.node.ip.to_string())
    }

    /// The ports that are tested on this Pod.
    pub fn ports(&self) -> impl Iterator<Item = (PortKind, u16)> {
        let of_role = |role| self.node.pod.setup.ray_ports.port(role);
        [
            (PortKind::Gcs, of_role(Role::Gcs)),
            (PortKind::Dashboard, of_role(Role::Dashboard)),
            (PortKind::NodeManager, self.greeting.node_manager_port),
            (PortKind::Random, Some(self.greeting.random_port)),
        ]
        .into_iter()
        .filter_map(|(kind, port)| Some((kind, port?)))
    }

    /// The connections to try from this Pod to `server`. Each is marked as failed until it has succeeded.
    pub fn connections_to(&self, server: &Self) -> Vec<Connection> {
        let gcs = self
            .greeting
            .gcs
            .as_ref()
            .and_then(|address| address.rsplit_once(':'));
        let called = server
            .ports()
            .filter(|&(kind, _)| kind != PortKind::Dashboard);
        let connections = called.map(|(kind, port)| Connection {
            from: self.name().to_owned(),
            to: server.name().to_owned(),
            host: match gcs {
                Some((host, _)) if kind == PortKind::Gcs => {
                    host.trim_matches(['[', ']']).to_owned()
                }
                _ => server.host(),
            },
            port,
            kind,
            outcome: Outcome::Failed,
            error: None,
        });
        connections.collect()
    }

    pub fn describe(&self, sidecar: Option<&Sidecar>) -> Node {
        Node {
            pod: self.name().to_owned(),
            group: self.node.pod.setup.group.clone(),
            ip: self.node.ip,
            certificate: sidecar.and_then(|sidecar| sidecar.certificate.clone()),
        }
    }
}
