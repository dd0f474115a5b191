//! The four resources in which a user can describe a Ray cluster.

use super::{RayCluster, ServeSettings, manifest};
use crate::k8s::{Meta, Owner, Pod};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "these are KubeRay's names")]
pub enum WorkloadKind {
    RayCluster,
    RayJob,
    RayService,
    RayCronJob,
}

impl WorkloadKind {
    pub const ALL: [Self; 4] = [Self::RayCluster, Self::RayJob, Self::RayService, Self::RayCronJob];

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

    pub fn cluster_path(self) -> &'static str {
        match self {
            Self::RayCluster => "spec",
            Self::RayJob => "spec.rayClusterSpec",
            Self::RayService => "spec.rayClusterConfig",
            Self::RayCronJob => "spec.jobTemplate.rayClusterSpec",
        }
    }

    pub fn job_path(self) -> &'static str {
        if self == Self::RayCronJob { "spec.jobTemplate" } else { "spec" }
    }
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub meta: Meta,
    /// The RayCluster that it is, or will make. A RayJob may use somebody else's instead.
    pub cluster: Option<RayCluster>,
    pub serve: Option<ServeSettings>,
    pub submitter: Option<Pod>,
}

impl Workload {
    /// Stands for the random end of a name that does not exist yet.
    const GENERATED: &str = "xxxxx";

    pub fn read(kind: WorkloadKind, namespace: &str, manifest: manifest::WorkloadManifest) -> Self {
        let manifest::WorkloadManifest { metadata: mut meta, spec } = manifest;
        namespace.clone_into(&mut meta.namespace);
        let mut cluster_meta = meta.clone();
        if meta.name.is_empty() {
            cluster_meta.name = format!("{}{}", meta.generate_name, Self::GENERATED);
        }
        if kind != WorkloadKind::RayCluster {
            let owner = Owner {
                api_version: "ray.io/v1".to_owned(),
                kind: kind.name().to_owned(),
                name: cluster_meta.name.clone(),
                uid: String::new(),
                controller: true,
            };
            cluster_meta = Meta {
                name: format!("{}-{}", owner.name, Self::GENERATED),
                uid: String::new(),
                owner_references: vec![owner],
                ..cluster_meta
            };
        }
        let manifest::WorkloadSpec { cluster, submitter, serve } = spec;
        let cluster =
            cluster.map(|spec| RayCluster::read(manifest::RayCluster { metadata: cluster_meta, spec }));
        Self { kind, meta, cluster, serve: serve.as_ref().map(ServeSettings::of), submitter }
    }

    /// A RayCluster as the cache keeps it.
    pub fn of_cluster(cluster: &RayCluster) -> Self {
        Self {
            kind: WorkloadKind::RayCluster,
            meta: cluster.meta.clone(),
            cluster: Some(cluster.clone()),
            serve: None,
            submitter: None,
        }
    }
}
