//! Findings on what the operator, a webhook or Istio's settings have added to the running Pods.

use super::pods::{Pods, WHOLE_CLUSTER};
use crate::api::{Finding, Level};
use crate::checks::report::Report;
use crate::checks::{names, probes, rules};
use crate::plan::{MeshPlan, Obstacle, RayPod};

pub fn obstacles(report: &mut Report, mesh_plan: &MeshPlan) {
    let obstacle_of = |pod: &RayPod| {
        Obstacle::shown_by(pod.setup.evidence, &mesh_plan.plan.cluster)
            .filter(|_| pod.setup.level == Some(Level::L7))
    };
    if let Some(pods) = Pods::living(mesh_plan, |pod| obstacle_of(pod).is_some())
        && let Some(obstacle) = obstacle_of(pods.first)
    {
        report.add(
            &rules::L7_DESPITE_OBSTACLE,
            WHOLE_CLUSTER,
            names::despite_obstacle(&pods.to_string(), obstacle),
        );
    }
}

/// Reports running Pods whose probes STRICT refuses, unless the templates' findings in `written` already do.
pub fn refused_probes(report: &mut Report, mesh_plan: &MeshPlan, written: &[Finding]) {
    let MeshPlan { plan, .. } = mesh_plan;
    let refusal = |pod: &RayPod, whose: &str| {
        let group = plan.cluster.group(pod.setup.kind, &pod.setup.group)?;
        probes::refusal(plan, &group.node.labels, &pod.setup.probed_ports, whose)
    };
    if written.iter().all(|finding| finding.code != rules::PROBE_REFUSED.code)
        && let Some(pods) =
            Pods::living(mesh_plan, |pod| !pod.setup.probed_ports.is_empty() && refusal(pod, "").is_some())
        && let Some(message) = refusal(pods.first, &pods.to_string())
    {
        report.add(&rules::PROBE_REFUSED, WHOLE_CLUSTER, message);
    }
}
