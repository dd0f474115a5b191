//! What an injected Pod shows of the istiod that configures it. Reading this needs no
//! permission on Istio's own objects.

use compact_str::CompactString;
use get_size2::GetSize;

use super::data_plane::{PROXY_CONTAINER, REVISION};
use crate::model::k8s::{Pod, Version, image};

pub const DEFAULT_ROOT_NAMESPACE: &str = "istio-system";
pub const DEFAULT_REVISION: &str = "default";

#[derive(Clone, Debug, Default, PartialEq, GetSize)]
pub struct ControlPlane {
    pub revision: Option<CompactString>,
    pub trust_domain: Option<CompactString>,
    /// istiod's namespace, which is the root namespace unless the mesh config names another.
    pub namespace: Option<CompactString>,
    pub cluster_domain: Option<CompactString>,
    /// The release of Istio that the tag of the sidecar's image names.
    pub proxy_version: Option<Version>,
}

impl ControlPlane {
    pub fn of(pod: &Pod) -> Self {
        let Some(proxy) = pod
            .all_containers()
            .find(|container| container.name == PROXY_CONTAINER)
        else {
            return Self::default();
        };
        let namespace_in = |address: &str| {
            let (service, rest) = address.split_once('.')?;
            let (namespace, _) = rest.split_once(".svc")?;
            service.starts_with("istiod").then(|| namespace.into())
        };
        let domain = proxy.word_after("--domain");
        Self {
            revision: pod.metadata.annotation(REVISION).map(Into::into),
            trust_domain: proxy.env_literal("TRUST_DOMAIN").map(Into::into),
            namespace: proxy.env_literal("CA_ADDR").and_then(namespace_in),
            proxy_version: image::tag_in(&proxy.image, &["proxyv2"]).and_then(Version::parse),
            cluster_domain: domain.and_then(|domain| Some(domain.split_once(".svc.")?.1.into())),
        }
    }
}

/// The root namespace of a managed mesh that can be recognised by the name of a revision.
///
/// AKS's add-on has revisions such as `asm-1-27`. Google's, such as `asm-managed` and `asm-1270-4`,
/// use the default root namespace.
pub fn root_namespace_of_revision(revision: &str) -> Option<&'static str> {
    let minor = revision.strip_prefix("asm-1-")?;
    minor.parse::<u8>().is_ok().then_some("aks-istio-system")
}
