//! Whether a cluster's EnvoyFilter can be kept up to date, whether it suits the cluster's size, and
//! which filter chains it overrides.

use crate::api::{Transport, rules};
use crate::mesh::mode::Plan;
use crate::mesh::peers::addresses::{Peers, max_nodes};
use crate::mesh::ports::ServicePorts;
use crate::mesh::report::{Report, WHOLE_CLUSTER};
use crate::model::kuberay::NO_MAXIMUM;

/// The most Pods for which a mesh Service with TCP ports is cheap. At `mtls`, they cost each
/// sidecar in the namespace 640 listeners.
const MOST_CHEAP_PODS: usize = 64;

/// `root` is the path of the cluster's spec.
pub fn check(report: &mut Report, plan: &Plan, service_ports: &ServicePorts, root: &str) {
    let transport = plan.transport();
    if !transport.has_envoy_filter() {
        return;
    }
    frozen(report, plan, root);
    let groups = format!("{root}.workerGroupSpecs");
    may_outgrow(report, plan, transport, &groups);
    costly_transport(report, plan, service_ports, transport, &groups);
    hidden_chains(report, plan, transport, root);
}

fn frozen(report: &mut Report, plan: &Plan, path: &str) {
    if let Some(cause) = plan.frozen_envoy_filter() {
        let message = format!(
            "The running Pods keep their EnvoyFilter, but {cause}. So a new node would not be added to it, and the others could not reach that node."
        );
        let fix = format!(
            "{} Or suspend the cluster, resume it once its Pods are gone, and delete the EnvoyFilter in between.",
            cause.remedy()
        );
        report.add_with_fix(&rules::ENVOY_FILTER_FROZEN, path, message, fix);
    }
}

fn may_outgrow(report: &mut Report, plan: &Plan, transport: Transport, path: &str) {
    let has_no_limit = transport.has_matcher() && !plan.settings.pod_networks.is_empty();
    let most = plan.cluster.max_pods();
    let is_stated = u32::try_from(most).is_ok_and(|most| most < NO_MAXIMUM);
    if !has_no_limit && is_stated && most > max_nodes(transport) {
        let message = format!(
            "It may grow past {} nodes. {}",
            max_nodes(transport),
            beyond_the_limit(plan)
        );
        report.add(&rules::MAY_OUTGROW_CHAINS, path, message);
    }
}

pub fn peers_left_out(report: &mut Report, plan: &Plan, peers: &Peers) {
    if !peers.left_out.is_empty() {
        let consequence = beyond_the_limit(plan);
        let message = format!(
            "It has more than {} nodes. {consequence}",
            max_nodes(plan.transport())
        );
        report.add(&rules::TOO_MANY_NODES, WHOLE_CLUSTER, message);
    }
}

fn beyond_the_limit(plan: &Plan) -> &'static str {
    if plan.mode.lists_worker_ports {
        "The newest are left out of the EnvoyFilter, so under STRICT calls to their random ports hang."
    } else {
        "The newest are left out of the EnvoyFilter, so under STRICT calls to their tasks and actors hang."
    }
}

fn costly_transport(
    report: &mut Report,
    plan: &Plan,
    service_ports: &ServicePorts,
    transport: Transport,
    path: &str,
) {
    let is_costly = match transport {
        Transport::Chains => true,
        Transport::MatcherAndPorts => service_ports.listeners_per_pod() > 0,
        _ => false,
    };
    // An autoscaler's maximum is seldom reached, so there only the Pods that exist count.
    let asked = if plan.cluster.autoscaler.is_some() {
        0
    } else {
        plan.cluster.max_pods()
    };
    if !is_costly || asked.max(plan.snapshot.pods.len()) <= MOST_CHEAP_PODS {
        return;
    }
    let restart = rules::COSTLY_FORM.fix;
    let (cause, fix) = match plan.snapshot.outbound_filter() {
        Some(filter) => (
            format!("EnvoyFilter {} rules out the cheaper form", filter.metadata),
            format!("Keep that filter from selecting Ray's Pods. {restart}"),
        ),
        None => (
            "its Pods were admitted by an earlier release, in its form for small clusters"
                .to_owned(),
            restart.to_owned(),
        ),
    };
    let message = format!(
        "It has over {MOST_CHEAP_PODS} Pods, and {cause}. So each Pod adds to what istiod sends every sidecar."
    );
    report.add_with_fix(&rules::COSTLY_FORM, path, message, fix);
}

fn hidden_chains(report: &mut Report, plan: &Plan, transport: Transport, path: &str) {
    if !transport.has_matcher() {
        return;
    }
    let Some(filter) = plan.snapshot.outbound_filter() else {
        return;
    };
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
