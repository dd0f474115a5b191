//! The ownership rule: an object belongs to the RayCluster whose uid is in the object's controller
//! reference. One that has lost that reference is known by raymesh's own record of it.
//!
//! A label or a name proves nothing, since a user's own object can have those.

use super::dns_names::{mesh_service_name, rule_names};
use crate::api::annotations::MADE_FOR;
use crate::model::k8s::{Meta, Owner, Service};
use crate::model::kuberay::{self, RayCluster, labels};

/// How an object is related to one RayCluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    Owned,
    /// It belongs to an earlier RayCluster of the same name, so the garbage collector will remove
    /// it.
    Predecessor,
    Foreign,
}

impl Ownership {
    pub fn of(object: &Meta, cluster: &Meta) -> Self {
        let is_its_namesake =
            |owner: &&Owner| owner.kind == "RayCluster" && owner.name == cluster.name;
        match kuberay::controller_of(object).filter(is_its_namesake) {
            Some(owner) if has_uid(owner, &cluster.uid) => Self::Owned,
            Some(_) => Self::Predecessor,
            None if orphan_of(object) == Some(&cluster.name) => Self::Owned,
            None => Self::Foreign,
        }
    }
}

/// The name of the RayCluster for which raymesh made an object that now has no controller. A copy
/// under another name is its author's.
pub fn orphan_of(object: &Meta) -> Option<&str> {
    if object.controller().is_some() {
        return None;
    }
    let (cluster, _uid) = object.annotation(MADE_FOR)?.split_once('/')?;
    rule_names(cluster)
        .contains(&object.name)
        .then_some(cluster)
}

/// Whether the owner has this uid. A resource that is only a manifest has no uid and always
/// matches, so its kind and name decide.
fn has_uid(owner: &Owner, uid: &str) -> bool {
    uid.is_empty() || owner.uid == uid
}

/// Who made a Service for a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceOwner {
    KubeRay,
    Raymesh,
    /// Anybody else, KubeRay included where it made the Service for another cluster.
    User,
}

impl ServiceOwner {
    pub fn of(service: &Service, cluster: &RayCluster) -> Self {
        let meta = &service.metadata;
        if Ownership::of(meta, &cluster.meta) != Ownership::Owned {
            return if has_same_controller(meta, &cluster.meta) || cluster.reuses(service) {
                Self::KubeRay
            } else {
                Self::User
            };
        }
        // A user can give KubeRay's head Service the mesh Service's name.
        let is_head_service = meta.label(labels::NODE_TYPE).is_some();
        if !is_head_service && meta.name == mesh_service_name(&cluster.meta.name) {
            Self::Raymesh
        } else {
            Self::KubeRay
        }
    }
}

/// Whether one RayJob or RayService controls both objects. Those resources own Services as well as
/// a cluster.
fn has_same_controller(service: &Meta, cluster: &Meta) -> bool {
    match (
        kuberay::controller_of(service),
        kuberay::controller_of(cluster),
    ) {
        (Some(services), Some(clusters)) => {
            services.kind == clusters.kind
                && services.name == clusters.name
                && has_uid(services, &clusters.uid)
        }
        _ => false,
    }
}
