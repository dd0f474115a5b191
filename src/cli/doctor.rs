//! `raymesh doctor`. It changes nothing: its one write is a dry run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::installation;
use super::output::{self, Located};
use super::process::{ExitStatus, block_on, tell};
use super::settings::SettingFlags;
use crate::api::Finding;
use crate::api::annotations::{PROBE, PROBE_ANSWER};
use crate::checks;
use crate::index::{self, Index, Key, Kind};
use crate::owned;
use crate::plan::Settings;
use crate::ray::{self, Operator, labels};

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
    let given = options.settings.into_settings()?;
    let findings = block_on(async {
        let client = index::connect(options.kubeconfig.as_deref()).await?;
        let settings = settings_in_force(&client, given).await;
        let (mut index, forbidden) = index::list_once(&client, options.namespace.as_deref())
            .await
            .context("cannot read the cluster")?;
        let may_list_operators = !forbidden.iter().any(|kind| matches!(kind, Kind::Operator(_)));
        let forbidden: BTreeSet<String> = forbidden.iter().map(Kind::to_string).collect();
        for kind in forbidden {
            unexamined(&format!("every namespace's {kind}s"));
        }
        if may_list_operators {
            read_operators(&client, &mut index).await;
        }
        let clusters = index.keys(Kind::RayCluster);
        let probed = options
            .namespace
            .as_deref()
            .or(clusters.first().map(|key| key.namespace.as_str()))
            .unwrap_or("default");
        let mut findings: Vec<Finding> = webhook(&client, probed).await.into_iter().collect();
        findings.extend(istio(&client, &settings).await);
        findings.extend(ray_clusters(&index, &settings));
        tell(&format!("Examined the webhook, Istio, and {} RayClusters.", clusters.len()));
        Ok(findings)
    })?;
    options.output.report(
        &findings.into_iter().map(|finding| Located { finding, place: None }).collect::<Vec<_>>(),
        true,
    )
}

fn unexamined(what: &str) {
    tell(&format!("Not examined, for lack of rights: {what}."));
}

/// Completes each operator that has a `--config` with that file, which the server has no right to read.
async fn read_operators(client: &Client, index: &mut Index) {
    let is_polled = |key: &Key| {
        index
            .cluster(&key.namespace, &key.name)
            .is_some_and(|stored| ray::controller_of(&stored.cluster.meta).is_some())
    };
    let operators = index.operators();
    if operators.is_empty() && index.keys(Kind::RayCluster).iter().any(is_polled) {
        tell("Not examined: KubeRay's operator, since no Pod has its labels.");
    }
    for operator in operators {
        let Some(path) = &operator.unread_config else { continue };
        match mounted_file(client, &operator, Path::new(path))
            .await
            .and_then(|text| operator.with_config(&text))
        {
            Some(read) => {
                index.set_operator(read.label, &Key::new(&read.namespace, &read.name), Some(Arc::new(read)));
            }
            None => tell(&format!(
                "Not examined: the --config of {operator} which is in no ConfigMap that can be read."
            )),
        }
    }
}

/// The text of a file that the operator's Pod has from a ConfigMap.
async fn mounted_file(client: &Client, operator: &Operator, path: &Path) -> Option<String> {
    let spec =
        Api::<Pod>::namespaced(client.clone(), &operator.namespace).get(&operator.name).await.ok()?.spec?;
    let mut mounts = spec.containers.iter().flat_map(|container| container.volume_mounts.iter().flatten());
    let mount = mounts.find(|mount| path.starts_with(&mount.mount_path))?;
    let source =
        spec.volumes.iter().flatten().find(|volume| volume.name == mount.name)?.config_map.as_ref()?;
    let config =
        Api::<ConfigMap>::namespaced(client.clone(), &operator.namespace).get(&source.name).await.ok()?;
    config.data?.remove(mount.sub_path.as_deref().or(path.file_name()?.to_str())?)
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

/// The settings of the installed server, unless the caller has given any.
async fn settings_in_force(client: &Client, given: Arc<Settings>) -> Arc<Settings> {
    if *given != Settings::default() {
        return given;
    }
    let Ok(arguments) = installation::server_arguments(client).await else {
        unexamined("raymesh's own flags, so give any that differ from the defaults");
        return given;
    };
    arguments.and_then(|arguments| SettingFlags::among(&arguments)).unwrap_or(given)
}

async fn istio(client: &Client, settings: &Settings) -> Vec<Finding> {
    let Ok(istiods) = installation::istiods(client, &settings.istio_namespace).await else {
        unexamined("Istio's version and settings");
        return Vec::new();
    };
    if istiods.is_empty() {
        tell(
            "Not examined: Istio's version and settings, since no istiod was found. See that --istio-namespace is the mesh's root namespace.",
        );
    } else if istiods.iter().any(|istiod| istiod.mesh_config.is_none()) {
        tell("Not examined: the mesh config, whose ConfigMap cannot be read.");
    }
    istiods.iter().flat_map(|istiod| checks::istiod(istiod, settings)).collect()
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
