//! What must hold after any sequence of events, judged from the stored JSON alone.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rig::objects::{items, text};
use serde_json::Value;

use super::world::{Event, MOST_PASSES, World, event};
use crate::cache::Kind;
use crate::model::istio::IstioKind;
use crate::scenario::{UNLABELLED, yaml};

const FILTER: Kind = Kind::Istio(IstioKind::EnvoyFilter);
const RULE: Kind = Kind::Istio(IstioKind::DestinationRule);
const POLICY: Kind = Kind::Istio(IstioKind::AuthorizationPolicy);
const MESH: &str = "ray-mesh";

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(25), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_rules_hold_after_each_of_any_events(events in proptest::collection::vec(event(), 1..30)) {
        assert_the_rules(&events);
    }
}

fn assert_the_rules(events: &[Event]) {
    let mut world = World::new();
    world.settle();
    for event in events {
        let before = Before::of(&world);
        if let Some(pod) = world.undergo(event) {
            a_new_pod_can_work(&world, &before, &pod);
        }
        assert!(
            world.settle(),
            "it still writes after {MOST_PASSES} reconciles"
        );
        nothing_is_weakened(&world);
        living_pods_keep_what_they_rely_on(&world, &before);
        adopted_pods_keep_their_chain(&world, &before, event);
        no_object_breaks_a_call(&world);
        a_true_condition_is_a_promise(&world);
    }
}

struct Before {
    /// The admitted Pods with sidecars.
    nodes: Vec<Value>,
    /// The living Pods without a stamp that the EnvoyFilter selects and lists.
    adopted: Vec<Value>,
    ready: Value,
}

impl Before {
    fn of(world: &World) -> Self {
        Self {
            nodes: nodes(world).cloned().collect(),
            adopted: adopted(world).cloned().collect(),
            ready: condition(world, "Ready").clone(),
        }
    }
}

fn nodes(world: &World) -> impl Iterator<Item = &Value> {
    world
        .living_pods()
        .filter(|pod| has_sidecar(pod) && level(pod).is_string())
}

fn adopted(world: &World) -> impl Iterator<Item = &Value> {
    let filter = &world.get(FILTER, MESH)["spec"];
    let selects_all = filter["workloadSelector"]["labels"]["raymesh.dev/node"].is_null();
    let peers = rig::envoy::peer_addresses(&filter["configPatches"]);
    world.living_pods().filter(move |pod| {
        let is_listed = peers.iter().any(|peer| pod["status"]["podIP"] == *peer);
        level(pod).is_null() && selects_all && is_listed
    })
}

fn has_sidecar(pod: &Value) -> bool {
    pod["spec"]["initContainers"]
        .to_string()
        .contains("istio-proxy")
}

fn level(pod: &Value) -> &Value {
    &pod["metadata"]["labels"]["raymesh.dev/level"]
}

fn stamp(pod: &Value) -> Value {
    yaml(text(&pod["metadata"]["annotations"]["raymesh.dev/stamp"]))
}

fn transport(pod: &Value) -> String {
    text(&stamp(pod)["transport"]).to_owned()
}

fn worker_ports(pod: &Value) -> BTreeSet<u64> {
    let stamp = stamp(pod);
    let [min, max] = ["--min-worker-port=", "--max-worker-port="].map(|prefix| {
        let value = items(&stamp["flags"])
            .iter()
            .find_map(|flag| text(flag).strip_prefix(prefix));
        value.unwrap().parse().unwrap()
    });
    (min..=max).collect()
}

fn needs_filter(pod: &Value) -> bool {
    transport(pod).starts_with("peer-")
}

fn condition<'a>(world: &'a World, type_: &str) -> &'a Value {
    rig::objects::condition(world.get(Kind::RayMesh, "ray"), type_)
}

fn service_ports(world: &World) -> BTreeSet<u64> {
    let ports = items(&world.get(Kind::Service, MESH)["spec"]["ports"]).iter();
    ports.filter_map(|port| port["port"].as_u64()).collect()
}

fn is_mtls_disabled(world: &World) -> bool {
    world.get(Kind::Istio(IstioKind::PeerAuthentication), "strict")["spec"]["mtls"]["mode"]
        == "DISABLE"
}

/// raymesh never refuses or changes its own patch, and tells a first Pod to rely on nothing that is refused.
fn a_new_pod_can_work(world: &World, before: &Before, pod: &Value) {
    let mut again = pod.clone();
    again.as_object_mut().unwrap().remove("status");
    // An unpatched Pod is adopted once it is stored, if a failed write has left the record of an adoption.
    if level(pod).is_string() || !world.scenario.plan().adoption.carries_pods() {
        assert_eq!(world.scenario.admit(&again), again);
    }
    if !has_sidecar(pod) || level(pod).is_null() {
        return;
    }
    if let Some(running) = before.nodes.first() {
        assert_eq!(level(pod), level(running));
        if transport(running) != "sidecars" {
            assert_eq!(transport(pod), transport(running));
        }
    } else if before.ready["reason"] == "ServiceRefused" {
        assert!(!pod.to_string().contains("--node-ip-address"), "{pod}");
    } else if before.ready["reason"] == "EnvoyFilterRefused" {
        assert!(!needs_filter(pod));
    }
}

/// raymesh never weakens mTLS or widens access, whatever it cannot read or write.
fn nothing_is_weakened(world: &World) {
    let tls = &world.get(RULE, MESH)["spec"]["trafficPolicy"]["tls"];
    assert!(tls.is_null() || tls["mode"] == "ISTIO_MUTUAL");
    if world.deleted.contains(&POLICY) {
        assert_eq!(world.scenario.plan().access(), crate::api::Access::Mesh);
    }
}

/// Only the user's own choice of plaintext, or the loss of the Service, takes a rule from living Pods.
fn living_pods_keep_what_they_rely_on(world: &World, before: &Before) {
    let Some(node) = nodes(world).find(|node| {
        before
            .nodes
            .iter()
            .any(|old| old["metadata"]["name"] == node["metadata"]["name"])
    }) else {
        return;
    };
    assert_eq!(world.scenario.plan().level().to_string(), *level(node));
    assert!(!world.deleted.contains(&Kind::Service));
    assert!(!(world.deleted.contains(&FILTER) && needs_filter(node)));
    let has_service = !world.get(Kind::Service, MESH).is_null();
    if has_service && !is_mtls_disabled(world) && level(node) != "plain" {
        assert!(!world.deleted.contains(&RULE));
    }
    if !has_service || matches!(world.failing, Some((Kind::Service, _))) {
        return;
    }
    for node in nodes(world).filter(|node| level(node) == "l7" && !needs_filter(node)) {
        let unlisted = &worker_ports(node) - &service_ports(world);
        assert!(unlisted.is_empty(), "the Service lacks {unlisted:?}");
    }
}

/// No annotation, flag, label, policy or other Pod ends an adoption.
fn adopted_pods_keep_their_chain(world: &World, before: &Before, event: &Event) {
    let has_service = world.get(Kind::Service, MESH).is_object();
    if matches!(event, Event::ObjectGoes(FILTER) | Event::OwnersGo) || !has_service {
        return;
    }
    let name = |pod: &Value| pod["metadata"]["name"].clone();
    let still_adopted = Vec::from_iter(adopted(world).map(name));
    for pod in world.living_pods() {
        if before.adopted.iter().any(|old| name(old) == name(pod)) {
            assert!(
                still_adopted.contains(&name(pod)),
                "{} is cut off",
                name(pod)
            );
            assert!(!world.deleted.contains(&Kind::Service));
        }
    }
}

/// No object requires mTLS of Pods that refuse it, or sends calls to a Service that is refused.
fn no_object_breaks_a_call(world: &World) {
    assert!(!(world.created.contains(&RULE) && is_mtls_disabled(world)));
    let is_writable =
        world.scenario.settings.envoy_filters && world.forbidden != Some(IstioKind::EnvoyFilter);
    if condition(world, "Ready")["reason"] == "ServiceRefused" && is_writable {
        assert!(!world.get(FILTER, MESH).to_string().contains("outbound|"));
    }
}

fn a_true_condition_is_a_promise(world: &World) {
    if condition(world, "Isolated")["status"] == "True" {
        assert!(world.get(POLICY, MESH).is_object());
    }
    if condition(world, "Ready")["reason"] != "InPlace" {
        return;
    }
    let is_ignored =
        world.forbidden == Some(IstioKind::EnvoyFilter) && !world.scenario.settings.envoy_filters;
    assert!(world.forbidden.is_none() || is_ignored);
    assert!(world.has_living_head() && world.get(Kind::Service, MESH).is_object());
    for node in nodes(world).filter(|node| level(node) != "plain") {
        assert!(!is_mtls_disabled(world) && world.get(RULE, MESH).is_object());
        assert!(world.living_pods().all(has_sidecar));
        if needs_filter(node) {
            let peers =
                rig::envoy::peer_addresses(&world.get(FILTER, MESH)["spec"]["configPatches"]);
            assert!(
                peers.iter().any(|peer| node["status"]["podIP"] == *peer),
                "{peers:?}"
            );
        }
    }
}

#[test]
fn the_rules_hold_after_sequences_that_broke_them() {
    use Event::{Annotation, Flag, NamespaceLabels, PodComes, ReadsFail, WritesFail};

    // The refusal undid the adoption, which ended the refusal.
    assert_the_rules(&[
        NamespaceLabels(UNLABELLED),
        WritesFail(Some((Kind::Service, true))),
        PodComes,
        Annotation("raymesh.dev/level: l7"),
    ]);
    // The EnvoyFilter took in a Pod although nothing recorded the adoption.
    assert_the_rules(&[
        WritesFail(Some((Kind::Service, false))),
        Event::OlderPodComes,
        Flag("default-level"),
    ]);
    // The worker's stamp did not hold the transport, which would have changed once the head was gone.
    assert_the_rules(&[
        Flag("envoy-filters"),
        PodComes,
        Flag("none"),
        ReadsFail(Some(IstioKind::EnvoyFilter)),
        PodComes,
    ]);
}
