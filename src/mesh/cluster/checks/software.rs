//! Checks on the Ray version and the other software that a resource names.

use crate::api::{Level, rules};
use crate::mesh::mode::{Plan, Reason};
use crate::mesh::peers::checks::source_address;
use crate::mesh::peers::retries_connects;
use crate::mesh::report::{NodeLocation, Report};
use crate::model::istio::DataPlane;
use crate::model::k8s::Version;
use crate::model::kuberay::Paths;
use crate::model::ray::{Mentions, NCCL_COMM_ID, RayVersion, Software};

/// The first Istio whose Envoy waits between attempts to connect.
const RETRIES_SINCE: Version = Version::new(1, 26);

/// The software that one part of a resource mentions, and that part's path.
type Part<'a> = (&'a Mentions, String);

pub fn check_cluster(report: &mut Report, plan: &Plan, locations: &[NodeLocation], paths: Paths) {
    too_old(report, plan, locations, paths);
    let mut parts: Vec<Part> = vec![
        (&plan.snapshot.job.mentions, format!("{}.", paths.owner)),
        (&plan.snapshot.serve.mentions, format!("{}.", paths.owner)),
        (&plan.cluster.mentions, format!("{}.", paths.cluster)),
    ];
    parts.extend(
        locations
            .iter()
            .map(|location| (&location.node.mentions, location.pod_path(""))),
    );
    let mut in_name = Mentions::default();
    in_name.scan(plan.cluster.chosen_name(), || "name".to_owned());
    parts.push((&in_name, "metadata.".to_owned()));
    check_mentions(report, plan, &parts);
    istio_cannot_retry(report, plan, paths);
}

fn istio_cannot_retry(report: &mut Report, plan: &Plan, paths: Paths) {
    let Some(istio) = plan
        .snapshot
        .control_plane()
        .and_then(|istiod| istiod.proxy_version)
    else {
        return;
    };
    if retries_connects(plan) && istio < RETRIES_SINCE {
        let message = format!(
            "The sidecars are from Istio {istio}, which cannot retry a connect. LightGBM, and any other software that calls a peer before it listens, will hang."
        );
        report.add(&rules::ISTIO_CANNOT_RETRY, paths.cluster, message);
    }
}

/// Checks a RayJob that selects an existing cluster, and so cannot influence that cluster's level.
pub(super) fn check_job(report: &mut Report, plan: &Plan, job: &Mentions, paths: Paths) {
    if !plan.cluster.is_guessed {
        check_mentions(report, plan, &[(job, format!("{}.", paths.owner))]);
    }
}

fn check_mentions(report: &mut Report, plan: &Plan, parts: &[Part]) {
    let needing_an_ip = parts.iter().find_map(|(mentions, parent)| {
        let (software, field) = mentions.software.as_ref()?;
        Some((*software, format!("{parent}{field}")))
    });
    if let Some((software, path)) = needing_an_ip {
        needs_an_ip(report, plan, software, &path);
    }
    if plan.data_plane() != DataPlane::Sidecar || plan.cluster.workers.is_empty() {
        return;
    }
    if !retries_connects(plan) {
        connects_before_listen(report, plan, parts);
    }
    if let Some(path) = first_path(parts, |mentions| mentions.lightgbm.as_ref()) {
        source_address::check_lightgbm(report, plan, &path);
    }
    if let Some(path) = first_path(parts, |mentions| mentions.xgboost.as_ref()) {
        source_address::check_xgboost(report, plan, &path);
    }
}

/// The full path of the first field with one kind of mention.
fn first_path(parts: &[Part], field: fn(&Mentions) -> Option<&String>) -> Option<String> {
    parts
        .iter()
        .find_map(|(mentions, parent)| Some(format!("{parent}{}", field(mentions)?)))
}

fn needs_an_ip(report: &mut Report, plan: &Plan, software: Software, path: &str) {
    if plan.level() != Level::L7 {
        return;
    }
    let message = format!(
        "At level l7 Ray advertises a name. {software} takes that for an IP, so {}.",
        software.failure()
    );
    let fix = match (&plan.reason, plan.no_envoy_filter()) {
        (Reason::TooLargeForMtls, Some(cause)) => format!("{} Then it gets level mtls.", cause.remedy()),
        _ => "Annotate the cluster with raymesh.dev/level: mtls, which takes effect once its Pods are gone."
            .to_owned(),
    };
    report.add_with_fix(&rules::SOFTWARE_NEEDS_AN_IP, path, message, fix);
}

fn connects_before_listen(report: &mut Report, plan: &Plan, parts: &[Part]) {
    if let Some(path) = first_path(parts, |mentions| mentions.nccl_comm_id.as_ref()) {
        let message = format!(
            "With {NCCL_COMM_ID}, a rank may call rank 0 before it listens. Its sidecar accepts the call and loses the message, so every rank hangs."
        );
        let fix = "Remove it, so that rank 0 listens before the others learn its address.";
        report.add_with_fix(&rules::CONNECTS_BEFORE_LISTEN, &path, message, fix);
    }
    // At other levels LightGBM fails before it connects, and without an EnvoyFilter it cannot
    // connect at all.
    let lightgbm_connects = plan.level() == Level::Mtls && plan.transport().has_envoy_filter();
    if lightgbm_connects
        && let Some(path) = first_path(parts, |mentions| mentions.lightgbm.as_ref())
    {
        let message = "A rank of LightGBM may call another before that listens. Its sidecar accepts the call, so it never retries, and both hang.";
        report.add(&rules::CONNECTS_BEFORE_LISTEN, &path, message);
    }
}

fn too_old(report: &mut Report, plan: &Plan, locations: &[NodeLocation], paths: Paths) {
    let oldest = RayVersion::OLDEST_SUPPORTED;
    let old = locations
        .iter()
        .find_map(|location| match location.node.version {
            RayVersion::Certain(ray) if ray < oldest => Some((
                format!("The image of {location} holds Ray {ray}"),
                format!("{}.image", location.container_path()),
            )),
            RayVersion::Claimed(ray) if ray < oldest => Some((
                format!("rayVersion says {ray}"),
                format!("{}.rayVersion", paths.cluster),
            )),
            _ => None,
        });
    if let Some((sign, path)) = old
        && plan.level().pins_ports()
    {
        let message = format!(
            "{sign}, and raymesh supports Ray from {oldest}. It leaves out the flags that this Ray lacks, and is untested with it."
        );
        report.add(&rules::RAY_TOO_OLD, &path, message);
    }
}
