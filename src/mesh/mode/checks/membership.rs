//! Whether the groups, the running Pods and the next ones, are in the mesh and at the cluster's
//! level.

use crate::api::{Level, annotations, labels, rules};
use crate::mesh::mode::adoption::Adoption;
use crate::mesh::mode::level::Reason;
use crate::mesh::mode::plan::Plan;
use crate::mesh::report::{NodeLocation, Pods, Report, WHOLE_CLUSTER, key, restart_command};
use crate::mesh::snapshot::RayPod;
use crate::model::istio::{DataPlane, OptOut};
use crate::model::kuberay::Paths;
use crate::model::ray::{NodeKind, Role};

pub fn not_adopted(report: &mut Report, plan: &Plan) {
    if let Some(head) = Pods::living(&plan.snapshot, |pod| pod.setup.kind == NodeKind::Head)
        && let Some(setting) = added_opt_out(plan, head.first)
    {
        return opted_out(report, plan, &head, setting);
    }
    let mut message =
        "The head was started without raymesh, so the cluster is left as it is.".to_owned();
    let mut first = "Restart".to_owned();
    if let Adoption::Hindered(hindrance) = &plan.adoption {
        message = format!(
            "The cluster started without raymesh, and is not adopted in place, because {hindrance}."
        );
        if let Some(remedy) = hindrance.remedy() {
            first = format!("{remedy} Or restart");
        }
    }
    let fix = format!(
        "{first} its Pods, which ends running work: {}",
        restart_command(&plan.cluster)
    );
    report.add_with_fix(&rules::NOT_ADOPTED, WHOLE_CLUSTER, message, fix);
}

/// A setting on a Pod that keeps it out of the mesh, although its template would put it in.
fn added_opt_out(plan: &Plan, pod: &RayPod) -> Option<OptOut> {
    let expected =
        plan.next_data_plane(&plan.cluster.group(pod.setup.kind, &pod.setup.group)?.node);
    pod.setup
        .opt_outs
        .iter()
        .copied()
        .find(|setting| !pod.setup.has_sidecar && setting.data_plane() == expected)
}

/// Reports Pods with an opt-out that their template lacks. Replacing them does not help while new
/// Pods get the setting too.
fn opted_out(report: &mut Report, plan: &Plan, pods: &Pods, setting: OptOut) {
    let message = format!(
        "{pods} have {setting}, which their template has not. They are outside the mesh, so their traffic is plaintext, which STRICT refuses."
    );
    let fix = format!(
        "See that KubeRay's defaultPodLabels and defaultPodAnnotations, and other webhooks, do not add it. Then have KubeRay replace them: {}",
        pods.delete_command(&plan.cluster)
    );
    report.add_with_fix(&rules::NO_SIDECAR, WHOLE_CLUSTER, message, fix);
}

pub fn level_kept(report: &mut Report, plan: &Plan) {
    // A cluster that asks for nothing may have started under another default, which is not its
    // owner's doing.
    let is_held = matches!(plan.reason, Reason::RunningPods | Reason::AdoptedPods);
    if is_held && plan.wish.reason != Reason::Sidecars {
        let message = format!(
            "The cluster stays at {} while Pods of that level live, though it would now get {}.",
            plan.level(),
            plan.wish.level
        );
        report.add(&rules::LEVEL_HELD, WHOLE_CLUSTER, message);
    }
}

pub fn not_admitted(report: &mut Report, plan: &Plan) {
    let Some(pods) = Pods::living(&plan.snapshot, |pod| {
        plan.level() != Level::Off && pod.setup.level.is_none() && !plan.has_adopted(pod)
    }) else {
        return stuck_before_sidecar(report, plan);
    };
    let message = match &plan.adoption {
        Adoption::Hindered(hindrance) => format!(
            "{pods} started without raymesh, and the cluster is not adopted in place, because {hindrance}."
        ),
        _ => format!("{pods} started without raymesh, and so on ports that no Service declares."),
    };
    // If raymesh would not patch the replacements either, deleting the Pods is not enough.
    let template = plan
        .cluster
        .group(pods.first.setup.kind, &pods.first.setup.group)
        .map(|group| &group.node);
    let advice = match template {
        Some(node) if labels::is_skipped(&node.labels) => {
            format!("Take the label {} off their group, then have", labels::SKIP)
        }
        Some(node) if !plan.manages(plan.next_data_plane(node)) => {
            "Put their group in the mesh as the head is, then have".to_owned()
        }
        _ => "Have".to_owned(),
    };
    let fix = format!(
        "{advice} KubeRay replace them: {}",
        pods.delete_command(&plan.cluster)
    );
    report.add_with_fix(&rules::POD_NOT_ADMITTED, WHOLE_CLUSTER, message, fix);
}

/// Reports the adopted workers that no object can help, since their sidecars have not started.
fn stuck_before_sidecar(report: &mut Report, plan: &Plan) {
    let head = plan.snapshot.living_head();
    let gcs = head.and_then(|head| head.setup.ray_ports.port(Role::Gcs));
    let labels = &plan.cluster.head.node.labels;
    if gcs.is_some_and(|port| plan.snapshot.refuses_plaintext(labels, port))
        && let Some(pods) = Pods::living(&plan.snapshot, |pod| {
            plan.has_adopted(pod) && pod.awaits_gcs_in_plaintext
        })
    {
        let message = format!(
            "{pods} started without raymesh, and wait for the GCS before their sidecars start, which STRICT refuses."
        );
        let fix = format!(
            "Ray has not run in them, so no work is lost if KubeRay replaces them: {} --field-selector status.phase=Pending",
            restart_command(&plan.cluster)
        );
        report.add_with_fix(&rules::POD_NOT_ADMITTED, WHOLE_CLUSTER, message, fix);
    }
}

pub fn no_sidecar(report: &mut Report, plan: &Plan) {
    let should_have_one = [
        plan.data_plane(),
        plan.next_data_plane(&plan.cluster.head.node),
    ]
    .contains(&DataPlane::Sidecar);
    let Some(pods) = Pods::living(&plan.snapshot, |pod| {
        should_have_one && !pod.setup.has_sidecar
    }) else {
        return;
    };
    if let Some(setting) = added_opt_out(plan, pods.first) {
        return opted_out(report, plan, &pods, setting);
    }
    let message = format!(
        "{pods} started without an Istio sidecar, so their traffic is plaintext, which STRICT refuses."
    );
    let fix = format!(
        "See that Istio injects every group, then have KubeRay replace them: {}",
        pods.delete_command(&plan.cluster)
    );
    report.add_with_fix(&rules::NO_SIDECAR, WHOLE_CLUSTER, message, fix);
}

pub fn next_pod_lacks_sidecar(report: &mut Report, plan: &Plan) {
    let instead = match (
        plan.data_plane(),
        plan.next_data_plane(&plan.cluster.head.node),
    ) {
        (DataPlane::Sidecar, DataPlane::Outside) => "be outside the mesh",
        (DataPlane::Sidecar, DataPlane::Ambient) => "be in ambient mode",
        _ => return,
    };
    let lacking = plan
        .cluster
        .groups()
        .filter(|group| plan.next_data_plane(&group.node) != DataPlane::Sidecar);
    let which = if lacking.count() > plan.cluster.workers.len() {
        "Pod"
    } else {
        "head"
    };
    let message = format!(
        "The running Pods keep their sidecars and their mTLS. By today's labels a new {which} would get no sidecar and {instead}, so it would not work with them."
    );
    report.add(&rules::NEXT_POD_LACKS_SIDECAR, WHOLE_CLUSTER, message);
}

/// Reports a cluster that its running Pods keep under raymesh, in a namespace that the webhooks now
/// skip.
pub fn namespace_not_selected(report: &mut Report, plan: &Plan) {
    if !plan.snapshot.is_selected(&plan.settings) {
        let message = "The Namespace no longer matches raymesh's namespace selector. The running Pods keep working, but a new Pod would not be patched, and so could not reach them.";
        report.add(&rules::NAMESPACE_NOT_SELECTED, WHOLE_CLUSTER, message);
    }
}

pub fn refused_level(report: &mut Report, plan: &Plan, paths: Paths) {
    if let Some((obstacle, asked)) = plan.wish.refusal.zip(plan.overrides.level) {
        let fix = format!(
            "Ask for {}, or remove {}.",
            obstacle.highest_level(),
            annotations::LEVEL
        );
        report.add_with_fix(
            &rules::LEVEL_CANNOT_WORK,
            &key(paths.annotations, annotations::LEVEL),
            format!("Level {asked} cannot work: {obstacle}."),
            fix,
        );
    }
}

/// Reports a group that would not be in the mesh in the same way as the head.
pub fn check_group(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    if location.node.host_network {
        let message = format!(
            "Istio leaves {location} out of the mesh, because it uses hostNetwork. raymesh leaves the whole cluster alone."
        );
        return report.add(
            &rules::HOST_NETWORK,
            &location.pod_path("spec.hostNetwork"),
            message,
        );
    }
    let head = &plan.cluster.head.node;
    // If the running Pods have another data plane than the labels now give, other findings report
    // that.
    if head.host_network || plan.next_data_plane(head) != plan.data_plane() {
        return;
    }
    let (heads, groups) = match (plan.data_plane(), plan.next_data_plane(location.node)) {
        (DataPlane::Outside, DataPlane::Ambient | DataPlane::Sidecar) => {
            ("outside the mesh", "in it")
        }
        (DataPlane::Ambient | DataPlane::Sidecar, DataPlane::Outside) => {
            ("in the mesh", "outside it")
        }
        // A sidecar calls the address of an ambient Pod in plaintext.
        (DataPlane::Sidecar, DataPlane::Ambient) => ("behind a sidecar", "in ambient mode"),
        (DataPlane::Ambient, DataPlane::Sidecar) => ("in ambient mode", "behind a sidecar"),
        _ => return,
    };
    let message =
        format!("The head is {heads} and {location} is {groups}, so STRICT will keep them apart.");
    report.add(
        &rules::MIXED_MEMBERSHIP,
        &location.pod_path("metadata"),
        message,
    );
}
