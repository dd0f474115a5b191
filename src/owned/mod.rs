//! The objects that raymesh owns for a RayCluster, as they should be.

#![expect(clippy::indexing_slicing, reason = "a JSON object takes any key")]

mod coverage;
mod envoy_filter;
mod istio;
mod ports;
mod service;
mod status;

use serde_json::{Value, json};

pub use istio::IstioObject;
pub use service::MeshService;
pub use status::{Observed, is_noteworthy, status};

use crate::api::RayMesh;
use crate::api::labels::{MANAGED_BY, MANAGER};
use crate::ray::{RayCluster, labels};

pub fn raymesh(cluster: &RayCluster, status: &impl serde::Serialize) -> Value {
    json!({
        "apiVersion": format!("{}/{}", RayMesh::GROUP, RayMesh::VERSION),
        "kind": RayMesh::KIND,
        "metadata": metadata(cluster, &cluster.meta.name),
        "status": status,
    })
}

/// None of the RayCluster's own labels are copied: KubeRay lists Services by some of them.
fn labels(cluster: &RayCluster) -> [(&'static str, &str); 2] {
    [(MANAGED_BY, MANAGER), (labels::CLUSTER, &cluster.meta.name)]
}

fn metadata(cluster: &RayCluster, name: &str) -> Value {
    let labels: serde_json::Map<_, _> =
        labels(cluster).into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect();
    let mut metadata = json!({"name": name, "namespace": cluster.meta.namespace, "labels": labels});
    if !cluster.meta.uid.is_empty() {
        metadata["ownerReferences"] = owner_references(cluster);
    }
    metadata
}

/// Without `blockOwnerDeletion`, which would need the right to update the RayCluster's finalizers.
fn owner_references(cluster: &RayCluster) -> Value {
    json!([{"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": cluster.meta.name, "uid": cluster.meta.uid, "controller": true}])
}
