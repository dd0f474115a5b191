//! KubeRay's custom resources. `v1` and `v1alpha1` agree on these fields.

use compact_str::CompactString;
use litemap::LiteMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::network_policy::NetworkPolicyConfig;
use crate::model::k8s::decode::{count_or_placeholder, nullable, short_list, short_map};
use crate::model::k8s::{Map, Meta, Pod, Quantities, Scalar, Service};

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
    pub idle_suspend: bool,
    pub managed_by: Option<String>,
    pub history_server_options: HistoryServerOptions,
    pub enable_in_tree_autoscaling: bool,
    pub autoscaler_options: AutoscalerOptions,
    pub tls_options: TlsOptions,
    pub auth_options: AuthOptions,
    pub network_policy: Option<NetworkPolicyConfig>,
    pub head_group_spec: GroupSpec,
    #[serde(deserialize_with = "short_list")]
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

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AuthOptions {
    pub mode: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HistoryServerOptions {
    pub collector_options: Option<IgnoredAny>,
}

/// The head's group or a worker group.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupSpec {
    pub group_name: String,
    #[serde(deserialize_with = "count_or_placeholder")]
    pub replicas: Option<i64>,
    #[serde(deserialize_with = "count_or_placeholder")]
    pub min_replicas: Option<i64>,
    #[serde(deserialize_with = "count_or_placeholder")]
    pub max_replicas: Option<i64>,
    #[serde(deserialize_with = "count_or_placeholder")]
    pub num_of_hosts: Option<i64>,
    #[serde(deserialize_with = "short_map")]
    pub ray_start_params: LiteMap<CompactString, Scalar>,
    #[serde(deserialize_with = "short_map")]
    pub resources: Quantities,
    #[serde(deserialize_with = "short_map")]
    pub labels: Map,
    pub service_type: String,
    pub head_service: Option<Service>,
    pub template: Pod,
}

/// A RayService. As for a [`RayJob`], the cache does not decode the cluster spec.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, bound = "Cluster: Deserialize<'de>")]
pub struct RayService<Cluster: Default = ClusterSpec> {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: RayServiceSpec<Cluster>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RayServiceSpec<Cluster: Default = ClusterSpec> {
    pub serve_config_v2: String,
    pub serve_service: Option<Service>,
    pub exclude_head_pod_from_serve_svc: bool,
    pub upgrade_strategy: UpgradeStrategy,
    pub managed_by: Option<String>,
    pub ray_cluster_config: Option<Cluster>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradeStrategy {
    #[serde(rename = "type")]
    pub type_: String,
    pub cluster_upgrade_options: ClusterUpgradeOptions,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterUpgradeOptions {
    pub gateway_class_name: String,
}

/// A RayJob. The cache does not need the cluster spec, so it sets `Cluster` to [`IgnoredAny`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RayJob<Cluster: Default = ClusterSpec> {
    pub metadata: Meta,
    pub spec: Option<RayJobSpec<Cluster>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RayJobSpec<Cluster: Default = ClusterSpec> {
    pub entrypoint: String,
    #[serde(rename = "runtimeEnvYAML")]
    pub runtime_env_yaml: String,
    pub submission_mode: String,
    pub submitter_pod_template: Option<Pod>,
    #[serde(deserialize_with = "short_map")]
    pub cluster_selector: Map,
    pub managed_by: Option<String>,
    pub ray_cluster_spec: Option<Cluster>,
}

/// `jobTemplate` is a [`RayJob`] from KubeRay 1.8, and a [`RayJobSpec`] before.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RayCronJob<Template: Default> {
    pub metadata: Meta,
    pub spec: Option<RayCronJobSpec<Template>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RayCronJobSpec<Template: Default> {
    pub job_template: Template,
}
