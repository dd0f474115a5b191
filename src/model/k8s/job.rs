//! Kubernetes Jobs.

use serde::Deserialize;

use super::meta::Meta;
use super::pod::{Container, Pod, PodSpec};
use super::values::decode::nullable;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Job {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: JobSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobSpec {
    #[serde(deserialize_with = "nullable")]
    template: Template,
}

/// Unlike a Pod, a template may have no metadata at all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Option<Meta>,
    #[serde(deserialize_with = "nullable")]
    spec: PodSpec,
}

impl Job {
    pub fn has_template_metadata(&self) -> bool {
        self.spec.template.metadata.is_some()
    }

    pub fn first_container(&self) -> Option<&Container> {
        self.spec.template.spec.containers.first()
    }

    pub fn template(&self) -> Pod {
        let Template { metadata, spec } = self.spec.template.clone();
        Pod {
            metadata: metadata.unwrap_or_default(),
            spec,
            ..Pod::default()
        }
    }
}
