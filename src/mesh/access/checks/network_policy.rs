//! Whether the NetworkPolicies, KubeRay's and the user's together, let the mesh through.

use crate::api::rules;
use crate::mesh::access::network::Network;
use crate::mesh::mode::Plan;
use crate::mesh::report::{NodeLocation, Report};
use crate::model::istio::DataPlane;
use crate::model::k8s::{Direction, PortSet};
use crate::model::kuberay::{Group, HBONE};
use crate::model::ray::{NodeKind, RayPorts};

/// The most groups whose calls to each other are checked, since every pair is evaluated.
const MOST_CHECKED: usize = 16;

/// A group, and the policies for its traffic.
struct Nodes<'a> {
    location: &'a NodeLocation<'a>,
    group: &'a Group,
    ingress: Network<'a>,
    egress: Network<'a>,
}

/// `root` is the path of the cluster's spec.
pub fn check(report: &mut Report, plan: &Plan, locations: &[NodeLocation], root: &str) {
    let groups = Vec::from_iter(locations.iter().filter_map(|location| {
        let group = location.group.as_ref()?.0;
        Some(Nodes {
            location,
            group,
            ingress: Network::of(&plan.snapshot, group, Direction::Ingress),
            egress: Network::of(&plan.snapshot, group, Direction::Egress),
        })
    }));
    match plan.data_plane() {
        DataPlane::Sidecar => sidecars_egress(report, plan, &groups, root),
        DataPlane::Ambient => ambient_callers(report, plan, &groups, root),
        DataPlane::Outside => return,
    }
    between_nodes(report, plan, &groups, root);
}

fn sidecars_egress(report: &mut Report, plan: &Plan, groups: &[Nodes], root: &str) {
    for Nodes {
        location,
        group,
        egress,
        ..
    } in groups
    {
        let denied = group.denied;
        let (policy, path, [dns, istiod]) = match egress.limiting {
            _ if denied.limits_egress => (
                "KubeRay's NetworkPolicy".to_owned(),
                format!("{root}.networkPolicy"),
                [denied.dns, denied.istiod],
            ),
            Some(policy) => (
                format!("NetworkPolicy {}", policy.metadata.name_or_prefix()),
                root.to_owned(),
                [true; 2],
            ),
            None => continue,
        };
        let needs = match (
            dns && !egress.may_allow_dns(),
            istiod && !egress.may_allow_istiod(&plan.settings.istio_namespace),
        ) {
            (true, true) => "DNS and istiod",
            (true, false) => "DNS",
            (false, true) => "istiod",
            (false, false) => continue,
        };
        let message =
            format!("{policy} for {location} denies egress to {needs}, which its sidecar needs.");
        return report.add(&rules::EGRESS_DENIED, &path, message);
    }
}

fn ambient_callers(report: &mut Report, plan: &Plan, groups: &[Nodes], root: &str) {
    for Nodes {
        location,
        group,
        ingress,
        ..
    } in groups
    {
        let callers =
            if location.node.kind == NodeKind::Head && plan.snapshot.job.submitter.is_some() {
                "the submitter"
            } else if group.denied.has_own_ingress {
                "its callers"
            } else {
                continue;
            };
        if group.denied.hbone && !ingress.may_allow_port(HBONE) {
            let message = format!(
                "KubeRay's NetworkPolicy for {location} lets {callers} in on other ports than {HBONE}, and in ambient mode every call arrives on that one."
            );
            return report.add(
                &rules::HBONE_DENIED,
                &format!("{root}.networkPolicy"),
                message,
            );
        }
    }
}

/// Reports the first pair of groups that could talk without the mesh, and cannot in it.
fn between_nodes(report: &mut Report, plan: &Plan, groups: &[Nodes], root: &str) {
    let running = groups.iter().filter(|nodes| nodes.group.max_pods() > 0);
    let checked = running.take(MOST_CHECKED).enumerate();
    for (index, server) in checked.clone() {
        for (other, client) in checked.clone() {
            if other == index && server.group.max_pods() == 1 {
                continue;
            }
            let ends = [
                (&client.egress, server.group),
                (&server.ingress, client.group),
            ];
            let [sent, received] = ends.map(|(network, peer)| network.ports_with(peer));
            let open = sent.intersection(&received);
            let Some(denied) = denied_in_the_mesh(plan, server.location, &open) else {
                continue;
            };
            let (network, verb) = if denied.without(&received).is_empty() {
                (&client.egress, "egress")
            } else {
                (&server.ingress, "ingress")
            };
            let Some(policy) = network.limiting else {
                continue;
            };
            let (rule, why) = if plan.data_plane() == DataPlane::Ambient {
                (
                    &rules::HBONE_DENIED,
                    "In ambient mode every call arrives there.",
                )
            } else {
                (&rules::PINNED_PORTS_DENIED, "raymesh has Ray listen there.")
            };
            let message = format!(
                "NetworkPolicy {} denies {verb} from {} to {} on TCP {denied}. {why}",
                policy.metadata.name_or_prefix(),
                client.location,
                server.location
            );
            return report.add(rule, root, message);
        }
    }
}

/// The ports that a node is called on only in the mesh, and that are not `open`. `None` if it can do
/// without them, or if it could not be called without the mesh either.
fn denied_in_the_mesh(plan: &Plan, server: &NodeLocation, open: &PortSet) -> Option<PortSet> {
    let own = RayPorts::of(server.node, &server.node.flags);
    // Ray hands out its worker ports from the lowest up, so a node starts with that one alone.
    let first_worker =
        |ports: &RayPorts| PortSet::from_iter(ports.workers.possible().iter().next());
    let mut without_mesh = first_worker(&own);
    if own.random.iter().any(|role| role.is_called_by_nodes()) {
        without_mesh = without_mesh.union(&PortSet::ephemeral());
    }
    if !without_mesh.without(open).is_empty() {
        return None;
    }
    if plan.data_plane() == DataPlane::Ambient {
        return (!open.contains(HBONE)).then(|| PortSet::from_iter([HBONE]));
    }
    let planned = &server.ray_ports;
    let mut needed = planned.fixed_between_nodes().without(&own.fixed_ports());
    if !first_worker(planned).without(open).is_empty() {
        needed = needed.union(&planned.workers.possible());
    }
    Some(needed.without(open)).filter(|denied| !denied.is_empty())
}
