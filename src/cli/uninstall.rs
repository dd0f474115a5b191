//! `raymesh uninstall`: takes away what would go stale once raymesh is gone.

use std::path::PathBuf;

use super::process::{ExitStatus, block_on, print, tell};
use crate::api::Level;
use crate::cache::{self, Kind, Listed};
use crate::controller;
use crate::mesh::snapshot::{Settings, Snapshot};

#[derive(clap::Args)]
pub struct Options {
    /// The cluster to work on [default: $KUBECONFIG, ~/.kube/config, or the one it runs in]
    #[arg(long, env = "RAYMESH_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub fn run(options: &Options) -> anyhow::Result<ExitStatus> {
    block_on(async {
        let client = cache::connect(options.kubeconfig.as_deref()).await?;
        let Listed { index, forbidden } = cache::list_once(&client, None).await?;
        // Nothing that is removed here depends on a RayJob or on a user's Istio objects.
        if let Some(kind) = forbidden
            .iter()
            .find(|kind| !matches!(kind, Kind::RayJob | Kind::Istio(_)))
        {
            anyhow::bail!(
                "you may not list {} in all namespaces",
                kind.resource().plural
            );
        }
        let mut outcome = ExitStatus::Clean;
        for stored in index
            .keys(Kind::RayCluster)
            .iter()
            .filter_map(|key| index.cluster(&key.namespace, &key.name))
        {
            let meta = &stored.cluster.meta;
            let level = running_level(&index.snapshot(&stored.cluster, &Settings::default()));
            let warning = level.pins_ports().then(|| {
                format!("RayCluster {}/{} runs at level {level}. Its Pods keep working, but under STRICT a new or replacement Pod will not.", meta.namespace, meta.name)
            });
            if let Some(warning) = &warning {
                print(&format!("{warning}\n"))?;
            }
            for failure in controller::clean_up(&client, &index, stored, warning).await {
                tell(&format!("{}/{}: {failure}", meta.namespace, meta.name));
                outcome = ExitStatus::CouldNotWork;
            }
        }
        Ok(outcome)
    })
}

/// The level at which the cluster's Pods were admitted or adopted.
fn running_level(snapshot: &Snapshot) -> Level {
    if snapshot.records_adoption() {
        return Level::Mtls;
    }
    snapshot.pod_summary.level.unwrap_or(Level::Off)
}
