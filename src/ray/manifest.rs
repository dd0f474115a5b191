//! KubeRay's custom resources. `v1` and `v1alpha1` agree on these fields.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::k8s::decode::{nullable, short_list, short_map};
use crate::k8s::{Meta, Pod, Scalar, Service};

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
    pub auth_options: Option<Mode>,
    pub network_policy: Option<Mode>,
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

/// Options of which only the mode matters.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Mode {
    pub mode: String,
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
    #[serde(deserialize_with = "short_map")]
    pub ray_start_params: BTreeMap<String, Scalar>,
    #[serde(deserialize_with = "short_map")]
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
    ray_cluster_config: Option<ClusterSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RayJob {
    metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    spec: RayJobSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RayJobSpec {
    ray_cluster_spec: Option<ClusterSpec>,
    submitter_pod_template: Option<Pod>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RayCronJob {
    metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    spec: RayCronJobSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RayCronJobSpec {
    job_template: RayJobSpec,
}

/// What the four kinds have in common.
#[derive(Debug)]
pub struct WorkloadManifest {
    pub metadata: Meta,
    pub spec: WorkloadSpec,
}

#[derive(Debug, Default)]
pub struct WorkloadSpec {
    pub cluster: Option<ClusterSpec>,
    pub submitter: Option<Pod>,
    pub serve: Option<RayServiceSpec>,
}

impl From<RayCluster> for WorkloadManifest {
    fn from(RayCluster { metadata, spec }: RayCluster) -> Self {
        Self { metadata, spec: WorkloadSpec { cluster: Some(spec), ..WorkloadSpec::default() } }
    }
}

impl From<RayJob> for WorkloadManifest {
    fn from(RayJob { metadata, spec }: RayJob) -> Self {
        Self {
            metadata,
            spec: WorkloadSpec {
                cluster: spec.ray_cluster_spec,
                submitter: spec.submitter_pod_template,
                serve: None,
            },
        }
    }
}

impl From<RayCronJob> for WorkloadManifest {
    fn from(RayCronJob { metadata, spec }: RayCronJob) -> Self {
        RayJob { metadata, spec: spec.job_template }.into()
    }
}

impl From<RayService> for WorkloadManifest {
    fn from(RayService { metadata, mut spec }: RayService) -> Self {
        Self {
            metadata,
            spec: WorkloadSpec {
                cluster: spec.ray_cluster_config.take(),
                submitter: None,
                serve: Some(spec),
            },
        }
    }
}
