//! Checks on KubeRay's operator, where it affects one cluster.
//!
//! If several operators watch a namespace, we cannot tell which one reconciles a cluster. A fault is
//! therefore reported only if all of them have it.

use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::report::Report;
use crate::mesh::snapshot::Snapshot;
use crate::model::istio::{Bypass, DataPlane, MtlsMode};
use crate::model::k8s::Version;
use crate::model::kuberay::Operator;

/// From this release on, KubeRay's probes use the ports in the `ray start` flags, and may be HTTP requests.
const NEWER_PROBES_SINCE: Version = Version::new(1, 6);

pub fn operators(plan: &Plan) -> impl Iterator<Item = &Operator> {
    plan.snapshot.watching_operators()
}

/// The first operator and its fault, if every operator has one.
pub fn common_fault<'a, T>(
    plan: &'a Plan,
    fault: impl Fn(&'a Operator) -> Option<T>,
) -> Option<(&'a Operator, T)> {
    let faults: Option<Vec<_>> = operators(plan)
        .map(|operator| Some((operator, fault(operator)?)))
        .collect();
    faults?.into_iter().next()
}

pub fn has_older_probes(plan: &Plan) -> bool {
    common_fault(plan, |operator| {
        operator
            .version
            .filter(|&version| version < NEWER_PROBES_SINCE)
    })
    .is_some()
}

/// The cluster domain that the operator will give workers, if it differs from raymesh's.
pub fn other_domain(plan: &Plan) -> Option<&str> {
    let is_other = |domain: &&str| !plan.settings.cluster_domain.is(domain);
    common_fault(plan, |operator| {
        operator.cluster_domain.as_deref().filter(is_other)
    })
    .map(|(_, domain)| domain)
}

pub fn check_webhooks(report: &mut Report, plan: &Plan, path: &str) {
    let is_refused = |operator| has_strict_webhooks(operator, &plan.snapshot).then_some(());
    if let Some((operator, ())) = common_fault(plan, is_refused) {
        let message = format!(
            "{operator} serves webhooks on port {}, where STRICT refuses the API server. So Ray resources cannot be applied, nor from KubeRay 1.8 workers created.",
            Operator::WEBHOOK_PORT
        );
        report.add(&rules::OPERATOR_WEBHOOKS_REFUSED, path, message);
    }
}

pub fn has_joined(operator: &Operator) -> bool {
    operator.data_plane != DataPlane::Outside
}

fn has_strict_webhooks(operator: &Operator, snapshot: &Snapshot) -> bool {
    let port = Operator::WEBHOOK_PORT;
    let mut bypasses = operator
        .annotations
        .iter()
        .filter_map(|(name, value)| Bypass::of(name, value));
    operator.serves_webhooks
        && has_joined(operator)
        && !bypasses.any(|bypass| bypass.covers_inbound(port))
        && snapshot
            .policies
            .mtls(&operator.namespace, &operator.labels, port)
            .0
            == MtlsMode::Strict
}
