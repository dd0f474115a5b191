//! KubeRay's custom resources. `v1` and `v1alpha1` agree on these fields.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Meta, Pod, Scalar, Service, nullable};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RayCluster {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: ClusterSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    pub ray_version: String,
    pub suspend: bool,
    pub enable_in_tree_autoscaling: bool,
    pub autoscaler_options: AutoscalerOptions,
    pub tls_options: TlsOptions,
    pub head_group_spec: GroupSpec,
    #[serde(deserialize_with = "nullable")]
    pub worker_group_specs: Vec<GroupSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AutoscalerOptions {
    pub version: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TlsOptions {
    pub enabled: bool,
}

/// The head's group or a worker group.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupSpec {
    pub group_name: String,
    pub replicas: Option<i64>,
    pub min_replicas: Option<i64>,
    pub max_replicas: Option<i64>,
    pub num_of_hosts: Option<i64>,
    #[serde(deserialize_with = "nullable")]
    pub ray_start_params: BTreeMap<String, Scalar>,
    #[serde(deserialize_with = "nullable")]
    pub resources: BTreeMap<String, Scalar>,
    pub service_type: String,
    pub head_service: Option<Service>,
    pub template: Pod,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RayService {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: RayServiceSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RayServiceSpec {
    pub serve_config_v2: String,
    pub serve_service: Option<Service>,
}
