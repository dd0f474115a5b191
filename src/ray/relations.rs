//! How the objects that KubeRay creates refer to their Ray resource.

use super::labels;
use crate::k8s::{Job, Meta, Owner, Service, value_of};

/// The object's controlling owner, if that is one of KubeRay's resources.
pub fn controller_of(meta: &Meta) -> Option<&Owner> {
    meta.controller().filter(|owner| owner.api_version.starts_with("ray.io/"))
}

/// The RayCluster that a Service's selector names. Every Service of KubeRay's names one.
pub fn selected_cluster(service: &Service) -> Option<&str> {
    value_of(&service.spec.selector, labels::CLUSTER)
}

/// The head Service that a RayJob's submitter is told to call. Nothing else in the Job names the cluster.
pub fn dashboard_service(job: &Job) -> Option<&str> {
    let address = job.first_container()?.env_literal("RAY_DASHBOARD_ADDRESS")?;
    address.trim_start_matches("http://").split(['.', ':']).next()
}
