//! Reads how raymesh and Istio are installed, with the caller's permissions.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::ListParams;
use kube::{Api, Client};

use crate::api::RayMesh;
use crate::cache::Kind;
use crate::model::istio::{IstioKind, Istiod};
use crate::model::k8s;

/// Which projects' CRDs the API server has. Every user may ask for that.
pub struct ApiGroups {
    pub has_kuberay: bool,
    pub has_istio: bool,
    has_raymesh: bool,
}

impl ApiGroups {
    pub async fn discover(client: &Client) -> kube::Result<Self> {
        let groups = client.list_api_groups().await?.groups;
        let has = |name: &str| groups.iter().any(|group| group.name == name);
        Ok(Self {
            has_kuberay: has(&Kind::RayCluster.resource().group),
            has_istio: has(&Kind::Istio(IstioKind::DestinationRule).resource().group),
            has_raymesh: has(RayMesh::GROUP),
        })
    }
}

/// What the caller can learn of raymesh's server.
pub enum Server {
    /// `arguments` are empty if the webhook configuration leads to no Deployment.
    Installed { arguments: Vec<String> },
    /// It holds what was found, for the finding's message.
    NotInstalled(&'static str),
    /// The caller may not read the webhook configuration or the Deployment.
    Forbidden,
}

impl Server {
    pub async fn find(client: &Client, groups: &ApiGroups) -> kube::Result<Self> {
        match Self::read(client).await {
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(if groups.has_raymesh {
                Self::Forbidden
            } else {
                Self::NotInstalled("the API server has no RayMesh CRD")
            }),
            read => read,
        }
    }

    async fn read(client: &Client) -> kube::Result<Self> {
        let configurations = Api::<MutatingWebhookConfiguration>::all(client.clone());
        let Some(configuration) = configurations.get_opt("00-raymesh").await? else {
            return Ok(Self::NotInstalled(
                "its webhook configuration does not exist",
            ));
        };
        let deployment = match configuration
            .webhooks
            .into_iter()
            .flatten()
            .find_map(|webhook| webhook.client_config.service)
        {
            Some(service) => {
                Api::<Deployment>::namespaced(client.clone(), &service.namespace)
                    .get_opt(&service.name)
                    .await?
            }
            None => None,
        };
        let arguments = deployment.and_then(|found| {
            found
                .spec?
                .template
                .spec?
                .containers
                .into_iter()
                .next()?
                .args
        });
        Ok(Self::Installed {
            arguments: arguments.unwrap_or_default(),
        })
    }
}

/// Returns one istiod Pod of each revision. Any tenant can label a Pod, so other namespaces count only if `root_namespace` has none.
pub async fn istiods(client: &Client, root_namespace: &str) -> kube::Result<Vec<Istiod>> {
    let labelled = ListParams::default().labels(Istiod::SELECTOR);
    let mut pods = Api::<Pod>::namespaced(client.clone(), root_namespace)
        .list(&labelled)
        .await?;
    if pods.items.is_empty() {
        pods = Api::<Pod>::all(client.clone()).list(&labelled).await?;
    }
    let views = pods.iter().filter_map(|pod| {
        serde_json::to_value(pod)
            .and_then(serde_json::from_value)
            .ok()
    });
    let revisions: BTreeMap<_, k8s::Pod> = views
        .map(|pod: k8s::Pod| {
            (
                (pod.metadata.namespace.clone(), Istiod::config_map_of(&pod)),
                pod,
            )
        })
        .collect();
    let mut istiods = Vec::new();
    for ((namespace, name), pod) in revisions {
        let config = Api::<ConfigMap>::namespaced(client.clone(), &namespace)
            .get(&name)
            .await
            .ok();
        istiods.push(Istiod {
            pod,
            mesh_config: config.and_then(|config| config.data?.remove("mesh")),
        });
    }
    Ok(istiods)
}
