//! The four resources in which a user can describe a Ray cluster.

use std::sync::Arc;

use super::cluster::RayCluster;
use super::job::JobSettings;
use super::manifest::{ClusterSpec, RayJobSpec};
use super::serve::ServeSettings;
use super::{labels, manifest};
use crate::model::k8s::{Map, Meta, Owner};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "these are KubeRay's names")]
pub enum WorkloadKind {
    RayCluster,
    RayJob,
    RayService,
    RayCronJob,
}

impl WorkloadKind {
    pub const ALL: [Self; 4] = [
        Self::RayCluster,
        Self::RayJob,
        Self::RayService,
        Self::RayCronJob,
    ];

    pub fn named(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == kind)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::RayCluster => "RayCluster",
            Self::RayJob => "RayJob",
            Self::RayService => "RayService",
            Self::RayCronJob => "RayCronJob",
        }
    }
}

/// The field paths of the parts of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Paths {
    /// The annotations that reach its cluster.
    pub annotations: &'static str,
    pub cluster: &'static str,
    /// A RayJob's or a RayService's spec.
    pub owner: &'static str,
}

impl Paths {
    pub const RAY_CLUSTER: Self = Self {
        annotations: "metadata.annotations",
        cluster: "spec",
        owner: "spec",
    };
    const RAY_JOB: Self = Self {
        cluster: "spec.rayClusterSpec",
        ..Self::RAY_CLUSTER
    };
    const RAY_SERVICE: Self = Self {
        cluster: "spec.rayClusterConfig",
        ..Self::RAY_CLUSTER
    };
    const RAY_CRON_JOB: Self = Self {
        annotations: "spec.jobTemplate.metadata.annotations",
        cluster: "spec.jobTemplate.spec.rayClusterSpec",
        owner: "spec.jobTemplate.spec",
    };
    /// The paths before KubeRay 1.8, where no annotation is passed on to the cluster.
    pub const OLDER_RAY_CRON_JOB: Self = Self {
        cluster: "spec.jobTemplate.rayClusterSpec",
        owner: "spec.jobTemplate",
        ..Self::RAY_CLUSTER
    };
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub paths: Paths,
    pub meta: Meta,
    /// The RayCluster that it is, or will make.
    pub cluster: Option<RayCluster>,
    /// The name of somebody else's RayCluster, which a RayJob uses instead.
    pub selected_cluster: Option<String>,
    pub owner: Option<OwnerSettings>,
}

/// The settings of a RayCluster's owner that are not copied to the RayCluster.
#[derive(Clone, Debug)]
pub enum OwnerSettings {
    Job(Arc<JobSettings>),
    Serve(Arc<ServeSettings>),
}

impl Workload {
    /// A placeholder for the random suffix of a name that has not been generated yet.
    const GENERATED: &str = "xxxxx";

    /// A RayCluster as the cache keeps it.
    pub fn of_cluster(cluster: RayCluster) -> Self {
        let workload = Self::without_cluster(
            WorkloadKind::RayCluster,
            Paths::RAY_CLUSTER,
            cluster.meta.clone(),
        );
        Self {
            cluster: Some(cluster),
            ..workload
        }
    }

    pub fn of_ray_cluster(manifest::RayCluster { metadata, spec }: manifest::RayCluster) -> Self {
        let name = Self::name_of(&metadata);
        let cluster = RayCluster::read(manifest::RayCluster {
            metadata: Meta {
                name,
                ..metadata.clone()
            },
            spec,
        });
        Self {
            meta: metadata,
            ..Self::of_cluster(cluster)
        }
    }

    pub fn of_ray_service(manifest::RayService { metadata, spec }: manifest::RayService) -> Self {
        let annotations = metadata.annotations.clone();
        let mut workload =
            Self::without_cluster(WorkloadKind::RayService, Paths::RAY_SERVICE, metadata);
        workload.owner = Some(OwnerSettings::Serve(Arc::new(ServeSettings::of(
            workload.meta.clone(),
            &spec,
        ))));
        workload.with_cluster(spec.ray_cluster_config, annotations, spec.managed_by)
    }

    pub fn of_ray_job(manifest::RayJob { metadata, spec }: manifest::RayJob) -> Self {
        let annotations = metadata.annotations.clone();
        Self::without_cluster(WorkloadKind::RayJob, Paths::RAY_JOB, metadata)
            .with_job(spec.unwrap_or_default(), annotations)
    }

    /// `None` if its template has the shape from before KubeRay 1.8.
    pub fn of_ray_cron_job(cron_job: manifest::RayCronJob<manifest::RayJob>) -> Option<Self> {
        let job = cron_job.spec?.job_template;
        let workload = Self::without_cluster(
            WorkloadKind::RayCronJob,
            Paths::RAY_CRON_JOB,
            cron_job.metadata,
        );
        Some(workload.with_job(job.spec?, job.metadata.annotations))
    }

    pub fn of_older_ray_cron_job(cron_job: manifest::RayCronJob<RayJobSpec>) -> Self {
        Self::without_cluster(
            WorkloadKind::RayCronJob,
            Paths::OLDER_RAY_CRON_JOB,
            cron_job.metadata,
        )
        .with_job(cron_job.spec.unwrap_or_default().job_template, Map::new())
    }

    pub fn set_namespace(&mut self, namespace: &str) {
        let metas = [&mut self.meta]
            .into_iter()
            .chain(self.cluster.as_mut().map(|cluster| &mut cluster.meta));
        metas.for_each(|meta| namespace.clone_into(&mut meta.namespace));
    }

    fn without_cluster(kind: WorkloadKind, paths: Paths, meta: Meta) -> Self {
        Self {
            kind,
            paths,
            meta,
            cluster: None,
            selected_cluster: None,
            owner: None,
        }
    }

    fn with_job(mut self, mut spec: RayJobSpec, annotations: Map) -> Self {
        let job = Meta {
            annotations: annotations.clone(),
            ..self.meta.clone()
        };
        self.owner = Some(OwnerSettings::Job(Arc::new(JobSettings::of(job, &spec))));
        // KubeRay makes no cluster for a job that selects one, even if it has a spec too.
        self.selected_cluster = spec
            .cluster_selector
            .remove(labels::CLUSTER)
            .map(String::from);
        let cluster = match self.selected_cluster {
            Some(_) => None,
            None => spec.ray_cluster_spec,
        };
        self.with_cluster(cluster, annotations, spec.managed_by)
    }

    /// Adds the RayCluster that KubeRay will make of `spec`.
    fn with_cluster(
        self,
        spec: Option<ClusterSpec>,
        annotations: Map,
        managed_by: Option<String>,
    ) -> Self {
        let owner = Owner {
            api_version: "ray.io/v1".into(),
            kind: self.kind.name().into(),
            name: Self::name_of(&self.meta),
            uid: String::new(),
            controller: true,
        };
        let metadata = Meta {
            name: format!("{}-{}", owner.name, Self::GENERATED),
            uid: String::new(),
            annotations,
            owner_references: vec![owner],
            ..self.meta.clone()
        };
        let spec = spec.map(|spec| ClusterSpec {
            managed_by: managed_by.or(spec.managed_by),
            ..spec
        });
        Self {
            cluster: spec.map(|spec| RayCluster::read(manifest::RayCluster { metadata, spec })),
            ..self
        }
    }

    fn name_of(meta: &Meta) -> String {
        if meta.name.is_empty() {
            format!("{}{}", meta.generate_name, Self::GENERATED)
        } else {
            meta.name.clone()
        }
    }
}
