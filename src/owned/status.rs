//! A cluster's status.

use std::sync::Arc;

use super::{MeshService, coverage};
use crate::api::{Condition, Finding, Head, Level, NameStyle, NodeCounts, Severity, Status};
use crate::checks::{self, Rule, Running};
use crate::plan::{MeshContext, Plan, RayPod};
use crate::ray::NodeKind;

/// More would bury the first, and make the object grow with the cluster.
const MAX_FINDINGS: usize = 32;

const SUSPENDED: &str = "Suspended";
const NO_HEAD: &str = "NoHead";
const HEAD_NOT_READY: &str = "HeadNotReady";

/// What the status depends on, besides the plan.
pub struct Observed<'a> {
    pub pods: &'a [Arc<RayPod>],
    pub mesh: &'a MeshContext,
    pub service: Option<&'a MeshService<'a>>,
    /// Why an object that raymesh owns is not as it should be.
    pub write_failure: Option<String>,
    pub previous: Option<&'a Status>,
    /// The RayCluster's copy of `Ready`, which remembers its time if the `RayMesh` is lost.
    pub previous_on_cluster: Option<&'a Condition>,
    /// In RFC 3339.
    pub now: &'a str,
}

pub fn status(plan: &Plan, observed: &Observed) -> Status {
    let living: Vec<&RayPod> =
        observed.pods.iter().map(AsRef::as_ref).filter(|pod| pod.is_living()).collect();
    let head = living.iter().copied().find(|pod| pod.kind == NodeKind::Head);
    let count = |test: fn(&RayPod) -> bool| {
        living.iter().filter(|pod| test(pod)).count().try_into().unwrap_or(u32::MAX)
    };

    let ports = observed.service.iter().flat_map(|service| service.ports.keys().copied()).collect();
    let peers = plan.peers(observed.pods);
    let all = checks::live(&Running {
        plan,
        mesh: observed.mesh,
        living: &living,
        peers: &peers,
        mesh_service_ports: &ports,
    });
    let mut findings = checks::without_ignored(
        all.clone(),
        [&plan.cluster.meta].into_iter().chain(plan.facts.namespace.as_deref()),
    );
    // Ignoring a finding takes it off the list, but cannot make plaintext Ready.
    let by_rule = |finding: &'_ Finding| Rule::coded(&finding.code)?.unready;
    let is_heeded_error =
        |finding: &Finding| finding.severity == Severity::Error && findings.contains(finding);
    let blocker = all.iter().find_map(|finding| {
        Some((by_rule(finding).or(is_heeded_error(finding).then_some("Invalid"))?, finding))
    });
    let previous = |type_| observed.previous.and_then(|status| status.condition(type_));
    let (ready_type, covered_type) = (Condition::READY, Condition::UNPINNED_PORTS_COVERED);
    let conditions = vec![
        ready(plan, head, blocker, observed).into_condition(
            ready_type,
            previous(ready_type).or(observed.previous_on_cluster),
            observed.now,
        ),
        coverage::state(plan, observed, &all).into_condition(
            covered_type,
            previous(covered_type),
            observed.now,
        ),
    ];
    findings.truncate(MAX_FINDINGS);
    Status {
        level: plan.level(),
        level_reason: plan.decision.reason.to_string(),
        head: head_addresses(plan, head),
        nodes: NodeCounts {
            total: count(|_| true),
            admitted: count(|pod| pod.level.is_some()),
            ready: count(|pod| pod.is_ready),
        },
        conditions,
        findings,
    }
}

fn head_addresses(plan: &Plan, head: Option<&RayPod>) -> Head {
    let pod_ip = head.and_then(RayPod::ip);
    let service_ip = plan.facts.service_named(&plan.cluster.head_service_name()).and_then(|service| {
        if service.is_headless() {
            pod_ip.clone()
        } else {
            Some(service.spec.cluster_ip.clone()).filter(|ip| !ip.is_empty())
        }
    });
    let fqdn = head.filter(|head| head.level.is_some()).and_then(|head| match &head.hostname {
        Some(hostname) => plan.names.fqdn(hostname, &plan.names.service),
        None if plan.overrides.names == NameStyle::DashedIp => plan.names.dashed_ip_fqdn(&head.ip()?),
        None => None,
    });
    Head { pod_ip, service_ip, fqdn }
}

fn ready(
    plan: &Plan,
    head: Option<&RayPod>,
    blocker: Option<(&'static str, &Finding)>,
    observed: &Observed,
) -> State {
    match (&observed.write_failure, blocker, head) {
        (Some(failure), _, _) => State::no("WriteFailed", failure),
        (_, Some((reason, finding)), _) => State::of_finding(reason, finding),
        (_, _, None) if plan.cluster.is_suspended => State::no(SUSPENDED, "The cluster is suspended."),
        (_, _, None) => State::no(NO_HEAD, "The cluster has no head Pod yet."),
        (_, _, Some(head)) if !head.is_ready => {
            State::no(HEAD_NOT_READY, format!("Pod {} is not ready.", head.name))
        }
        _ if plan.level() == Level::Off => {
            State::yes("Unmanaged", format!("raymesh changes nothing: {}.", plan.decision.reason))
        }
        _ => State::yes(
            "InPlace",
            format!("Names, ports and protocols are in place at level {}.", plan.level()),
        ),
    }
}

/// False for the states that every cluster passes through, which deserve no Event.
pub fn is_noteworthy(ready: &Condition) -> bool {
    ![SUSPENDED, NO_HEAD, HEAD_NOT_READY].contains(&ready.reason.as_str())
}

/// A condition without its history.
pub(super) struct State {
    is_true: bool,
    reason: &'static str,
    message: String,
}

impl State {
    pub fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_true: true, reason, message: message.into() }
    }

    pub fn no(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_true: false, reason, message: message.into() }
    }

    pub fn of_finding(reason: &'static str, finding: &Finding) -> Self {
        Self::no(reason, format!("{}: {} {}", finding.code, finding.message, finding.fix))
    }

    fn into_condition(self, type_: &str, previous: Option<&Condition>, now: &str) -> Condition {
        let since = previous
            .filter(|previous| previous.is_true() == self.is_true)
            .map(|previous| previous.last_transition_time.as_str());
        Condition {
            type_: type_.to_owned(),
            status: if self.is_true { "True" } else { "False" }.to_owned(),
            reason: self.reason.to_owned(),
            message: self.message,
            last_transition_time: since.unwrap_or(now).to_owned(),
        }
    }
}
