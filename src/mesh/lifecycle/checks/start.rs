//! Whether a node's start command can be edited, and runs after its sidecar is up.

use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::report::{NodeLocation, Report, key};
use crate::model::istio::{Bypass, DataPlane, sidecar};
use crate::model::ray::{Form, RayNode};

pub fn check(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let data_plane = plan.next_data_plane(location.node);
    if plan.manages(data_plane) {
        ray_start(report, location);
    }
    if data_plane == DataPlane::Sidecar && has_classic_sidecar(plan, location.node) {
        proxy_comes_first(report, location);
        init_before_proxy(report, location);
    }
}

fn ray_start(report: &mut Report, location: &NodeLocation) {
    let (lack, fix) = match location.node.form {
        Form::NotFound => ("has no `ray start`", rules::RAY_START_NOT_FOUND.fix),
        Form::NotEditable => (
            "has a `ray start` that raymesh cannot edit",
            "Run it as a command of its own, or run `$KUBERAY_GEN_RAY_START_CMD` in its place.",
        ),
        Form::Generated | Form::ThroughVariable | Form::Written => return,
    };
    let message =
        format!("The command of {location} {lack}, so Ray may not get its ports and its name.");
    report.add_with_fix(
        &rules::RAY_START_NOT_FOUND,
        &location.container_path(),
        message,
        fix,
    );
}

fn has_classic_sidecar(plan: &Plan, node: &RayNode) -> bool {
    match node.annotations.get(sidecar::NATIVE) {
        Some(native) => native == "false",
        None => !plan.has_native_sidecars(),
    }
}

fn init_before_proxy(report: &mut Report, location: &NodeLocation) {
    let Some(init) = location
        .group
        .as_ref()
        .and_then(|(group, _)| group.network_init.as_ref())
    else {
        return;
    };
    let mut bypasses = location
        .node
        .annotations
        .iter()
        .filter_map(|(name, value)| Bypass::of(name, value));
    let outcome = if init.calls_the_head {
        "STRICT will never let it reach the head"
    } else if bypasses.any(|bypass| !matches!(bypass, Bypass::Inbound(_))) {
        // Excluding outbound traffic is one of Istio's own workarounds for init containers.
        return;
    } else {
        "it can reach nothing that is STRICT, and under Istio's CNI plugin nothing at all"
    };
    let message = format!(
        "Init container {} of {location} runs before a classic sidecar starts, so {outcome}.",
        init.name
    );
    let path = location.pod_path(&format!("spec.initContainers[{}]", init.index));
    report.add(&rules::INIT_BEFORE_PROXY, &path, message);
}

fn proxy_comes_first(report: &mut Report, location: &NodeLocation) {
    if location
        .node
        .annotations
        .get(sidecar::PROXY_CONFIG)
        .is_some_and(|config| sidecar::holds_the_application(config))
    {
        let message = format!(
            "KubeRay takes the first container of {location} for Ray's, and so will not notice when Ray dies."
        );
        report.add(
            &rules::PROXY_COMES_FIRST,
            &key(
                &location.pod_path("metadata.annotations"),
                sidecar::PROXY_CONFIG,
            ),
            message,
        );
    }
}
