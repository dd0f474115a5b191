//! The `RayMesh` resource. The doc comments on its fields become the CRD's descriptions.

use get_size2::GetSize;
use kube::core::schema::{OptionalEnum, StructuralSchemaRewriter};
use schemars::generate::SchemaSettings;
use schemars::transform::{AddNullable, RecursiveTransform};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::choices::Level;
use super::finding::Finding;

/// How the RayCluster of the same name fares in the mesh. raymesh writes it; it has no spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RayMesh {
    pub status: Option<Status>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, GetSize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// How much raymesh does for this cluster.
    #[get_size(ignore)]
    pub level: Level,
    /// Why it has that level.
    #[serde(default)]
    pub level_reason: String,
    #[serde(default)]
    pub head: Head,
    #[serde(default)]
    #[get_size(ignore)]
    pub nodes: NodeCounts,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

/// Where the head is. An address that it does not have is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, GetSize)]
pub struct Head {
    #[serde(rename = "podIP", default, skip_serializing_if = "Option::is_none")]
    pub pod_ip: Option<String>,
    /// What the head Service's name resolves to: its cluster IP, or the Pod's if it is headless.
    #[serde(rename = "serviceIP", default, skip_serializing_if = "Option::is_none")]
    pub service_ip: Option<String>,
    /// The head's name under the mesh Service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fqdn: Option<String>,
}

/// Counts of the cluster's Pods, head included, that are neither finished nor terminating.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodeCounts {
    pub total: u32,
    /// Those that raymesh admitted.
    pub admitted: u32,
    /// Those whose Pod is ready.
    pub ready: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, GetSize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    /// True or False.
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: String,
    /// The generation of the RayCluster that was judged, set only in that RayCluster's own condition. In a
    /// RayMesh, `kubectl wait` would compare it with the RayMesh's generation, which grows with each write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub observed_generation: Option<i64>,
}

impl Condition {
    pub const READY: &str = "Ready";
    /// Whether calls between nodes are mTLS on ports that no flag or Service names.
    pub const UNPINNED_PORTS_COVERED: &str = "UnpinnedPortsCovered";
    /// Whether only those whom the cluster's access names can reach Ray's own ports.
    pub const ISOLATED: &str = "Isolated";
    /// Whether raymesh carries Pods that started without it. It is present only while one lives.
    pub const ADOPTED: &str = "Adopted";
    /// The type of the one condition that raymesh adds to a RayCluster.
    pub const READY_ON_RAYCLUSTER: &str = "raymesh.dev/Ready";

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

/// An object that a quota or a policy keeps the controller from creating. It is stored as the reason
/// of `Ready`, from which admission learns of it on every replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    Service,
    EnvoyFilter,
}

impl Refused {
    pub fn read(ready: &Condition) -> Option<Self> {
        [Self::Service, Self::EnvoyFilter]
            .into_iter()
            .find(|refused| refused.reason() == ready.reason)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Service => "ServiceRefused",
            Self::EnvoyFilter => "EnvoyFilterRefused",
        }
    }
}

impl Status {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.type_ == type_)
    }
}

impl RayMesh {
    pub const GROUP: &str = "raymesh.dev";
    pub const VERSION: &str = "v1alpha1";
    pub const KIND: &str = "RayMesh";
    pub const PLURAL: &str = "raymeshes";

    /// The CustomResourceDefinition. It has no status subresource: there is no spec to protect,
    /// and so one write makes the whole object.
    pub fn definition() -> Value {
        let ready = |field| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{}", Self::PLURAL, Self::GROUP)},
            "spec": {
                "group": Self::GROUP,
                "names": {"kind": Self::KIND, "plural": Self::PLURAL, "singular": "raymesh"},
                "scope": "Namespaced",
                "versions": [{
                    "name": Self::VERSION,
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": Self::schema()},
                    "additionalPrinterColumns": [
                        {"name": "Level", "type": "string", "jsonPath": ".status.level"},
                        {"name": "Head Pod IP", "type": "string", "jsonPath": ".status.head.podIP"},
                        {"name": "Head Service IP", "type": "string", "jsonPath": ".status.head.serviceIP"},
                        {"name": "Nodes", "type": "integer", "jsonPath": ".status.nodes.total"},
                        {"name": "Ready", "type": "string", "jsonPath": ready("status")},
                        {"name": "Reason", "type": "string", "jsonPath": ready("reason")},
                        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                        {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
                    ],
                }],
            },
        })
    }

    fn schema() -> Value {
        SchemaSettings::openapi3()
            .with(|settings| {
                settings.inline_subschemas = true;
                settings.meta_schema = None;
            })
            .with_transform(AddNullable::default())
            .with_transform(StructuralSchemaRewriter)
            .with_transform(OptionalEnum)
            // Nothing needs them, and Kubernetes 1.20 refuses a default that is an empty string.
            .with_transform(RecursiveTransform(|schema: &mut Schema| {
                schema.remove("default");
            }))
            .into_generator()
            .into_root_schema_for::<Self>()
            .to_value()
    }
}
