//! An istiod's own settings. Reading them needs permissions in istiod's namespace.

use serde::Deserialize;

use super::control_plane::{DEFAULT_REVISION, DEFAULT_ROOT_NAMESPACE};
use super::data_plane::REVISION;
use crate::model::k8s::{Container, Pod};

pub struct Istiod {
    pub pod: Pod,
    /// The text of its mesh config. `None` if that could not be read.
    pub mesh_config: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MeshConfig {
    root_namespace: Option<String>,
    pub trust_domain_aliases: Vec<String>,
    pub default_service_export_to: Vec<String>,
}

impl Istiod {
    pub const SELECTOR: &str = "app=istiod";

    /// The name of the ConfigMap, in istiod's namespace, whose key `mesh` holds the mesh config.
    pub fn config_map_of(pod: &Pod) -> String {
        match pod.metadata.label(REVISION) {
            None | Some(DEFAULT_REVISION) => "istio".to_owned(),
            Some(revision) => format!("istio-{revision}"),
        }
    }

    pub fn container(&self) -> Option<&Container> {
        self.pod.spec.containers.first()
    }

    pub fn mesh(&self) -> Option<MeshConfig> {
        serde_saphyr::from_str(self.mesh_config.as_ref()?).ok()
    }

    pub fn cluster_domain(&self) -> Option<&str> {
        self.container()?.word_after("--domain")
    }
}

impl MeshConfig {
    pub fn root_namespace(&self) -> &str {
        self.root_namespace
            .as_deref()
            .unwrap_or(DEFAULT_ROOT_NAMESPACE)
    }
}
