//! Whether the name that a node advertises is one that the others can call.

use std::collections::HashSet;

use super::address;
use crate::api::{Level, rules};
use crate::mesh::mode::{Obstacle, Plan};
use crate::mesh::report::{NodeLocation, Pods, Report, WHOLE_CLUSTER};
use crate::mesh::snapshot::{NewPod, RayPod};
use crate::model::kuberay::Autoscaler;
use crate::model::ray::{Address, Flag};

pub fn check_pod(report: &mut Report, plan: &Plan, location: &NodeLocation, pod: NewPod) {
    advertised_name(report, plan, location);
    address::check(report, plan, location);
    if let Some(domain) = &pod.node.kuberays_domain {
        check_domain(
            report,
            plan,
            domain,
            &format!("{}.env", location.container_path()),
        );
    }
    if plan.level() == Level::L7
        && let Some(obstacle) = Obstacle::shown_by(plan.snapshot.overrides_of(pod), &plan.cluster)
    {
        report.add(
            &rules::L7_DESPITE_OBSTACLE,
            "spec",
            despite_obstacle("This Pod", obstacle),
        );
    }
}

fn despite_obstacle(pods: &str, obstacle: Obstacle) -> String {
    format!(
        "{pods} came too late to keep the cluster from level l7, which cannot work: {obstacle}."
    )
}

/// Reports that KubeRay's cluster domain differs from raymesh's. A head Pod does not reveal
/// KubeRay's domain, so the head's name always uses raymesh's, as do the Istio rules.
pub fn check_domain(report: &mut Report, plan: &Plan, kuberays: &str, path: &str) {
    let ours = &plan.settings.cluster_domain;
    if ours.is(kuberays) || !(plan.level() == Level::L7 || plan.transport().has_istio_rules()) {
        return;
    }
    let wrong = if plan.level() == Level::L7 {
        "The head's name and Istio's rules"
    } else {
        "Istio's rules"
    };
    let message = format!(
        "KubeRay has the cluster domain {kuberays}, and raymesh has {ours}. {wrong} are in raymesh's."
    );
    let fix = format!(
        "Run raymesh with --cluster-domain={kuberays}, or correct the operator's CLUSTER_DOMAIN. Then restart the cluster's Pods."
    );
    report.add_with_fix(&rules::DOMAIN_DISAGREES, path, message, fix);
}

/// Checks that a Pod advertises its own DNS name. A name that the shell expands at run time is not
/// checked.
fn advertised_name(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let node = location.node;
    let Some(advertised) = node.flags.get(Flag::NodeIpAddress) else {
        return;
    };
    if node.address != Address::Name || advertised.contains(['$', '`']) {
        return;
    }
    let own = node
        .hostname
        .as_ref()
        .zip(node.subdomain.as_ref())
        .and_then(|(hostname, subdomain)| plan.names.of_pod(node).fqdn(hostname, subdomain));
    let is_own = own.as_ref().is_some_and(|own| {
        format!("{own}.").starts_with(&format!("{}.", advertised.trim_end_matches('.')))
    });
    if !is_own {
        let own = own.unwrap_or_else(|| "none".to_owned());
        let message = format!(
            "This Pod advertises {advertised}, but its own name is {own}. The head will declare it dead."
        );
        report.add(&rules::NAME_NOT_ITS_OWN, "spec.hostname", message);
    }
}

pub fn check_service_name(report: &mut Report, plan: &Plan) {
    let name = &plan.names.service;
    if plan.level() != Level::Off && plan.snapshot.is_mesh_name_taken() {
        report.add(
            &rules::SERVICE_NAME_TAKEN,
            "metadata.name",
            format!("Service {name} is not raymesh's, so the nodes' names will not resolve."),
        );
    }
}

pub fn check_group(report: &mut Report, plan: &Plan, location: &NodeLocation) {
    let Some((group, _)) = &location.group else {
        return;
    };
    address::check(report, plan, location);
    if group.shares_a_hostname() {
        report.add(
            &rules::SHARED_HOSTNAME,
            &location.pod_path("spec.hostname"),
            format!("Every Pod of {location} has the same hostname, so calls to it can reach the wrong one."),
        );
    }
    if location.node.address == Address::Name && plan.cluster.autoscaler == Some(Autoscaler::V1) {
        let message = format!(
            "Autoscaler v1 knows nodes by Pod IP, and {location} advertises a name, so idle nodes will never be removed."
        );
        report.add(
            &rules::NAMES_WITH_AUTOSCALER_V1,
            &location.flag_path(Flag::NodeIpAddress),
            message,
        );
    }
}

/// Reports running Pods at `l7` to which the operator or a webhook has added something that rules
/// it out.
pub fn check_running(report: &mut Report, plan: &Plan) {
    duplicate_names(report, plan);
    let obstacle_of = |pod: &RayPod| match pod.setup.level {
        Some(Level::L7) => Obstacle::shown_by(pod.setup.pod_overrides, &plan.cluster),
        _ => None,
    };
    if let Some(pods) = Pods::living(&plan.snapshot, |pod| obstacle_of(pod).is_some())
        && let Some(obstacle) = obstacle_of(pods.first)
    {
        report.add(
            &rules::L7_DESPITE_OBSTACLE,
            WHOLE_CLUSTER,
            despite_obstacle(&pods.to_string(), obstacle),
        );
    }
}

/// Reports Pods that advertise an earlier Pod's name, as those can that were created at one moment.
fn duplicate_names(report: &mut Report, plan: &Plan) {
    if plan.level() != Level::L7 {
        return;
    }
    let mut seen = HashSet::new();
    let is_duplicate = |pod: &RayPod| pod.hostname.clone().is_some_and(|name| !seen.insert(name));
    if let Some(pods) = Pods::living(&plan.snapshot, is_duplicate) {
        let message =
            format!("{pods} advertise another node's name, so calls reach the wrong node.");
        let fix = format!(
            "Remove any fixed `hostname`, or use `raymesh.dev/names: unique`. Then run: {}",
            pods.delete_command(&plan.cluster)
        );
        report.add_with_fix(&rules::L7_DESPITE_OBSTACLE, WHOLE_CLUSTER, message, fix);
    }
}
