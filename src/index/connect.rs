//! Finds the cluster to work on.

use std::path::Path;

use anyhow::Context;
use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};

pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    Ok(Client::try_from(client_config(kubeconfig).await?)?)
}

pub async fn client_config(kubeconfig: Option<&Path>) -> anyhow::Result<kube::Config> {
    match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).context("the --kubeconfig is unusable")?;
            Ok(kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
        }
        None => kube::Config::infer().await.context("found no cluster; give --kubeconfig"),
    }
}
