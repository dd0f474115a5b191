//! KubeRay's operator, as it bears on one cluster.
//!
//! Of several operators that watch a namespace we cannot tell which serves a cluster, so a finding needs
//! all of them to be at fault.

use super::report::Report;
use super::rules;
use crate::istio::{self, Bypass, ExportTo, MtlsMode, Peer};
use crate::k8s::Version;
use crate::plan::{MeshContext, MeshPlan};
use crate::ray::{Operator, Role};

/// From this release on, KubeRay's probes follow the ports' flags, and may be HTTP requests.
const NEWER_PROBES_SINCE: Version = Version::new(1, 6);

fn operators(mesh_plan: &MeshPlan) -> impl Iterator<Item = &Operator> {
    mesh_plan.mesh.operators_for(&mesh_plan.plan.cluster.meta.namespace)
}

/// The first operator and its fault, if every operator has one.
fn common_fault<'a, T>(
    mesh_plan: &'a MeshPlan,
    fault: impl Fn(&'a Operator) -> Option<T>,
) -> Option<(&'a Operator, T)> {
    let faults: Option<Vec<_>> =
        operators(mesh_plan).map(|operator| Some((operator, fault(operator)?))).collect();
    faults?.into_iter().next()
}

pub fn has_older_probes(mesh_plan: &MeshPlan) -> bool {
    common_fault(mesh_plan, |operator| operator.version.filter(|&version| version < NEWER_PROBES_SINCE))
        .is_some()
}

/// The domain that the operator will write into workers, if it is not ours.
pub fn other_domain(mesh_plan: &MeshPlan) -> Option<&str> {
    let is_other = |domain: &&str| !mesh_plan.plan.settings.cluster_domain.is(domain);
    common_fault(mesh_plan, |operator| operator.cluster_domain.as_deref().filter(is_other))
        .map(|(_, domain)| domain)
}

/// The operator calls the dashboard of a head that runs a RayJob or a RayService. `polled` names that resource.
pub fn check_calls_to_head(report: &mut Report, mesh_plan: &MeshPlan, polled: &str, path: &str) {
    if !is_dashboard_strict(mesh_plan) {
        return;
    }
    let stuck = format!("{polled} will never progress.");
    let is_outside = |operator: &Operator| operator.options.use_kubernetes_proxy || !has_joined(operator);
    if let Some((operator, ())) = common_fault(mesh_plan, |operator| is_outside(operator).then_some(())) {
        let message =
            format!("{operator} calls the head from outside the mesh, and STRICT refuses that. {stuck}");
        return report.add(&rules::OPERATOR_OUTSIDE_MESH, path, message);
    }
    let inside = operators(mesh_plan).filter(|operator| !is_outside(operator));
    let hidden: Option<Vec<_>> =
        inside.map(|operator| Some((operator, what_hides_the_head(mesh_plan, operator)?))).collect();
    if let Some((operator, obstruction)) = hidden.and_then(|hidden| hidden.into_iter().next()) {
        let message = format!(
            "{operator} is kept from the head Service by {obstruction}, so it sends plaintext. {stuck}"
        );
        report.add(&rules::OPERATOR_CANNOT_SEE_HEAD, path, message);
    }
}

pub fn check_webhooks(report: &mut Report, mesh_plan: &MeshPlan, path: &str) {
    let is_refused = |operator| has_strict_webhooks(operator, &mesh_plan.mesh).then_some(());
    if let Some((operator, ())) = common_fault(mesh_plan, is_refused) {
        let message = format!(
            "{operator} serves webhooks on port {}, where STRICT refuses the API server. So Ray resources cannot be applied, nor from KubeRay 1.8 workers created.",
            Operator::WEBHOOK_PORT
        );
        report.add(&rules::OPERATOR_WEBHOOKS_REFUSED, path, message);
    }
}

/// Says which operator's calls to a STRICT head could not be judged.
pub fn unread_config(mesh_plan: &MeshPlan) -> Option<String> {
    let operator =
        operators(mesh_plan).find(|operator| operator.unread_config.is_some() && has_joined(operator))?;
    is_dashboard_strict(mesh_plan).then(|| {
        format!(
            "{operator} takes its flags from a --config that cannot be read here. If that sets useKubernetesProxy, STRICT refuses its calls (RM065)."
        )
    })
}

fn is_dashboard_strict(MeshPlan { plan, mesh, .. }: &MeshPlan) -> bool {
    let cluster = &plan.cluster;
    plan.head_port(Role::Dashboard).is_some_and(|port| {
        mesh.policies.mtls(&cluster.meta.namespace, &cluster.head.node.labels, port).0 == MtlsMode::Strict
    })
}

fn has_joined(operator: &Operator) -> bool {
    istio::has_joined(&operator.containers, &operator.annotations)
}

fn has_strict_webhooks(operator: &Operator, mesh: &MeshContext) -> bool {
    let port = Operator::WEBHOOK_PORT;
    let mut bypasses = operator.annotations.iter().filter_map(|(name, value)| Bypass::of(name, value));
    operator.serves_webhooks
        && has_joined(operator)
        && !bypasses.any(|bypass| bypass.covers_inbound(port))
        && mesh.policies.mtls(&operator.namespace, &operator.labels, port).0 == MtlsMode::Strict
}

fn what_hides_the_head(MeshPlan { plan, mesh, .. }: &MeshPlan, operator: &Operator) -> Option<String> {
    let namespace = &plan.cluster.meta.namespace;
    let stored = plan.head_service();
    let name =
        stored.map_or_else(|| plan.cluster.head_service_name(), |service| service.metadata.name.clone());
    if let Some(service) = stored.or(plan.cluster.head_service.as_ref())
        && !ExportTo::of_service(namespace, service).includes(&operator.namespace)
    {
        return Some(format!("its annotation {}", istio::EXPORT_TO));
    }
    let client = Peer { namespace: &operator.namespace, labels: &operator.labels };
    Some(format!("Sidecar {}", mesh.policies.hides(client, namespace, &plan.names.service_fqdn(&name))?))
}
