//! The results of `verify`. These types are its JSON output, so fields may be added but never removed.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::sidecar::Certificate;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    pub namespace: String,
    pub cluster: String,
    /// When the run took place, in RFC 3339.
    pub time: String,
    pub raymesh_version: &'static str,
    pub verdict: Verdict,
    /// The cluster's living Pods, of which `nodes` is a sample.
    pub total_nodes: usize,
    pub nodes: Vec<Node>,
    pub connections: Vec<Connection>,
    /// How each node's servers are treated, if another node can reach it. It does not affect the verdict.
    pub servers: Vec<ServerTrial>,
    pub plaintext: Vec<PlaintextCall>,
    /// The plaintext between the nodes themselves. `None` if a sampled Pod has no sidecar to ask.
    pub plaintext_between_nodes: Option<Vec<NodePlaintext>>,
    /// `None` if the head has no sidecar from which to read the policies.
    pub access: Option<Access>,
    /// Why the verdict is `failed`.
    pub faults: Vec<String>,
    /// What could not be tried.
    pub unknowns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Verified,
    Failed,
    Inconclusive,
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub pod: String,
    pub group: String,
    pub ip: IpAddr,
    /// The certificate that the Pod's sidecar presents.
    pub certificate: Option<Certificate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PortKind {
    Gcs,
    NodeManager,
    Dashboard,
    Random,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    pub from: String,
    pub to: String,
    /// The host that was connected to, which is the name or the address that Ray itself uses.
    pub host: String,
    pub port: u16,
    pub kind: PortKind,
    pub outcome: Outcome,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The connection succeeded, to a port that refuses plaintext.
    Mtls,
    /// The connection succeeded, but nothing shows that it was encrypted.
    Connected,
    Failed,
}

/// What a job's server on a random port of one Pod can expect of a call from another.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerTrial {
    pub pod: String,
    pub from: String,
    /// The caller's address as `accept()` returns it. `None` if the server was not heard.
    pub source_address: Option<IpAddr>,
    /// Whether that is one of the caller's own addresses.
    pub keeps_source_address: bool,
    pub is_heard_first: bool,
    pub late_server: LateServer,
}

/// What becomes of a connection that is opened before its server listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LateServer {
    /// `connect()` fails, as it does without a mesh, so the client knows to try again.
    Refused,
    /// The connection waits, and reaches the server.
    Held,
    /// `connect()` succeeds, and the server never gets the connection.
    Lost,
}

#[derive(Debug, Serialize)]
pub struct PlaintextCall {
    pub to: String,
    pub port: u16,
    pub kind: PortKind,
    pub outcome: Plaintext,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Plaintext {
    Refused,
    Accepted,
    Unknown,
}

/// One node's plaintext connections to a port of another, which STRICT would refuse.
#[derive(Debug, Serialize)]
pub struct NodePlaintext {
    pub from: String,
    pub to: String,
    pub port: u16,
    /// How many are open. It is 0 for the probe's own call, which shows that new connections are plaintext.
    pub open: u32,
}

/// The callers that are allowed, as the head's sidecar enforces it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// The callers that raymesh's policy allows on Ray's own ports. `None` if the sidecar has no such policy.
    pub ray_ports: Option<BTreeSet<String>>,
    /// The same for the dashboard and Ray Client.
    pub dashboard: Option<BTreeSet<String>>,
    /// Every AuthorizationPolicy in force. Any of the user's may refuse more.
    pub policies: BTreeSet<String>,
}

impl std::fmt::Display for PortKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Gcs => "GCS",
            Self::NodeManager => "node manager",
            Self::Dashboard => "dashboard",
            Self::Random => "random",
        })
    }
}
