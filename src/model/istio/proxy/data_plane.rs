//! Whether a Pod is in the mesh, by the rules of Istio's injector and CNI plugin.

use std::fmt;

use compact_str::CompactString;
use get_size2::GetSize;

use crate::model::k8s::Map;

pub const PROXY_CONTAINER: &str = "istio-proxy";
pub(super) const REVISION: &str = "istio.io/rev";

const INJECT: &str = "sidecar.istio.io/inject";
const NAMESPACE_INJECTION: &str = "istio-injection";
const DATAPLANE_MODE: &str = "istio.io/dataplane-mode";

/// istiod injects nothing here, whatever the labels say.
const SYSTEM_NAMESPACES: [&str; 4] = [
    "kube-system",
    "kube-public",
    "kube-node-lease",
    "local-path-storage",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataPlane {
    Outside,
    Ambient,
    Sidecar,
}

impl DataPlane {
    /// How a running Pod is in the mesh, by what Istio has done to it.
    pub fn of_running(containers: &[String], annotations: &Map) -> Self {
        if containers.iter().any(|name| name == PROXY_CONTAINER) {
            Self::Sidecar
        } else if annotations
            .get("ambient.istio.io/redirection")
            .is_some_and(|value| value == "enabled")
        {
            Self::Ambient
        } else {
            Self::Outside
        }
    }
}

/// What puts a cluster's Pods in the mesh when neither their template nor their Namespace does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImplicitMembership {
    /// KubeRay's operator or a webhook gives them a label that asks for a sidecar.
    SidecarLabel,
    /// KubeRay's operator or a webhook gives them a label that asks for ambient mode.
    AmbientLabel,
    /// Istio injects them without any label.
    Injector,
}

/// A setting of a Pod's own that keeps it out of the mesh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum OptOut {
    InjectLabel,
    InjectAnnotation,
    DataPlaneLabel,
}

impl OptOut {
    pub fn all_of(labels: &Map, annotations: &Map) -> Vec<Self> {
        let has = |map: &Map, key: &str, value: &str| map.get(key).is_some_and(|set| set == value);
        let mut settings = Vec::new();
        if has(labels, INJECT, "false") {
            settings.push(Self::InjectLabel);
        }
        if !labels.contains_key(INJECT) && has(annotations, INJECT, "false") {
            settings.push(Self::InjectAnnotation);
        }
        if has(labels, DATAPLANE_MODE, "none") {
            settings.push(Self::DataPlaneLabel);
        }
        settings
    }

    pub fn data_plane(self) -> DataPlane {
        match self {
            Self::InjectLabel | Self::InjectAnnotation => DataPlane::Sidecar,
            Self::DataPlaneLabel => DataPlane::Ambient,
        }
    }
}

impl fmt::Display for OptOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InjectLabel => write!(f, "the label {INJECT}: false"),
            Self::InjectAnnotation => write!(f, "the annotation {INJECT}: false"),
            Self::DataPlaneLabel => write!(f, "the label {DATAPLANE_MODE}: none"),
        }
    }
}

/// A Pod or Pod template, as far as membership depends on it.
pub struct PodPlacement<'a> {
    pub namespace: &'a str,
    /// `None` where the Namespace is unknown, which is taken to have sidecars.
    pub namespace_labels: Option<&'a Map>,
    pub labels: &'a Map,
    pub annotations: &'a Map,
    pub host_network: bool,
    /// The membership that the cluster's other Pods have shown. An opt-out label still overrides
    /// it.
    pub implicit: Option<ImplicitMembership>,
}

impl<'a> PodPlacement<'a> {
    pub fn data_plane(&self) -> DataPlane {
        let was_injected_before = matches!(
            self.implicit,
            Some(ImplicitMembership::SidecarLabel | ImplicitMembership::Injector)
        );
        if !self.host_network
            && (was_injected_before || self.reaches_injector())
            && self.injector_agrees()
        {
            DataPlane::Sidecar
        } else {
            self.data_plane_without_sidecar()
        }
    }

    /// The data plane of a Pod that has no sidecar. Unlike injection, ambient mode applies a label
    /// change to running Pods at once.
    pub fn data_plane_without_sidecar(&self) -> DataPlane {
        let implicit = match self.implicit {
            Some(ImplicitMembership::AmbientLabel) => Some("ambient"),
            _ => None,
        };
        let mode = self
            .label(DATAPLANE_MODE)
            .or(implicit)
            .or(self.namespace_label(DATAPLANE_MODE));
        if mode == Some("ambient") && !self.host_network {
            DataPlane::Ambient
        } else {
            DataPlane::Outside
        }
    }

    /// The revision or tag that the labels select. The Namespace's labels override the Pod's.
    pub fn revision(&self) -> Option<&'a str> {
        if self.namespace_label(NAMESPACE_INJECTION).is_some() {
            return None;
        }
        self.namespace_label(REVISION).or(self.label(REVISION))
    }

    /// Whether the Pod matches the selectors of the injector's webhook configuration.
    fn reaches_injector(&self) -> bool {
        if self.namespace_labels.is_none() {
            return true;
        }
        match self.namespace_label(NAMESPACE_INJECTION) {
            Some(injection) => injection == "enabled",
            None => {
                self.namespace_label(REVISION).is_some()
                    || self.label(REVISION).is_some()
                    || self.label(INJECT) == Some("true")
            }
        }
    }

    /// Whether istiod injects the Pod once its webhook is called. The label overrides the
    /// annotation.
    fn injector_agrees(&self) -> bool {
        let inject = self
            .label(INJECT)
            .or(self.annotations.get(INJECT).map(CompactString::as_str));
        inject != Some("false") && !SYSTEM_NAMESPACES.contains(&self.namespace)
    }

    fn label(&self, key: &str) -> Option<&'a str> {
        self.labels.get(key).map(CompactString::as_str)
    }

    fn namespace_label(&self, key: &str) -> Option<&'a str> {
        self.namespace_labels?.get(key).map(CompactString::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::istio::proxy::data_plane::{
        DataPlane::Ambient, DataPlane::Outside, DataPlane::Sidecar,
    };

    fn map(pairs: &str) -> Map {
        let pairs = pairs
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='));
        pairs
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    #[test]
    fn labels_decide_in_istios_order() {
        let on = "sidecar.istio.io/inject=true";
        let off = "sidecar.istio.io/inject=false";
        let ambient = "istio.io/dataplane-mode=ambient";
        for (namespace, labels, annotations, expected) in [
            ("", "", "", Outside),
            ("istio-injection=enabled", "", "", Sidecar),
            ("istio-injection=enabled", off, "", Outside),
            ("istio-injection=enabled", "", off, Outside),
            ("istio-injection=enabled", on, off, Sidecar),
            ("istio-injection=disabled istio.io/rev=a", on, "", Outside),
            ("istio.io/rev=a", "", "", Sidecar),
            ("", "istio.io/rev=a", "", Sidecar),
            ("", on, "", Sidecar),
            ("", "", on, Outside),
            (ambient, "", "", Ambient),
            (ambient, on, "", Sidecar),
            (ambient, "istio.io/dataplane-mode=none", "", Outside),
            ("", ambient, "", Ambient),
        ] {
            let workload = PodPlacement {
                namespace: "ml",
                namespace_labels: Some(&map(namespace)),
                labels: &map(labels),
                annotations: &map(annotations),
                host_network: false,
                implicit: None,
            };
            assert_eq!(
                workload.data_plane(),
                expected,
                "{namespace} | {labels} | {annotations}"
            );
        }
    }
}
