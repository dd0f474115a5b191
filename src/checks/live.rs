//! What is wrong with a cluster as it runs now.

use super::rules::{self, Rule};
use super::{traffic, unpinned};
use crate::api::{Finding, Level, Severity};
use crate::istio::DataPlane;
use crate::k8s::PortSet;
use crate::plan::{MeshContext, Peers, Plan, RayPod, Reason};
use crate::ray::{NodeKind, Workload, labels};

pub struct Running<'a> {
    pub plan: &'a Plan,
    pub mesh: &'a MeshContext,
    /// The Pods that are neither finished nor terminating.
    pub living: &'a [&'a RayPod],
    pub peers: &'a Peers,
    pub mesh_service_ports: &'a PortSet,
}

/// Causes come before their effects, since the first finding gives `Ready` its reason.
pub fn live(running: &Running) -> Vec<Finding> {
    let plan = running.plan;
    // Its manifest would be judged at level off, which says nothing of what adoption will bring.
    if plan.decision.reason == Reason::HeadPredates {
        return vec![not_adopted(plan)];
    }
    let written = super::workload(&Workload::of_cluster(&plan.cluster), plan, running.mesh);
    let (errors, warnings): (Vec<_>, Vec<_>) = written
        .into_iter()
        .chain(super::services_around(plan))
        .partition(|finding| finding.severity == Severity::Error);
    let seen = [no_sidecar, not_admitted, unpinned::peers_left_out, traffic::undeclared_ports, level_held]
        .into_iter()
        .filter_map(|check| check(running));
    errors.into_iter().chain(seen).chain(warnings).collect()
}

pub(super) fn on_cluster(rule: &Rule, plan: &Plan, message: &str, fix: &str) -> Finding {
    rule.at("RayCluster", &plan.cluster.meta, "spec", message, fix)
}

fn not_adopted(plan: &Plan) -> Finding {
    let fix = format!("Adopt it by restarting its Pods, which ends running work: {}", restart_command(plan));
    on_cluster(
        &rules::NOT_ADOPTED,
        plan,
        "The head was started without raymesh, so the cluster is left as it is.",
        &fix,
    )
}

fn level_held(&Running { plan, .. }: &Running) -> Option<Finding> {
    let message = format!(
        "The cluster stays at {} while Pods of that level live, though it would now get {}.",
        plan.level(),
        plan.decision.preferred
    );
    let fix = "Suspend the cluster, and resume it once its Pods are gone.";
    (plan.decision.reason == Reason::Held).then(|| on_cluster(&rules::LEVEL_HELD, plan, &message, fix))
}

fn not_admitted(&Running { plan, living, .. }: &Running) -> Option<Finding> {
    let unadmitted = Pods::among(living, |pod| plan.level() != Level::Off && pod.level.is_none())?;
    let message = format!("{unadmitted} started without raymesh, and so on ports that no Service declares.");
    let fix = format!("Have KubeRay replace them: {}", unadmitted.delete_command(plan));
    Some(on_cluster(&rules::POD_NOT_ADMITTED, plan, &message, &fix))
}

fn no_sidecar(&Running { plan, living, .. }: &Running) -> Option<Finding> {
    let bare = Pods::among(living, |pod| plan.data_plane == DataPlane::Sidecar && !pod.has_sidecar)?;
    let message = format!(
        "{bare} started without an Istio sidecar, so their traffic is plaintext, which STRICT refuses."
    );
    let fix = format!(
        "See that Istio injects every group, then have KubeRay replace them: {}",
        bare.delete_command(plan)
    );
    Some(on_cluster(&rules::NO_SIDECAR, plan, &message, &fix))
}

fn restart_command(plan: &Plan) -> String {
    let meta = &plan.cluster.meta;
    format!("kubectl -n {} delete pods -l {}={}", meta.namespace, labels::CLUSTER, meta.name)
}

/// Some of a cluster's Pods. One finding speaks for them all, however many they are.
pub(super) struct Pods<'a>(Vec<&'a RayPod>);

impl<'a> Pods<'a> {
    const NAMED: usize = 5;

    pub(super) fn among(living: &[&'a RayPod], test: impl Fn(&RayPod) -> bool) -> Option<Self> {
        let pods: Vec<&RayPod> = living.iter().copied().filter(|pod| test(pod)).collect();
        (!pods.is_empty()).then_some(Self(pods))
    }

    pub(super) fn first(&self) -> Option<&'a RayPod> {
        self.0.first().copied()
    }

    fn names(&self) -> Vec<&str> {
        self.0.iter().take(Self::NAMED).map(|pod| pod.name.as_str()).collect()
    }

    /// Workers cannot outlive their head, so then all go.
    fn delete_command(&self, plan: &Plan) -> String {
        if self.0.len() > Self::NAMED || self.0.iter().any(|pod| pod.kind == NodeKind::Head) {
            return restart_command(plan);
        }
        format!("kubectl -n {} delete pods {}", plan.cluster.meta.namespace, self.names().join(" "))
    }
}

impl std::fmt::Display for Pods<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pods {}", self.names().join(", "))?;
        match self.0.len().saturating_sub(Self::NAMED) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
