//! The record that raymesh leaves on a Pod.

use serde::{Deserialize, Serialize};

use crate::model::k8s::Map;

/// What raymesh put into a Pod, so that a later pass can tell its own values from the user's.
///
/// Stored as JSON in one annotation. Fields may be added, and readers ignore unknown fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stamp {
    /// The arguments inserted after `ray start`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
    /// The host name, if raymesh chose it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// Whether the Pod is at `l7` and its worker ports are left to the peer chain.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tcp_worker_ports: bool,
    /// The name of the transport at admission. It is a string, so that an unknown name from a later
    /// release does not make the whole stamp unreadable. The first release did not write it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport: Option<String>,
    /// The name of what put the Pod in the mesh, if its template and its Namespace did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub membership: Option<String>,
    /// Whether the Pod joined a cluster that has run since before raymesh.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

impl Stamp {
    pub const ANNOTATION: &str = "raymesh.dev/stamp";

    pub fn read(annotations: &Map) -> Option<Self> {
        serde_json::from_str(annotations.get(Self::ANNOTATION)?).ok()
    }

    pub fn to_json(&self) -> String {
        // Strings and lists of them always serialise.
        serde_json::to_string(self).unwrap_or_default()
    }
}
