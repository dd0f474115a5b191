//! How the objects that KubeRay creates refer to their Ray resource.

use compact_str::CompactString;

use super::labels;
use crate::model::k8s::{Job, Meta, Owner, Pod, Service};
use crate::model::ray::NodeKind;

/// The object's controlling owner, if that is one of KubeRay's resources.
pub fn controller_of(meta: &Meta) -> Option<&Owner> {
    meta.controller()
        .filter(|owner| owner.api_version.starts_with("ray.io/"))
}

/// The RayCluster that a Service's selector names. Every Service of KubeRay's names one.
pub fn selected_cluster(service: &Service) -> Option<&str> {
    service
        .spec
        .selector
        .get(labels::CLUSTER)
        .map(CompactString::as_str)
}

/// The head Service that a RayJob's submitter is told to call. Nothing else in the Job names the
/// cluster.
pub fn dashboard_service(job: &Job) -> Option<&str> {
    let address = job
        .first_container()?
        .env_literal("RAY_DASHBOARD_ADDRESS")?;
    address
        .trim_start_matches("http://")
        .split(['.', ':'])
        .next()
}

/// The place of a Pod in its RayCluster.
#[derive(Clone, Copy, Debug)]
pub struct NodeOf<'a> {
    pub cluster: &'a str,
    /// Empty for an orphan.
    pub cluster_uid: &'a str,
    pub kind: NodeKind,
    pub group: &'a str,
}

impl<'a> NodeOf<'a> {
    /// `None` for a Pod that is not a Ray node. That includes the Pod of the Redis clean-up Job,
    /// although it has most of a head's labels and env.
    pub fn pod(pod: &'a Pod) -> Option<Self> {
        let owner = controller_of(&pod.metadata).filter(|owner| owner.kind == "RayCluster")?;
        Self::within(pod, &owner.name, &owner.uid)
    }

    /// The place of a Pod that has no owner, as after a restore. KubeRay counts it as a node by its
    /// labels, and makes no other in its place.
    pub fn orphan(pod: &'a Pod) -> Option<Self> {
        if pod.metadata.controller().is_some() {
            return None;
        }
        Self::within(pod, pod.metadata.label(labels::CLUSTER)?, "")
    }

    fn within(pod: &'a Pod, cluster: &'a str, cluster_uid: &'a str) -> Option<Self> {
        let node_type = pod.metadata.label(labels::NODE_TYPE)?;
        let kind = [NodeKind::Head, NodeKind::Worker]
            .into_iter()
            .find(|kind| kind.label() == node_type)?;
        let group = pod.metadata.label(labels::GROUP).unwrap_or(node_type);
        Some(Self {
            cluster,
            cluster_uid,
            kind,
            group,
        })
    }
}
