//! `UnpinnedPortsCovered`: whether the ports that nobody can pin are mTLS between a cluster's
//! nodes.

use crate::api::rules;
use crate::api::{Finding, Refused, Transport};
use crate::mesh::mode::{NoEnvoyFilter, Plan};
use crate::mesh::objects::ConditionState;
use crate::mesh::ports::{Collisions, adopted_worker_ports, may_bind_uncaptured_port};
use crate::model::istio::{Bypass, RESERVED_PORTS, UNCAPTURED_PORT};
use crate::model::k8s::PortSet;

pub const TRANSPORT_HELD: &str = "TransportHeld";

const HANGS: &str = "Under STRICT, Ray Train and whatever else listens on a random port will hang";

/// The most runs of ports in the message, so that other tenants cannot make it grow without bound.
const MOST_NAMED_RUNS: usize = 200;

/// `findings` includes those that the user ignores.
pub fn state(plan: &Plan, collisions: &Collisions, findings: &[Finding]) -> ConditionState {
    let gap = findings.iter().find_map(|finding| {
        let reason = rules::effect_of(finding).on_coverage()?;
        Some(ConditionState::of_finding(reason, finding))
    });
    match (plan.transport(), gap) {
        // If the cluster cannot be decoded, its transport is only a guess, so the finding takes
        // precedence.
        (_, Some(gap)) if plan.cluster.unreadable_field.is_some() => gap,
        (Transport::OutsideMesh, _) => ConditionState::no(
            "OutsideMesh",
            format!("{HANGS}: the head is not in the mesh. Label its Namespace or its Pods."),
        ),
        (Transport::Sidecars, _) => ConditionState::no(
            "LevelTooLow",
            format!("{HANGS} at level {}. Use mtls or l7.", plan.level()),
        ),
        (Transport::ListedPorts, _) => {
            let cause = plan.no_envoy_filter().unwrap_or(NoEnvoyFilter::RunningPods);
            ConditionState::no(
                reason_for(cause),
                format!("{HANGS}, because {cause}. {}", cause.remedy()),
            )
        }
        (_, Some(gap)) => gap,
        (Transport::Ambient, None) => {
            ConditionState::yes("Ambient", "Ambient mode encrypts every port.")
        }
        (_, None) if plan.adoption.carries_pods() => with_adopted_pods(plan, collisions),
        (_, None) => with_envoy_filter(&excluded_ports(plan), &collisions.remaining),
    }
}

/// The condition while some Pods have Ray's stock ports, and may have connections from before raymesh.
fn with_adopted_pods(plan: &Plan, collisions: &Collisions) -> ConditionState {
    let workers = adopted_worker_ports(plan);
    let colliding = collisions.remaining.union(&collisions.adopted.remaining);
    let at_random = colliding.intersection(&workers.union(&PortSet::ephemeral()));
    if !at_random.is_empty() {
        let message = format!(
            "A Service's listener takes ports {}, which Ray may bind. An adopted Pod's calls to them are plaintext until it is replaced.",
            abridged(&at_random)
        );
        return ConditionState::no("PortsShadowed", message);
    }
    let excluded = excluded_ports(plan);
    let mut state = with_envoy_filter(&excluded, &colliding);
    if excluded.is_empty() && colliding.is_empty() {
        "New connections between nodes are mTLS.".clone_into(&mut state.message);
    }
    let mut sentences = vec![
        state.message,
        "`raymesh verify` lists the plaintext connections from before the adoption.".to_owned(),
    ];
    if may_bind_uncaptured_port(plan) {
        sentences.push(format!(
            "On an adopted Pod a task or actor may get Istio's port {UNCAPTURED_PORT}, to which calls are plaintext."
        ));
    }
    state.message = sentences.join(" ");
    state
}

fn abridged(ports: &PortSet) -> String {
    let named: PortSet = ports.runs().take(MOST_NAMED_RUNS).collect();
    if named == *ports {
        named.to_string()
    } else {
        format!("{named} and others")
    }
}

/// The ports, Ray's or not, that a template or a living Pod excludes from its sidecar.
fn excluded_ports(plan: &Plan) -> PortSet {
    let nodes = plan.cluster.groups().map(|group| &group.node);
    let in_templates = nodes
        .flat_map(|node| &node.annotations)
        .filter_map(|(name, value)| Bypass::of(name, value));
    let in_pods = plan
        .snapshot
        .living()
        .flat_map(|pod| &pod.setup.bypasses)
        .map(|(_, bypass)| bypass.clone());
    let excluded = in_templates
        .chain(in_pods)
        .filter_map(|bypass| match bypass {
            Bypass::Inbound(ports) | Bypass::Outbound(ports) => Some(ports),
            _ => None,
        });
    excluded
        .sum::<PortSet>()
        .without(&RESERVED_PORTS.into_iter().collect())
}

fn reason_for(cause: NoEnvoyFilter) -> &'static str {
    match cause {
        NoEnvoyFilter::TurnedOff => "EnvoyFiltersOff",
        NoEnvoyFilter::RootNamespace => "RootNamespace",
        NoEnvoyFilter::RunningPods => TRANSPORT_HELD,
        NoEnvoyFilter::Refused => Refused::EnvoyFilter.reason(),
        NoEnvoyFilter::NotServed => "EnvoyFiltersUnavailable",
    }
}

/// The condition for a cluster with an EnvoyFilter and no finding against it. None of the
/// `excluded` ports is Ray's, and none of the `colliding` ones is given out at random, since a
/// finding would have reported that.
fn with_envoy_filter(excluded: &PortSet, colliding: &PortSet) -> ConditionState {
    let ephemeral = excluded.intersection(&PortSet::ephemeral());
    if !ephemeral.is_empty() {
        let message = format!(
            "The Pods exclude ports {ephemeral} from their sidecars. A server that asks for any port may bind one, and calls to it are plaintext."
        );
        return ConditionState::no("SidecarBypassed", message);
    }
    if excluded.is_empty() && colliding.is_empty() {
        return ConditionState::yes("PeerChains", "Every port between two nodes is mTLS.");
    }
    let mut sentences =
        vec!["Ray's ports and the ephemeral ones are mTLS between nodes.".to_owned()];
    if !excluded.is_empty() {
        sentences.push(format!(
            "The Pods exclude ports {excluded} from their sidecars."
        ));
    }
    if !colliding.is_empty() {
        sentences.push(format!(
            "A Service's listener takes ports {}, so a node cannot call another's address on those.",
            abridged(colliding)
        ));
    }
    ConditionState::yes("PeerChains", sentences.join(" "))
}
