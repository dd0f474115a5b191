//! `Adopted`: which Pods started without raymesh and are carried by it, and what they lack.

use crate::mesh::mode::{Adoption, Plan};
use crate::mesh::objects::ConditionState;
use crate::mesh::report::Pods;
use crate::mesh::snapshot::Source;

pub(super) const ADOPTING: &str = "Adopting";

/// Whether the EnvoyFilter must wait. Running sidecars would reset their calls while they had its chain
/// and not the mesh Service's Envoy cluster.
pub(super) fn awaits_mesh_service(plan: &Plan) -> bool {
    plan.adoption == Adoption::Starting
        && plan.snapshot.source != Source::Files
        && !plan.snapshot.has_envoy_filter
}

/// `None` unless an adopted Pod lives.
pub(super) fn state(plan: &Plan) -> Option<ConditionState> {
    let pods = Pods::living(&plan.snapshot, |pod| plan.has_adopted(pod))?;
    if awaits_mesh_service(plan) {
        let message =
            format!("{pods} started without raymesh, which adopts them in place once it runs.");
        return Some(ConditionState::no(ADOPTING, message));
    }
    let services = if plan.has_adopted_head() {
        " KubeRay's Services keep their protocols."
    } else {
        ""
    };
    let message = format!(
        "{pods} started without raymesh, and were adopted in place. Until they are replaced they lack stable names, POD_IP, pinned ports and connect retries.{services}"
    );
    Some(ConditionState::yes("InPlace", message))
}
