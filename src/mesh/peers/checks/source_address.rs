//! Checks that the nodes which are to see their callers' addresses do, and that XGBoost has them.

use crate::api::annotations::KEEP_SOURCE_ADDRESS;
use crate::api::{Level, rules};
use crate::mesh::mode::Plan;
use crate::mesh::peers::source_address::{gets_tproxy, is_asked_for, refusing_standard};
use crate::mesh::report::{NodeLocation, Pods, Report, WHOLE_CLUSTER, key};
use crate::model::istio::sidecar::{INTERCEPTION, TPROXY};
use crate::model::k8s::pod_security;
use crate::model::kuberay::Paths;
use crate::model::ray::{NodeKind, RayNode};

const EFFECT: &str =
    "Servers there see every caller as 127.0.0.6, so XGBoost cannot train across Pods.";

/// Reports what keeps the next Pods from the TPROXY that the user asks for.
pub fn check(report: &mut Report, plan: &Plan, locations: &[NodeLocation], paths: Paths) {
    if !is_asked_for(plan, NodeKind::Head) {
        return;
    }
    let (rule, asked_at) = (
        &rules::SOURCE_ADDRESS_LOST,
        key(paths.annotations, KEEP_SOURCE_ADDRESS),
    );
    if let Some(standard) = refusing_standard(plan) {
        let message = format!(
            "Pod Security `{standard}` would refuse the sidecar that {KEEP_SOURCE_ADDRESS} asks for, which runs as root with NET_ADMIN, so the Pods start with the usual one. {EFFECT}"
        );
        return report.add_with_fix(rule, &asked_at, message, allow_privilege());
    }
    for location in locations {
        if !is_asked_for(plan, location.node.kind) {
            continue;
        }
        match own_mode(location.node) {
            Some(TPROXY) => {}
            Some(mode) => {
                let path = key(&location.pod_path("metadata.annotations"), INTERCEPTION);
                let message = format!(
                    "The interception mode of {location} is `{mode}`, which outranks {KEEP_SOURCE_ADDRESS}. {EFFECT}"
                );
                report.add_with_fix(rule, &path, message, "Remove it from the template.");
            }
            None if plan.level() == Level::Off => {
                let message = format!(
                    "{KEEP_SOURCE_ADDRESS} does nothing for {location} at level off. {EFFECT}"
                );
                let fix = format!("Annotate its Pod template with {INTERCEPTION}: {TPROXY}.");
                report.add_with_fix(rule, &asked_at, message, fix);
            }
            None => {}
        }
    }
}

/// Reports the Pods that started without the TPROXY which their replacements would get.
pub fn check_running(report: &mut Report, plan: &Plan) {
    let lacking = Pods::living(&plan.snapshot, |pod| {
        let setup = &pod.setup;
        let group = plan.cluster.group(setup.kind, &setup.group);
        setup.has_sidecar
            && !setup.sees_source_address
            && gets_tproxy(plan, setup.kind)
            && group.is_some_and(|group| own_mode(&group.node).is_none())
    });
    if let Some(pods) = lacking
        && plan.level() != Level::Off
    {
        let message = format!("{pods} started without {TPROXY}. {EFFECT}");
        let fix = format!(
            "Replace them between jobs: {}",
            pods.delete_command(&plan.cluster)
        );
        report.add_with_fix(&rules::SOURCE_ADDRESS_LOST, WHOLE_CLUSTER, message, fix);
    }
}

/// Warns of XGBoost, which `path` mentions, unless the user has seen to the head. Ray Train starts
/// the tracker there.
pub fn check_xgboost(report: &mut Report, plan: &Plan, path: &str) {
    let running_head = plan.snapshot.living_head();
    if is_asked_for(plan, NodeKind::Head)
        || own_mode(&plan.cluster.head.node) == Some(TPROXY)
        || running_head.is_some_and(|head| head.setup.sees_source_address)
    {
        return;
    }
    let rule = &rules::XGBOOST_NEEDS_SOURCE_ADDRESS;
    let message = "XGBoost's tracker hands on the address that it sees, which behind a sidecar is 127.0.0.6, so XGBoost cannot train across Pods.";
    match refusing_standard(plan) {
        Some(_) => report.add_with_fix(
            rule,
            path,
            message,
            format!("{} {}", rule.fix, allow_privilege()),
        ),
        None => report.add(rule, path, message),
    }
}

/// Warns of LightGBM, which `path` mentions, on workers in TPROXY mode. Their sidecar holds an early
/// call on the server's own port, which LightGBM then cannot bind, since it lacks `SO_REUSEADDR`.
pub fn check_lightgbm(report: &mut Report, plan: &Plan, path: &str) {
    let has_tproxy = |node| match own_mode(node) {
        Some(mode) => mode == TPROXY,
        None => gets_tproxy(plan, NodeKind::Worker),
    };
    if plan
        .cluster
        .workers
        .iter()
        .any(|group| has_tproxy(&group.node))
    {
        let message = format!(
            "A rank of LightGBM may be called before it listens. In {TPROXY} mode its sidecar then holds the port, and the rank fails to bind it."
        );
        let fix =
            format!("Keep the workers out of that mode, as {KEEP_SOURCE_ADDRESS}: head does.");
        report.add_with_fix(&rules::CONNECTS_BEFORE_LISTEN, path, message, fix);
    }
}

fn own_mode(node: &RayNode) -> Option<&str> {
    Some(node.annotations.get(INTERCEPTION)?.as_str())
}

fn allow_privilege() -> String {
    format!(
        "Run the cluster in a Namespace with the label {}: privileged.",
        pod_security::ENFORCE
    )
}
