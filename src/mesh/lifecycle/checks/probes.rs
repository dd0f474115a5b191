//! Whether the kubelet's probes work. The kubelet has no identity in the mesh, so Istio's injector
//! has to rewrite the probes.

use super::operator;
use crate::api::{Finding, rules};
use crate::mesh::mode::Plan;
use crate::mesh::ports::checks::conflicts;
use crate::mesh::report::{NodeLocation, Pods, Report, WHOLE_CLUSTER, key};
use crate::mesh::snapshot::RayPod;
use crate::model::istio::{DataPlane, sidecar};
use crate::model::k8s::{Map, PortSet};
use crate::model::ray::{RayNode, Role};

pub fn check_group(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let node = location.node;
    let has_older_probes = operator::has_older_probes(plan);
    if has_older_probes && !node.has_own_probes {
        for role in [Role::AgentHttp, Role::Dashboard] {
            conflicts::assumed_port(report, location, role, "KubeRay's probes before 1.6");
        }
    }
    if forbids_rewriting(node) && plan.next_data_plane(node) == DataPlane::Sidecar {
        let kuberays = match &location.group {
            Some((group, _)) if !has_older_probes => group.kuberays_probe,
            _ => None,
        };
        refused(
            report,
            plan,
            location,
            &node.probed_through_sidecar(kuberays),
        );
    }
}

/// Checks a Pod's probes. Once its sidecar is injected, this also detects that probe rewriting is
/// off for the whole mesh.
pub fn check_pod(report: &mut Report, plan: &Plan, location: &NodeLocation, has_sidecar: bool) {
    let node = location.node;
    if has_sidecar || (forbids_rewriting(node) && plan.next_data_plane(node) == DataPlane::Sidecar)
    {
        refused(report, plan, location, &node.probed_through_sidecar(None));
    }
}

fn forbids_rewriting(node: &RayNode) -> bool {
    node.annotations
        .get(sidecar::REWRITE_PROBES)
        .is_some_and(|value| sidecar::is_false(value))
}

fn refused(report: &mut Report, plan: &Plan, location: &NodeLocation, probed: &PortSet) {
    if let Some(message) = refusal(plan, &location.node.labels, probed, &location.to_string()) {
        let path = key(
            &location.pod_path("metadata.annotations"),
            sidecar::REWRITE_PROBES,
        );
        report.add(&rules::PROBE_REFUSED, &path, message);
    }
}

/// The finding's message, if STRICT applies to one of the `probed` ports of a Pod with these
/// labels.
fn refusal(plan: &Plan, labels: &Map, probed: &PortSet, whose: &str) -> Option<String> {
    let port = probed
        .iter()
        .find(|&port| plan.snapshot.refuses_plaintext(labels, port))?;
    Some(format!(
        "Istio does not rewrite the probes of {whose}, so STRICT refuses the kubelet on port {port}, and Ray never counts as healthy."
    ))
}

/// Reports running Pods whose probes STRICT refuses, unless the templates' findings in `written`
/// already do.
pub fn check_running(report: &mut Report, plan: &Plan, written: &[Finding]) {
    let refusal = |pod: &RayPod, whose: &str| {
        let group = plan.cluster.group(pod.setup.kind, &pod.setup.group)?;
        refusal(plan, &group.node.labels, &pod.setup.probed_ports, whose)
    };
    if written
        .iter()
        .all(|finding| finding.code != rules::PROBE_REFUSED.code)
        && let Some(pods) = Pods::living(&plan.snapshot, |pod| {
            !pod.setup.probed_ports.is_empty() && refusal(pod, "").is_some()
        })
        && let Some(message) = refusal(pods.first, &pods.to_string())
    {
        report.add(&rules::PROBE_REFUSED, WHOLE_CLUSTER, message);
    }
}
