//! Whether the form of a cluster's EnvoyFilter suits the cluster's size, and which filter chains and routes
//! it overrides.

use super::report::Report;
use super::rules;
use crate::plan::{LARGEST_SMALL_CLUSTER, MeshPlan, PeerForm, Plan, WorkerRoute};
use crate::ray::NO_MAXIMUM;

/// `root` is the path of the cluster's spec.
pub fn check(report: &mut Report, mesh_plan: &MeshPlan, form: PeerForm, root: &str) {
    let groups = format!("{root}.workerGroupSpecs");
    may_outgrow(report, &mesh_plan.plan, form, &groups);
    costly_form(report, mesh_plan, form, &groups);
    hidden_chains(report, &mesh_plan.plan, form, root);
    lost_routes(report, mesh_plan, root);
}

fn may_outgrow(report: &mut Report, plan: &Plan, form: PeerForm, path: &str) {
    let has_no_limit = form.has_matcher() && !plan.settings.pod_networks.is_empty();
    let is_stated = |pods: &usize| u32::try_from(*pods).is_ok_and(|pods| pods < NO_MAXIMUM);
    if !has_no_limit && Some(plan.cluster.max_pods()).filter(is_stated) > Some(form.max_nodes()) {
        let message = format!("It may grow past {} nodes. {}", form.max_nodes(), beyond_the_limit(plan));
        report.add(&rules::MAY_OUTGROW_CHAINS, path, message);
    }
}

pub fn beyond_the_limit(plan: &Plan) -> &'static str {
    if plan.ports.worker_route == WorkerRoute::Listed {
        "The newest are left out of the EnvoyFilter, so under STRICT calls to their random ports hang."
    } else {
        "The newest are left out of the EnvoyFilter, so under STRICT calls to their tasks and actors hang."
    }
}

fn costly_form(report: &mut Report, mesh_plan: &MeshPlan, form: PeerForm, path: &str) {
    let MeshPlan { plan, listing, .. } = mesh_plan;
    let is_costly = match form {
        PeerForm::Chains => true,
        PeerForm::Matcher => listing.listeners_per_pod() > 0,
        PeerForm::MatcherOnly => false,
    };
    // An autoscaler's maximum is seldom reached, so there only the Pods that exist count.
    let asked = if plan.cluster.autoscaler.is_some() { 0 } else { plan.cluster.max_pods() };
    if !is_costly || asked.max(plan.snapshot.pods.len()) <= LARGEST_SMALL_CLUSTER {
        return;
    }
    let restart = rules::COSTLY_FORM.fix;
    let (cause, fix) = match &plan.snapshot.outbound_filter {
        Some(filter) => (
            format!("EnvoyFilter {} rules out the cheaper form", filter.metadata),
            format!("Keep that filter from selecting Ray's Pods. {restart}"),
        ),
        None => ("its Pods were admitted in a form for small clusters".to_owned(), restart.to_owned()),
    };
    let message = format!(
        "It has over {LARGEST_SMALL_CLUSTER} Pods, and {cause}. So each Pod adds to what istiod sends every sidecar."
    );
    report.add_with_fix(&rules::COSTLY_FORM, path, message, fix);
}

fn hidden_chains(report: &mut Report, plan: &Plan, form: PeerForm, path: &str) {
    let Some(filter) = plan.snapshot.outbound_filter.as_ref().filter(|_| form.has_matcher()) else { return };
    if filter.adds_unnamed_chain {
        let message = format!(
            "EnvoyFilter {} adds a filter chain without a name to the nodes' listener virtualOutbound. Envoy rejects that beside raymesh's matcher, so a new Pod's sidecar never becomes ready.",
            filter.metadata
        );
        report.add(&rules::UNNAMED_CHAIN, path, message);
    } else {
        let message = format!(
            "EnvoyFilter {} changes how the nodes' listener virtualOutbound picks a filter chain. The running Pods have raymesh's matcher there, which knows nothing of that.",
            filter.metadata
        );
        report.add(&rules::MATCHER_HIDES_CHAINS, path, message);
    }
}

fn lost_routes(report: &mut Report, MeshPlan { plan, listing, .. }: &MeshPlan, path: &str) {
    let lost = listing.unrouted.intersection(&plan.snapshot.http_ports.unrelated);
    if !lost.is_empty() {
        let message = format!(
            "Another Service routes HTTP on ports {lost}, on which the nodes call each other. Ray comes first, so the nodes call that Service without its routes and without mTLS."
        );
        report.add(&rules::ROUTES_LOST, path, message);
    }
}
