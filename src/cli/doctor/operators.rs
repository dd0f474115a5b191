//! Reads the configuration file of KubeRay's operator, with the caller's permissions.

use std::path::Path;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, Client};

use crate::cache::{Index, Key, Kind};
use crate::cli::process::tell;
use crate::model::kuberay::{self, Operator};

/// Completes each operator that has a `--config` with that file, which the server has no permission to read.
pub async fn read_configs(client: &Client, index: &mut Index) {
    let is_polled = |key: &Key| {
        index
            .cluster(&key.namespace, &key.name)
            .is_some_and(|stored| kuberay::controller_of(&stored.cluster.meta).is_some())
    };
    let operators = index.operators();
    if operators.is_empty() && index.keys(Kind::RayCluster).iter().any(is_polled) {
        tell("Not examined: KubeRay's operator, since no Pod has its labels.");
    }
    for operator in operators {
        let Some(path) = &operator.unread_config else {
            continue;
        };
        match mounted_file(client, &operator, Path::new(path))
            .await
            .and_then(|text| operator.with_config(&text))
        {
            Some(read) => {
                index.set_operator(
                    read.label,
                    &Key::new(&read.namespace, &read.name),
                    Some(Arc::new(read)),
                );
            }
            None => tell(&format!(
                "Not examined: the --config of {operator} which is in no ConfigMap that can be read."
            )),
        }
    }
}

/// Returns the text of a file that the operator's Pod mounts from a ConfigMap.
async fn mounted_file(client: &Client, operator: &Operator, path: &Path) -> Option<String> {
    let spec = Api::<Pod>::namespaced(client.clone(), &operator.namespace)
        .get(&operator.name)
        .await
        .ok()?
        .spec?;
    let mut mounts = spec
        .containers
        .iter()
        .flat_map(|container| container.volume_mounts.iter().flatten());
    let mount = mounts.find(|mount| path.starts_with(&mount.mount_path))?;
    let source = spec
        .volumes
        .iter()
        .flatten()
        .find(|volume| volume.name == mount.name)?
        .config_map
        .as_ref()?;
    let config = Api::<ConfigMap>::namespaced(client.clone(), &operator.namespace)
        .get(&source.name)
        .await
        .ok()?;
    config
        .data?
        .remove(mount.sub_path.as_deref().or(path.file_name()?.to_str())?)
}
