//! Checks on KubeRay's operator, where it affects one cluster.
//!
//! If several operators watch a namespace, we cannot tell which one reconciles a cluster. A fault
//! is therefore reported only if all of them have it.

use crate::api::rules;
use crate::mesh::mode::Plan;
use crate::mesh::report::Report;
use crate::mesh::snapshot::Snapshot;
use crate::model::istio::{Bypass, DataPlane};
use crate::model::k8s::Version;
use crate::model::kuberay::Operator;

/// From this release on, KubeRay's probes use the ports in the `ray start` flags, and may be HTTP
/// requests.
const NEWER_PROBES_SINCE: Version = Version::new(1, 6);

pub fn operators(plan: &Plan) -> impl Iterator<Item = &Operator> {
    plan.snapshot.watching_operators()
}

/// The first operator, if every operator has the fault.
pub fn first_if_all(plan: &Plan, has_fault: impl Fn(&Operator) -> bool) -> Option<&Operator> {
    if operators(plan).all(has_fault) {
        operators(plan).next()
    } else {
        None
    }
}

pub(super) fn has_older_probes(plan: &Plan) -> bool {
    let is_older = |operator: &Operator| {
        operator
            .version
            .is_some_and(|version| version < NEWER_PROBES_SINCE)
    };
    first_if_all(plan, is_older).is_some()
}

/// The cluster domain that the operator will give workers, if it differs from raymesh's.
pub fn other_domain(plan: &Plan) -> Option<&str> {
    let has_another = |operator: &Operator| {
        let domain = operator.cluster_domain.as_deref();
        domain.is_some_and(|domain| !plan.settings.cluster_domain.is(domain))
    };
    first_if_all(plan, has_another)?.cluster_domain.as_deref()
}

pub fn check_webhooks(report: &mut Report, plan: &Plan, path: &str) {
    let is_refused = |operator: &Operator| has_strict_webhooks(operator, &plan.snapshot);
    if let Some(operator) = first_if_all(plan, is_refused) {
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
        && snapshot.refuses_plaintext_in(&operator.namespace, &operator.labels, port)
}
