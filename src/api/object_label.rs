//! A label that the platform wants on every object that raymesh owns.

use std::str::FromStr;

use super::labels::MANAGED_BY;
use crate::model::k8s::{Meta, is_label};
use crate::model::kuberay::labels::DOMAIN;

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectLabel {
    key: String,
    /// `None` copies the value from the cluster, or else from its Namespace.
    value: Option<String>,
}

impl ObjectLabel {
    /// The label for one cluster's objects, or `None` if there is no value to copy.
    pub fn of(&self, cluster: &Meta, namespace: Option<&Meta>) -> Option<(String, String)> {
        let value = match &self.value {
            Some(value) => value,
            None => cluster
                .label(&self.key)
                .or_else(|| namespace?.label(&self.key))?,
        };
        Some((self.key.clone(), value.to_owned()))
    }
}

impl FromStr for ObjectLabel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = match text.split_once('=') {
            Some((key, value)) => (key.trim(), Some(value.trim())),
            None => (text.trim(), None),
        };
        if !is_label(key, value.unwrap_or_default()) {
            return Err("expected a label's key, or key=value");
        }
        if key == MANAGED_BY || key.starts_with(DOMAIN) {
            return Err("raymesh or KubeRay finds objects by that label");
        }
        Ok(Self {
            key: key.to_owned(),
            value: value.map(str::to_owned),
        })
    }
}
