//! What Pods show that their templates may not.
//!
//! KubeRay's operator and other webhooks add labels, variables, containers and subdomains, so a Pod
//! can differ from its template.

use crate::model::istio::ImplicitMembership;
use crate::model::ray::{Address, Flag, NodeKind, RayNode};

/// The properties of a Pod that affect the mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodOverrides {
    pub membership: Option<ImplicitMembership>,
    pub uses_ray_tls: bool,
    pub asks_for_autoscaler_v1: bool,
    pub advertises_an_ip: bool,
    /// Whether it has somebody else's subdomain, and advertises no name under the mesh Service.
    pub has_foreign_subdomain: bool,
    pub overrides_hostname: bool,
}

impl PodOverrides {
    pub fn of(node: &RayNode, mesh_service: &str, membership: Option<ImplicitMembership>) -> Self {
        let advertises_our_name = || {
            node.flags
                .get(Flag::NodeIpAddress)
                .is_some_and(|name| name.contains(&format!(".{mesh_service}.")))
        };
        Self {
            membership,
            uses_ray_tls: node.uses_ray_tls,
            asks_for_autoscaler_v1: node.kind == NodeKind::Head
                && node.autoscaler_v2 == Some(false),
            advertises_an_ip: node.address == Address::Ip,
            has_foreign_subdomain: node
                .subdomain
                .as_ref()
                .is_some_and(|subdomain| subdomain != mesh_service)
                && !advertises_our_name(),
            overrides_hostname: node.overrides_hostname,
        }
    }

    /// Merges what two Pods show. Where they conflict, `self` wins.
    pub fn or(self, other: Self) -> Self {
        Self {
            membership: self.membership.or(other.membership),
            uses_ray_tls: self.uses_ray_tls || other.uses_ray_tls,
            asks_for_autoscaler_v1: self.asks_for_autoscaler_v1 || other.asks_for_autoscaler_v1,
            advertises_an_ip: self.advertises_an_ip || other.advertises_an_ip,
            has_foreign_subdomain: self.has_foreign_subdomain || other.has_foreign_subdomain,
            overrides_hostname: self.overrides_hostname || other.overrides_hostname,
        }
    }
}
