//! Checks that the sidecars have the request which the user asks for.

use super::size;
use crate::api::annotations::SIDECAR_CPU;
use crate::api::{Level, rules};
use crate::mesh::mode::Plan;
use crate::mesh::report::{Pods, Report, WHOLE_CLUSTER};
use crate::mesh::snapshot::RayPod;

pub fn check_running(report: &mut Report, plan: &Plan) {
    let has_less = |pod: &RayPod| {
        let setup = &pod.setup;
        setup.has_sidecar
            && size::asked_request(plan, setup.machine_cpus) > Some(setup.sidecar_request)
    };
    if plan.level() != Level::Off
        && let Some(pods) = Pods::living(&plan.snapshot, has_less)
    {
        let message = format!(
            "{pods} have sidecars that request less than {SIDECAR_CPU} asks for, such as {}. Either they started before it, or their sidecars were sized otherwise, or a ResourceQuota or a LimitRange bounds CPU.",
            pods.first.setup.sidecar_request
        );
        report.add(&rules::SIDECAR_CPU_NOT_GIVEN, WHOLE_CLUSTER, message);
    }
}
