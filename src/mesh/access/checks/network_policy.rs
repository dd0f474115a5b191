//! Whether KubeRay's NetworkPolicies let the mesh through.

use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::report::{NodeLocation, Report};
use crate::model::istio::DataPlane;
use crate::model::kuberay::HBONE;
use crate::model::ray::NodeKind;

/// `root` is the path of the cluster's spec.
pub fn check(report: &mut Report, plan: &Plan, locations: &[NodeLocation], root: &str) {
    let path = format!("{root}.networkPolicy");
    let mut groups = locations
        .iter()
        .filter_map(|location| Some((location, location.group.as_ref()?.0.denied)));
    match plan.data_plane() {
        DataPlane::Sidecar => {
            let Some((location, denied)) = groups.find(|(_, denied)| denied.dns || denied.istiod)
            else {
                return;
            };
            let needs = match (denied.dns, denied.istiod) {
                (true, true) => "DNS and istiod",
                (true, false) => "DNS",
                (false, _) => "istiod",
            };
            let message = format!(
                "KubeRay's NetworkPolicy for {location} denies egress to {needs}, which its sidecar needs."
            );
            report.add(&rules::EGRESS_DENIED, &path, message);
        }
        DataPlane::Ambient => {
            let has_submitter = |location: &NodeLocation| {
                location.node.kind == NodeKind::Head && plan.snapshot.job.submitter.is_some()
            };
            let is_cut_off = groups.find(|(location, denied)| {
                denied.hbone && (denied.has_own_ingress || has_submitter(location))
            });
            let Some((location, _)) = is_cut_off else {
                return;
            };
            let callers = if has_submitter(location) {
                "the submitter"
            } else {
                "its callers"
            };
            let message = format!(
                "KubeRay's NetworkPolicy for {location} lets {callers} in on other ports than {HBONE}, and in ambient mode every call arrives on that one."
            );
            report.add(&rules::HBONE_DENIED, &path, message);
        }
        DataPlane::Outside => {}
    }
}
