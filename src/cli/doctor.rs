//! `raymesh doctor`. It changes nothing: its one write is a dry run.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::output::{self, Located};
use super::process::{ExitStatus, block_on};
use super::settings::SettingFlags;
use crate::api::Finding;
use crate::api::annotations::{PROBE, PROBE_ANSWER};
use crate::checks;
use crate::index::{self, Index, Kind};
use crate::owned;
use crate::plan::Settings;
use crate::ray::labels;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  raymesh doctor\n  raymesh doctor --namespace ml --output json")]
pub struct Options {
    /// The cluster to examine [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, env = "RAYMESH_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Examine only this namespace's Ray clusters
    #[arg(long, short, env = "RAYMESH_NAMESPACE", value_name = "NS")]
    namespace: Option<String>,

    #[command(flatten)]
    output: output::Options,

    #[command(flatten)]
    settings: SettingFlags,
}

pub fn run(options: Options) -> anyhow::Result<ExitStatus> {
    let settings = options.settings.into_settings();
    let findings = block_on(async {
        let client = index::connect(options.kubeconfig.as_deref()).await?;
        let (index, forbidden) = index::list_once(&client, options.namespace.as_deref())
            .await
            .context("cannot read the cluster")?;
        for kind in forbidden {
            unexamined(&format!("every namespace's {kind}s"));
        }
        let clusters = index.keys(Kind::RayCluster);
        let probed = options
            .namespace
            .as_deref()
            .or(clusters.first().map(|key| key.namespace.as_str()))
            .unwrap_or("default");
        let mut findings: Vec<Finding> = webhook(&client, probed).await.into_iter().collect();
        findings.extend(istio(&client, &settings.istio_namespace).await);
        findings.extend(ray_clusters(&index, &settings));
        eprintln!("Examined the webhook, Istio, and {} RayClusters.", clusters.len());
        Ok(findings)
    })?;
    options.output.report(
        &findings.into_iter().map(|finding| Located { finding, place: None }).collect::<Vec<_>>(),
        true,
    )
}

fn unexamined(what: &str) {
    eprintln!("Not examined, for lack of rights: {what}.");
}

/// Goes through the API server, so it also tries the configuration, the network and the certificate.
async fn webhook(client: &Client, namespace: &str) -> Option<Finding> {
    // The label is one by which the webhook configuration picks KubeRay's Services.
    let metadata = json!({"generateName": "raymesh-doctor-", "labels": {labels::NODE_TYPE: "probe"}, "annotations": {PROBE: ""}});
    let probe: Service =
        serde_json::from_value(json!({"metadata": metadata, "spec": {"clusterIP": "None"}})).ok()?;
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match Api::namespaced(client.clone(), namespace).create(&dry_run, &probe).await {
        Ok(answer) if answer.annotations().get(PROBE).is_some_and(|value| value == PROBE_ANSWER) => None,
        Ok(_) => Some(checks::webhook_silent("the API server did not call it, or got no answer")),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            unexamined("the webhook, which takes a dry run of creating a Service");
            None
        }
        Err(kube::Error::Api(status)) => Some(checks::webhook_silent(&status.message)),
        Err(error) => Some(checks::webhook_silent(&error.to_string())),
    }
}

async fn istio(client: &Client, namespace: &str) -> Option<Finding> {
    let Ok(istiods) = Api::<Pod>::namespaced(client.clone(), namespace)
        .list(&ListParams::default().labels("app=istiod"))
        .await
    else {
        unexamined("Istio's version");
        return None;
    };
    for istiod in istiods {
        let revision = istiod.labels().get("istio.io/rev").filter(|revision| *revision != "default");
        let name = revision.map_or("istio".to_owned(), |revision| format!("istio-{revision}"));
        let config = Api::<ConfigMap>::namespaced(client.clone(), namespace).get(&name).await.ok();
        let mesh = config.and_then(|config| config.data?.remove("mesh")).unwrap_or_default();
        let view = serde_json::to_value(&istiod).and_then(serde_json::from_value).unwrap_or_default();
        if let Some(finding) = checks::istio_version(&view, &mesh) {
            return Some(finding);
        }
    }
    None
}

/// What each cluster's status should say, worked out here because the controller may be down.
fn ray_clusters(index: &Index, settings: &Arc<Settings>) -> Vec<Finding> {
    let keys = index.keys(Kind::RayCluster);
    let clusters = keys.iter().filter_map(|key| index.cluster(&key.namespace, &key.name));
    clusters
        .filter_map(|stored| owned::desired(index.state(&stored.cluster, settings), settings).status)
        .flat_map(|status| status.findings)
        .collect()
}
