//! `raymesh uninstall`: takes away what would go stale once raymesh is gone.

use std::path::PathBuf;

use super::{Outcome, block_on, connect, print};
use crate::api::Level;
use crate::cluster::{self, Kind};
use crate::controller;

#[derive(clap::Args)]
pub struct Options {
    /// The cluster to work on [default: $KUBECONFIG, ~/.kube/config, or the one it runs in]
    #[arg(long, env = "RAYMESH_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub fn run(options: &Options) -> anyhow::Result<Outcome> {
    block_on(async {
        let client = connect::client(options.kubeconfig.as_deref()).await?;
        let (world, _) = cluster::survey(&client, None).await?;
        let mut outcome = Outcome::Fine;
        for stored in
            world.keys(Kind::RayCluster).iter().filter_map(|key| world.cluster(&key.namespace, &key.name))
        {
            let meta = &stored.cluster.meta;
            let level = world.facts(&stored.cluster).census.held_level.unwrap_or(Level::Off);
            let warning = level.pins_ports().then(|| {
                format!("RayCluster {}/{} runs at level {level}. Its Pods keep working, but under STRICT a new or replacement Pod will not.", meta.namespace, meta.name)
            });
            print(&warning.iter().map(|line| line.clone() + "\n").collect::<String>())?;
            if stored.condition.is_some() || world.mesh(&meta.namespace, &meta.name).is_some() {
                for failure in controller::withdraw(&client, &stored.cluster, warning).await {
                    eprintln!("{}/{}: {failure}", meta.namespace, meta.name);
                    outcome = Outcome::CouldNotWork;
                }
            }
        }
        Ok(outcome)
    })
}
