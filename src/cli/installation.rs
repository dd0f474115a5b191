//! Reads how raymesh and Istio are installed, for `doctor`, with the caller's rights.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::ListParams;
use kube::{Api, Client};

use crate::istio::Istiod;
use crate::k8s;

/// The arguments of the server that the webhook configuration leads to. `None` if no Deployment is found there.
pub async fn server_arguments(client: &Client) -> kube::Result<Option<Vec<String>>> {
    let configuration =
        Api::<MutatingWebhookConfiguration>::all(client.clone()).get_opt("00-raymesh").await?;
    let service = configuration.and_then(|found| found.webhooks?.into_iter().next()?.client_config.service);
    let Some(service) = service else { return Ok(None) };
    let deployment =
        Api::<Deployment>::namespaced(client.clone(), &service.namespace).get_opt(&service.name).await?;
    Ok(deployment.and_then(|found| found.spec?.template.spec?.containers.into_iter().next()?.args))
}

/// One Pod of each revision. Any tenant can label a Pod, so other namespaces count only if `root_namespace` has none.
pub async fn istiods(client: &Client, root_namespace: &str) -> kube::Result<Vec<Istiod>> {
    let labelled = ListParams::default().labels(Istiod::SELECTOR);
    let mut pods = Api::<Pod>::namespaced(client.clone(), root_namespace).list(&labelled).await?;
    if pods.items.is_empty() {
        pods = Api::<Pod>::all(client.clone()).list(&labelled).await?;
    }
    let views = pods.iter().filter_map(|pod| serde_json::to_value(pod).and_then(serde_json::from_value).ok());
    let revisions: BTreeMap<_, k8s::Pod> = views
        .map(|pod: k8s::Pod| ((pod.metadata.namespace.clone(), Istiod::config_map_of(&pod)), pod))
        .collect();
    let mut istiods = Vec::new();
    for ((namespace, name), pod) in revisions {
        let config = Api::<ConfigMap>::namespaced(client.clone(), &namespace).get(&name).await.ok();
        istiods.push(Istiod { pod, mesh_config: config.and_then(|config| config.data?.remove("mesh")) });
    }
    Ok(istiods)
}
