//! The ownership rule: an object belongs to the RayCluster whose uid is in the object's controller
//! reference.
//!
//! A label or a name proves nothing, since anybody can copy those.

use super::dns_names::mesh_service_name;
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
            // An object whose owner reference was removed is still owned, so that edit is
            // reverted like any other.
            None if object
                .removed_controller
                .as_ref()
                .is_some_and(|owner| owner.uid == cluster.uid) =>
            {
                Self::Owned
            }
            None => Self::Foreign,
        }
    }
}

/// Whether the owner has this uid. A resource that is only a manifest has no uid and always
/// matches, so its kind and name decide.
fn has_uid(owner: &Owner, uid: &str) -> bool {
    uid.is_empty() || owner.uid == uid
}

/// Who made a Service for a cluster, and so whether raymesh may touch it.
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
            return if has_same_controller(meta, &cluster.meta) {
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
