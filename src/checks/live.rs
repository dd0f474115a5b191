//! What is wrong with a cluster as it runs now.

use super::rules::{self, Rule};
use super::traffic;
use crate::api::{Finding, Level, annotations};
use crate::istio::Membership;
use crate::plan::{Maker, Member, Mesh, Plan, Reason};
use crate::ray::{Form, NodeKind, PortSet, StartCommand, labels};

pub struct Running<'a> {
    pub plan: &'a Plan,
    pub mesh: &'a Mesh,
    /// The Pods that are neither finished nor terminating.
    pub living: &'a [&'a Member],
    pub mesh_service_ports: &'a PortSet,
}

/// Causes come before their effects, since the first finding gives `Ready` its reason.
pub fn live(running: &Running) -> Vec<Finding> {
    let checks = [
        level_cannot_work,
        service_name_taken,
        not_adopted,
        no_sidecar,
        not_admitted,
        traffic::mtls_turned_off,
        traffic::undeclared_ports,
        traffic::operator_outside,
        traffic::users_rule_applies,
        traffic::head_proxy_unreachable,
        level_held,
        ray_start_not_found,
    ];
    checks.into_iter().filter_map(|check| check(running)).collect()
}

pub(super) fn on_cluster(rule: &Rule, plan: &Plan, path: &str, message: String, fix: String) -> Finding {
    rule.at("RayCluster", &plan.cluster.meta, path, message, fix)
}

fn level_cannot_work(&Running { plan, .. }: &Running) -> Option<Finding> {
    let obstacle = plan.decision.refusal?;
    let message = format!("Level {} cannot work: {obstacle}.", plan.wishes.level?);
    let fix = format!("Ask for {}, or remove {}.", obstacle.highest_level(), annotations::LEVEL);
    Some(on_cluster(&rules::LEVEL_CANNOT_WORK, plan, "metadata.annotations", message, fix))
}

fn service_name_taken(&Running { plan, .. }: &Running) -> Option<Finding> {
    let service = plan.facts.service_named(&plan.names.service)?;
    let message =
        format!("Service {} is not raymesh's, so the nodes' names will not resolve.", plan.names.service);
    let fix = "Rename or delete that Service, or rename the cluster.".to_owned();
    (plan.level() != Level::Off && Maker::of(service) != Maker::Raymesh)
        .then(|| on_cluster(&rules::SERVICE_NAME_TAKEN, plan, "metadata.name", message, fix))
}

fn ray_start_not_found(&Running { plan, .. }: &Running) -> Option<Finding> {
    let group =
        plan.cluster.groups().find(|group| group.node.form == Form::NotFound && plan.covers(&group.node))?;
    let message = format!(
        "The command of group {} has no `ray start`, so Ray may not get its ports and name.",
        group.name
    );
    let fix = format!("Run ${} where Ray is started.", StartCommand::VARIABLE);
    Some(on_cluster(&rules::RAY_START_NOT_FOUND, plan, "spec", message, fix))
}

fn not_adopted(&Running { plan, .. }: &Running) -> Option<Finding> {
    let message = "The head was started without raymesh, so the cluster is left as it is.".to_owned();
    let fix = format!("Adopt it by restarting its Pods, which ends running work: {}", restart_command(plan));
    (plan.decision.reason == Reason::HeadPredates)
        .then(|| on_cluster(&rules::NOT_ADOPTED, plan, "spec", message, fix))
}

fn level_held(&Running { plan, .. }: &Running) -> Option<Finding> {
    let message = format!(
        "The cluster stays at {} while Pods of that level live, though it would now get {}.",
        plan.level(),
        plan.decision.preferred
    );
    let fix = "Suspend the cluster, and resume it once its Pods are gone.".to_owned();
    (plan.decision.reason == Reason::Held).then(|| on_cluster(&rules::LEVEL_HELD, plan, "spec", message, fix))
}

fn not_admitted(&Running { plan, living, .. }: &Running) -> Option<Finding> {
    let strays = Pods::among(living, |member| plan.level() != Level::Off && member.level.is_none())?;
    let message = format!("{strays} started without raymesh, and so on ports that no Service declares.");
    let fix = format!("Have KubeRay replace them: {}", strays.delete_command(plan));
    Some(on_cluster(&rules::POD_NOT_ADMITTED, plan, "spec", message, fix))
}

fn no_sidecar(&Running { plan, living, .. }: &Running) -> Option<Finding> {
    let bare = Pods::among(living, |member| plan.membership == Membership::Sidecar && !member.has_sidecar)?;
    let message = format!(
        "{bare} started without an Istio sidecar, so their traffic is plaintext, which STRICT refuses."
    );
    let fix = format!(
        "See that Istio injects every group, then have KubeRay replace them: {}",
        bare.delete_command(plan)
    );
    Some(on_cluster(&rules::NO_SIDECAR, plan, "spec", message, fix))
}

fn restart_command(plan: &Plan) -> String {
    let meta = &plan.cluster.meta;
    format!("kubectl -n {} delete pods -l {}={}", meta.namespace, labels::CLUSTER, meta.name)
}

/// Some of a cluster's Pods. One finding speaks for them all, however many they are.
pub(super) struct Pods<'a>(Vec<&'a Member>);

impl<'a> Pods<'a> {
    const NAMED: usize = 5;

    pub(super) fn among(living: &[&'a Member], test: impl Fn(&Member) -> bool) -> Option<Self> {
        let pods: Vec<&Member> = living.iter().copied().filter(|member| test(member)).collect();
        (!pods.is_empty()).then_some(Self(pods))
    }

    pub(super) fn first(&self) -> Option<&'a Member> {
        self.0.first().copied()
    }

    fn names(&self) -> Vec<&str> {
        self.0.iter().take(Self::NAMED).map(|member| member.name.as_str()).collect()
    }

    /// Workers cannot outlive their head, so then all go.
    fn delete_command(&self, plan: &Plan) -> String {
        if self.0.len() > Self::NAMED || self.0.iter().any(|member| member.kind == NodeKind::Head) {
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
