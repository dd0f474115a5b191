//! KubeRay's operator, which is itself a client of every RayJob's and RayService's head.

use std::net::IpAddr;

use get_size2::GetSize;
use serde::Deserialize;

use crate::model::istio::{DataPlane, PROXY_CONTAINER, sidecar};
use crate::model::k8s::{Container, Map, Pod, ServiceAccount, Unread, Version, image, size};

const COMPONENT: &str = "app.kubernetes.io/component";
const NAME: &str = "app.kubernetes.io/name";
const KUBERAY_OPERATOR: &str = "kuberay-operator";

/// The label by which an operator's Pod is found. The Helm chart sets both, and lets users override
/// either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize, Hash)]
pub enum OperatorLabel {
    Component,
    /// Used only where the component label has been overridden, so that no Pod is found twice.
    Name,
}

impl OperatorLabel {
    /// The label that marks a Pod as an operator, if any. `value_of` looks up one of the Pod's
    /// labels.
    pub fn of<'a>(value_of: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        if value_of(COMPONENT) == Some(KUBERAY_OPERATOR) {
            Some(Self::Component)
        } else if value_of(NAME) == Some(KUBERAY_OPERATOR) {
            Some(Self::Name)
        } else {
            None
        }
    }

    pub fn selector(self) -> String {
        match self {
            Self::Component => format!("{COMPONENT}={KUBERAY_OPERATOR}"),
            Self::Name => format!("{NAME}={KUBERAY_OPERATOR},{COMPONENT}!={KUBERAY_OPERATOR}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, GetSize)]
pub struct Operator {
    pub label: OperatorLabel,
    pub namespace: String,
    pub name: String,
    pub service_account: ServiceAccount,
    pub addresses: Vec<IpAddr>,
    #[get_size(ignore)]
    pub data_plane: DataPlane,
    #[get_size(size_fn = size::of_map)]
    pub labels: Map,
    #[get_size(size_fn = size::of_map)]
    pub annotations: Map,
    /// From the tag of the official image.
    pub version: Option<Version>,
    pub options: OperatorOptions,
    /// The path of a `--config` file that has not been read. The file overrides every flag, so
    /// `options` is then a guess.
    pub unread_config: Option<String>,
    pub serves_webhooks: bool,
    /// The DNS suffix that it writes into workers, if its env gives one.
    pub cluster_domain: Option<String>,
    /// Set if the cache has only a part of the Pod.
    pub unread: Option<Unread>,
}

/// The settings that come from flags, or from the file of `--config`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorOptions {
    /// Whether it calls heads through the API server, which has no identity in the mesh.
    pub use_kubernetes_proxy: bool,
    /// A comma-separated list of namespaces. Empty means every namespace.
    watch_namespace: String,
}

impl Operator {
    /// Where it serves its own admission webhooks.
    pub const WEBHOOK_PORT: u16 = 9443;

    /// Reads an operator's Pod. Returns `None` for any other Pod, and for a finished or terminating
    /// Pod.
    pub fn read(pod: &Pod) -> Option<Self> {
        let label = OperatorLabel::of(|key| pod.metadata.label(key))?;
        if pod.metadata.is_terminating() || pod.is_finished() {
            return None;
        }

        let manager = pod
            .spec
            .containers
            .iter()
            .find(|container| container.name != PROXY_CONTAINER)?;
        let unread_config = flag(manager, "config").filter(|path| !path.is_empty());
        let by_flags = || OperatorOptions {
            use_kubernetes_proxy: switch(manager, "use-kubernetes-proxy"),
            // A list with `$(NAME)` is ignored, because Kubernetes expands it to unknown
            // namespaces.
            watch_namespace: flag(manager, "watch-namespace")
                .filter(|list| !list.contains('$'))
                .unwrap_or_default(),
        };
        let containers = Vec::from_iter(
            pod.all_containers()
                .map(|container| container.name.to_string()),
        );
        Some(Self {
            label,
            namespace: pod.metadata.namespace.clone(),
            name: pod.metadata.name.clone(),
            service_account: ServiceAccount::new(
                &pod.metadata.namespace,
                pod.spec.service_account(),
            ),
            addresses: pod.addresses(),
            data_plane: DataPlane::of_running(&containers, &pod.metadata.annotations),
            labels: pod.metadata.labels.clone(),
            annotations: pod.metadata.read_annotations(),
            version: image::tag_in(&manager.image, &["kuberay/operator"]).and_then(Version::parse),
            options: if unread_config.is_some() {
                OperatorOptions::default()
            } else {
                by_flags()
            },
            unread_config,
            serves_webhooks: manager
                .env_literal("ENABLE_WEBHOOKS")
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
            cluster_domain: manager
                .env_literal("CLUSTER_DOMAIN")
                .map(|domain| domain.trim_matches('.').to_owned()),
            unread: None,
        })
    }

    /// Keeps its identity. If its list of namespaces is what is large, it may watch any.
    pub fn cut(&mut self, why: Unread) {
        const LONGEST_LIST: usize = 16 << 10;

        self.unread = Some(why);
        self.labels = size::cut_map(&self.labels);
        self.annotations = size::cut_map(&self.annotations);
        for text in [&mut self.unread_config, &mut self.cluster_domain] {
            *text = text.as_deref().map(|text| size::cut_text(text).to_owned());
        }
        if self.options.watch_namespace.len() > LONGEST_LIST {
            self.options.watch_namespace = String::new();
        }
    }

    /// This operator with the options from `text`, its `--config` file. `None` if that cannot be
    /// decoded.
    pub fn with_config(&self, text: &str) -> Option<Self> {
        Some(Self {
            options: serde_saphyr::from_str(text).ok()?,
            unread_config: None,
            ..self.clone()
        })
    }

    /// Whether its calls to a head carry its identity.
    pub fn calls_through_mesh(&self) -> bool {
        self.data_plane != DataPlane::Outside && !self.options.use_kubernetes_proxy
    }

    pub fn watches(&self, namespace: &str) -> bool {
        let list = &self.options.watch_namespace;
        list.is_empty() || list.split(',').any(|watched| watched == namespace)
    }
}

impl std::fmt::Display for Operator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "KubeRay's operator, Pod {}/{},",
            self.namespace, self.name
        )
    }
}

/// Each occurrence of a Go flag, with one dash or two, as the value after its `=` and the next
/// argument.
fn uses<'a>(
    container: &'a Container,
    name: &'a str,
) -> impl Iterator<Item = (Option<&'a str>, &'a str)> {
    let next_words = container.words().skip(1).chain([""]);
    container
        .words()
        .zip(next_words)
        .filter_map(move |(word, next)| {
            let rest = word
                .strip_prefix('-')?
                .trim_start_matches('-')
                .strip_prefix(name)?;
            if rest.is_empty() {
                Some((None, next))
            } else {
                Some((Some(rest.strip_prefix('=')?), next))
            }
        })
}

fn flag(container: &Container, name: &str) -> Option<String> {
    uses(container, name)
        .last()
        .map(|(value, next)| value.unwrap_or(next).to_owned())
}

fn switch(container: &Container, name: &str) -> bool {
    uses(container, name)
        .last()
        .is_some_and(|(value, _)| !value.is_some_and(sidecar::is_false))
}
