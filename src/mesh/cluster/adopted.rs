//! `Adopted`: which Pods started without raymesh and are carried by it, and what they lack.

use crate::mesh::mode::{Adoption, Plan};
use crate::mesh::objects::ConditionState;
use crate::mesh::report::Pods;

pub(super) const ADOPTING: &str = "Adopting";

/// `None` unless an adopted Pod lives.
pub(super) fn state(plan: &Plan) -> Option<ConditionState> {
    let pods = Pods::living(&plan.snapshot, |pod| plan.has_adopted(pod))?;
    if plan.adoption == Adoption::Starting {
        let message =
            format!("{pods} started without raymesh, and are yet to be adopted in place.");
        return Some(ConditionState::no(ADOPTING, message));
    }
    let services = if plan.has_adopted_head() {
        " KubeRay's Services keep their protocols."
    } else {
        ""
    };
    let message = format!(
        "{pods} started without raymesh, and were adopted in place. Until they are replaced they lack stable names, POD_IP, pinned ports, connect retries and tuning.{services}"
    );
    Some(ConditionState::yes("InPlace", message))
}
