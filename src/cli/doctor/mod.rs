//! `raymesh doctor`. It changes nothing: its one write is a dry run.

mod clusters;
mod installation;
mod operators;
mod webhook;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use kube::Client;

use self::clusters::{Examined, Visibility};
use self::installation::{ApiGroups, Server};
use super::output;
use super::output::Located;
use super::process::{ExitStatus, block_on, tell};
use super::settings::SettingFlags;
use crate::api::Finding;
use crate::cache::{self, Kind, Listed};
use crate::mesh::cluster::checks;
use crate::mesh::snapshot::Settings;

const AFTER_HELP: &str =
    "Exits 0 when clean or only warned, 1 on errors, and 2 if it cannot read the cluster.

Examples:
  raymesh doctor
  raymesh doctor --namespace ml --require-ready
  raymesh doctor --output json";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    /// The cluster to examine [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, env = "RAYMESH_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Examine only this namespace's Ray clusters [default: all, or the kubeconfig's namespace if you may not list all]
    #[arg(long, short, env = "RAYMESH_NAMESPACE", value_name = "NS")]
    namespace: Option<String>,

    /// Also exit 1 if a Ray cluster in the mesh is not Ready, unless it is suspended
    #[arg(long, env = "RAYMESH_REQUIRE_READY")]
    require_ready: bool,

    #[command(flatten)]
    output: output::Options,

    #[command(flatten)]
    settings: SettingFlags,
}

pub fn run(options: Options) -> anyhow::Result<ExitStatus> {
    let given = options.settings.into_settings()?;
    let Examined {
        findings,
        not_ready,
        adoptions,
    } = block_on(async {
        let client = cache::connect(options.kubeconfig.as_deref()).await?;
        examine(&client, options.namespace, given)
            .await
            .context("cannot read the cluster")
    })?;
    for line in adoptions.iter().chain(&not_ready) {
        tell(line);
    }
    let located = Vec::from_iter(findings.into_iter().map(|finding| Located {
        finding,
        place: None,
    }));
    let status = options.output.report(&located, true)?;
    Ok(if options.require_ready && !not_ready.is_empty() {
        ExitStatus::FoundFaults
    } else {
        status
    })
}

async fn examine(
    client: &Client,
    namespace: Option<String>,
    given: Arc<Settings>,
) -> kube::Result<Examined> {
    let groups = ApiGroups::discover(client).await?;
    if !groups.has_kuberay {
        tell("KubeRay is not installed: the API server has none of its CRDs.");
    }
    let server = Server::find(client, &groups).await?;
    let known_settings = settings_in_force(&server, &given);
    let settings = known_settings.as_ref().unwrap_or(&given);

    let (
        namespace,
        Listed {
            mut index,
            forbidden,
        },
    ) = list(client, namespace).await?;
    if !forbidden.is_empty() {
        let kinds: BTreeSet<String> = forbidden
            .iter()
            .map(|&kind| forbidden_objects(kind))
            .collect();
        unexamined(&Vec::from_iter(kinds).join(", "));
    }
    if !forbidden
        .iter()
        .any(|kind| matches!(kind, Kind::Operator(_)))
    {
        operators::read_configs(client, &mut index).await;
    }

    let probed = webhook::namespace_to_probe(&index, settings, namespace.as_deref());
    let mut findings = Vec::from_iter(webhook::examine(client, &server, probed.as_deref()).await);
    findings.extend(istio(client, &groups, settings).await);
    let clusters = clusters::examine(
        &index,
        settings,
        Visibility::of(&forbidden, known_settings.is_some()),
        !matches!(server, Server::NotInstalled(_)),
    );
    findings.extend(clusters.findings);

    let count = index.keys(Kind::RayCluster).len();
    let place = match namespace {
        Some(name) => format!("namespace {name}"),
        None => "all namespaces".to_owned(),
    };
    tell(&format!(
        "Found {count} RayCluster{} in {place}.",
        if count == 1 { "" } else { "s" }
    ));
    Ok(Examined {
        findings,
        not_ready: clusters.not_ready,
        adoptions: clusters.adoptions,
    })
}

/// Reads the given namespace or else all, and returns which. A caller who may not read all gets the kubeconfig's.
async fn list(
    client: &Client,
    namespace: Option<String>,
) -> kube::Result<(Option<String>, Listed)> {
    match cache::list_once(client, namespace.as_deref()).await {
        Err(kube::Error::Api(status)) if status.code == 403 && namespace.is_none() => {
            let own = client.default_namespace();
            unexamined(&format!(
                "namespaces other than {own}. --namespace names another"
            ));
            Ok((
                Some(own.to_owned()),
                cache::list_once(client, Some(own)).await?,
            ))
        }
        listed => Ok((namespace, listed?)),
    }
}

fn forbidden_objects(kind: Kind) -> String {
    match kind {
        Kind::Operator(_) => "KubeRay's operator".to_owned(),
        Kind::Istio(_) => "Istio's policies".to_owned(),
        _ => kind.resource().plural,
    }
}

fn unexamined(what: &str) {
    tell(&format!("Not examined, for lack of permission: {what}."));
}

/// Returns the caller's settings if any were given, and else the installed server's. `None` if those cannot be read.
fn settings_in_force(server: &Server, given: &Arc<Settings>) -> Option<Arc<Settings>> {
    match server {
        _ if **given != Settings::default() => Some(Arc::clone(given)),
        Server::NotInstalled(_) => Some(Arc::clone(given)),
        Server::Installed { arguments } => {
            Some(SettingFlags::among(arguments).unwrap_or(Arc::clone(given)))
        }
        Server::Forbidden => {
            unexamined("raymesh's own installation and flags");
            None
        }
    }
}

async fn istio(client: &Client, groups: &ApiGroups, settings: &Settings) -> Vec<Finding> {
    if !groups.has_istio {
        tell("Istio is not installed: the API server has none of its CRDs.");
        return Vec::new();
    }
    let Ok(istiods) = installation::istiods(client, &settings.istio_namespace).await else {
        unexamined("Istio's version and settings");
        return Vec::new();
    };
    if istiods.is_empty() {
        tell(
            "Not examined: Istio's version and settings, since no istiod was found. Check that --istio-namespace is the mesh's root namespace.",
        );
    } else if istiods.iter().any(|istiod| istiod.mesh_config.is_none()) {
        tell("Not examined: the mesh config, whose ConfigMap cannot be read.");
    }
    istiods
        .iter()
        .flat_map(|istiod| checks::istiod(istiod, settings))
        .collect()
}
