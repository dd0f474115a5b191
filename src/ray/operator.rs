//! KubeRay's operator, which is itself a client of every RayJob's and RayService's head.

use crate::k8s::{Map, Pod};

#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    pub namespace: String,
    pub name: String,
    pub containers: Vec<String>,
    pub labels: Map,
    pub annotations: Map,
    /// Whether it calls heads through the API server, which has no identity in the mesh.
    pub uses_api_server_proxy: bool,
}

impl Operator {
    /// Both the Helm chart and the kustomize base give the operator's Pods this label.
    pub const LABEL: (&str, &str) = ("app.kubernetes.io/component", "kuberay-operator");

    /// `None` for any other Pod, and for one that is gone or going.
    pub fn read(pod: &Pod) -> Option<Self> {
        let (key, value) = Self::LABEL;
        let mut words =
            pod.spec.containers.iter().flat_map(|container| container.command.iter().chain(&container.args));
        (pod.metadata.label(key) == Some(value) && !pod.metadata.is_terminating() && !pod.is_finished()).then(
            || Self {
                namespace: pod.metadata.namespace.clone(),
                name: pod.metadata.name.clone(),
                containers: pod.all_containers().map(|container| container.name.clone()).collect(),
                labels: pod.metadata.labels.clone(),
                annotations: pod.metadata.clone().trimmed().annotations,
                uses_api_server_proxy: words.any(|word| {
                    matches!(
                        word.trim_start_matches('-'),
                        "use-kubernetes-proxy" | "use-kubernetes-proxy=true"
                    )
                }),
            },
        )
    }
}
