//! A cluster's status.

use std::collections::BTreeSet;

use super::plan::ClusterPlan;
use super::{adopted, checks};
use crate::api::rules;
use crate::api::{
    Condition, Finding, Head, Level, NameStyle, NodeCounts, Refused, Status, Transport,
};
use crate::mesh::access::isolated;

use crate::mesh::mode::Plan;
use crate::mesh::objects::ConditionState;
use crate::mesh::peers::coverage;
use crate::mesh::report;
use crate::mesh::snapshot::RayPod;
use crate::model::istio::IstioKind;

/// The most findings in a status. More would bury the first, and make the object grow with the
/// cluster.
const MAX_FINDINGS: usize = 32;

const SUSPENDED: &str = "Suspended";
const DELETING: &str = "Deleting";
const NO_HEAD: &str = "NoHead";
const HEAD_NOT_READY: &str = "HeadNotReady";

/// The status that applies once the cluster's objects are written, without the conditions'
/// transition times.
#[derive(Debug)]
pub struct DesiredStatus {
    pub level: Level,
    pub level_reason: String,
    pub findings: Vec<Finding>,
    transport: Transport,
    head: Head,
    nodes: NodeCounts,
    ready: ConditionState,
    coverage: ConditionState,
    isolated: ConditionState,
    adopted: Option<ConditionState>,
}

/// The inputs from which each condition's `lastTransitionTime` is computed.
#[derive(Default)]
pub struct History<'a> {
    pub previous: Option<&'a Status>,
    /// The RayCluster's copy of `Ready`, which preserves the transition time if the `RayMesh` is
    /// deleted.
    pub ready_on_cluster: Option<&'a Condition>,
    /// The current time, in RFC 3339.
    pub now: &'a str,
}

impl DesiredStatus {
    pub fn of(cluster_plan: &ClusterPlan) -> Self {
        let plan = &cluster_plan.plan;
        let head = plan.snapshot.living_head();
        let count = |test: fn(&RayPod) -> bool| {
            plan.snapshot
                .living()
                .filter(|pod| test(pod))
                .count()
                .try_into()
                .unwrap_or(u32::MAX)
        };

        let all = checks::live(cluster_plan);
        let mut findings = report::without_ignored(all.clone(), &plan.snapshot, &plan.cluster.meta);
        let heeded: BTreeSet<&str> = findings
            .iter()
            .map(|finding| finding.code.as_str())
            .collect();
        let blocker = all.iter().find_map(|finding| {
            let is_ignored = !heeded.contains(finding.code.as_str());
            let reason = rules::effect_of(finding).on_ready(is_ignored)?;
            Some(ConditionState::of_finding(reason, finding))
        });
        findings.truncate(MAX_FINDINGS);
        let mut status = Self {
            level: plan.level(),
            level_reason: plan.reason.to_string(),
            findings,
            transport: plan.transport(),
            head: head_addresses(plan, head),
            nodes: NodeCounts {
                total: count(|_| true),
                admitted: count(|pod| pod.setup.level.is_some()),
                ready: count(|pod| pod.is_ready),
            },
            ready: blocker.unwrap_or_else(|| readiness(plan, head)),
            coverage: coverage::state(plan, &cluster_plan.collisions, &all),
            isolated: isolated::state(plan, cluster_plan.isolation.as_ref()),
            adopted: adopted::state(plan),
        };
        if let Some(adopting) = status.adopted.as_ref().filter(|state| !state.is_true) {
            for state in [&mut status.ready, &mut status.coverage] {
                withdraw(state, adopting);
            }
        }
        status.record_absent_kinds(plan);
        if let Some(overflow) = &plan.snapshot.overflow {
            // A finding could be about an object that is only missing from the cache.
            status.findings.clear();
            let message = format!(
                "{overflow}, so it changes nothing for this cluster, and postpones its new Pods. Delete objects there, or raise raymesh's memory limit."
            );
            status.record(ConditionState::no("CacheFull", message));
        }
        if plan.snapshot.is_being_deleted() {
            status.record(ConditionState::no(
                DELETING,
                "The cluster is being deleted.",
            ));
        }
        status
    }

    fn record_absent_kinds(&mut self, plan: &Plan) {
        let plural = |kind: &IstioKind| kind.coordinates()[3];
        let absent = plan.snapshot.absent_kinds.keys();
        let unread = absent.filter(|&&kind| plan.snapshot.may_not_read(kind));
        let unread = BTreeSet::from_iter(unread.map(plural));
        if !unread.is_empty() {
            return self.record_stale_cache(&Vec::from_iter(unread).join(", "));
        }
        let missing = [IstioKind::DestinationRule, IstioKind::VirtualService]
            .into_iter()
            .find(|&kind| plan.snapshot.lacks(kind));
        if let Some(kind) = missing
            && self.transport.has_istio_rules()
        {
            let message = format!(
                "The API server does not serve {}, without which calls between nodes can be plaintext or run twice. Install Istio's CRDs.",
                plural(&kind)
            );
            for state in [&mut self.ready, &mut self.coverage] {
                withdraw(state, &ConditionState::no("CrdMissing", &message));
            }
        }
    }

    /// Sets the conditions that depend on the owned objects to false, since one of those is not as it
    /// should be.
    pub fn record_write_failure(&mut self, reason: &'static str, message: &str) {
        self.ready = ConditionState::no(reason, message);
        if self.transport.has_envoy_filter() {
            self.coverage = self.ready.clone();
        }
        for state in [&mut self.isolated].into_iter().chain(&mut self.adopted) {
            withdraw(state, &self.ready);
        }
    }

    /// Sets the conditions to false, since the watches on these resources do not work.
    pub fn record_stale_cache(&mut self, resources: &str) {
        let message = format!(
            "raymesh cannot watch {resources}, so this status may be out of date and new nodes may be unreachable. Its log says why."
        );
        self.record(ConditionState::no("CacheStale", message));
    }

    fn record(&mut self, fault: ConditionState) {
        withdraw(&mut self.isolated, &fault);
        self.coverage = fault.clone();
        self.ready = fault;
    }

    pub fn into_status(self, history: &History) -> Status {
        let previous = |type_| history.previous.and_then(|status| status.condition(type_));
        let (ready, covered, isolated) = (
            Condition::READY,
            Condition::UNPINNED_PORTS_COVERED,
            Condition::ISOLATED,
        );
        let coverage = match previous(covered) {
            // Pods that were admitted during a refusal go on without the EnvoyFilter, so nothing asks
            // for it again, and only the earlier message says why.
            Some(earlier)
                if self.coverage.reason == coverage::TRANSPORT_HELD
                    && Refused::read(earlier) == Some(Refused::EnvoyFilter) =>
            {
                earlier.clone()
            }
            earlier => self.coverage.into_condition(covered, earlier, history.now),
        };
        let ready_before = previous(ready).or(history.ready_on_cluster);
        let mut conditions = vec![
            self.ready.into_condition(ready, ready_before, history.now),
            coverage,
            self.isolated
                .into_condition(isolated, previous(isolated), history.now),
        ];
        if let Some(state) = self.adopted {
            let adopted = Condition::ADOPTED;
            conditions.push(state.into_condition(adopted, previous(adopted), history.now));
        }
        Status {
            level: self.level,
            level_reason: self.level_reason,
            head: self.head,
            nodes: self.nodes,
            findings: self.findings,
            conditions,
        }
    }
}

/// Replaces a true condition with the fault. A false one keeps its own reason.
fn withdraw(state: &mut ConditionState, fault: &ConditionState) {
    if state.is_true {
        *state = fault.clone();
    }
}

fn head_addresses(plan: &Plan, head: Option<&RayPod>) -> Head {
    let pod_ip = head.and_then(RayPod::ip);
    let service_ip = match plan.head_service() {
        Some(service) if service.is_headless() => pod_ip.clone(),
        Some(service) if !service.spec.cluster_ip.is_empty() => {
            Some(service.spec.cluster_ip.clone())
        }
        _ => None,
    };
    let fqdn = head.and_then(|head| head_fqdn(plan, head));
    Head {
        pod_ip,
        service_ip,
        fqdn,
    }
}

fn head_fqdn(plan: &Plan, head: &RayPod) -> Option<String> {
    let is_admitted = head.setup.level.is_some();
    match &head.hostname {
        _ if !is_admitted => None,
        Some(hostname) => plan.names.fqdn(hostname, &plan.names.service),
        None if plan.overrides.names == NameStyle::DashedIp => {
            plan.names.dashed_ip_fqdn(&head.ip()?)
        }
        None => None,
    }
}

/// The `Ready` condition when no finding makes it false.
fn readiness(plan: &Plan, head: Option<&RayPod>) -> ConditionState {
    match head {
        None if plan.cluster.is_suspended => {
            ConditionState::no(SUSPENDED, "The cluster is suspended.")
        }
        None => ConditionState::no(NO_HEAD, "The cluster has no head Pod yet."),
        Some(head) if !head.is_ready => {
            ConditionState::no(HEAD_NOT_READY, format!("Pod {} is not ready.", head.name))
        }
        Some(_) if plan.level() == Level::Off => ConditionState::yes(
            "Unmanaged",
            format!("raymesh changes nothing: {}.", plan.reason),
        ),
        Some(_) if plan.adoption.carries_pods() => ConditionState::yes(
            "InPlace",
            "Running Pods were adopted at level mtls. The condition Adopted names them.",
        ),
        Some(_) => {
            let message = format!(
                "Names, ports and protocols are in place at level {}.",
                plan.level()
            );
            ConditionState::yes("InPlace", message)
        }
    }
}

/// Whether a `Ready` condition deserves an Event. The states that every cluster passes through do
/// not.
pub fn is_noteworthy(ready: &Condition) -> bool {
    ![
        SUSPENDED,
        DELETING,
        NO_HEAD,
        HEAD_NOT_READY,
        adopted::ADOPTING,
    ]
    .contains(&ready.reason.as_str())
}

/// Whether `Ready` is false only because the cluster's owner suspended or deleted it.
pub fn is_stopped(ready: &Condition) -> bool {
    [SUSPENDED, DELETING].contains(&ready.reason.as_str())
}
