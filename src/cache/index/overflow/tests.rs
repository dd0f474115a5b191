//! How namespaces share the cache, and what becomes of the clusters of one that overflows.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::cache::index::budget::{Budget, Share};
use crate::cache::{Key, Kind};
use crate::scenario::{Scenario, neighbour};

const READY: &str = "True InPlace, True PeerChains";
const FULL: &str = "False CacheFull, False CacheFull";
const BUDGET: usize = 64 << 10;

fn running() -> Scenario {
    let mut scenario = Scenario::new("");
    scenario.start().index.budget = Budget::new(BUDGET);
    scenario
}

/// Offers an object as a watch does. Returns whether the controller would look at the scenario's cluster.
fn offer(scenario: &mut Scenario, kind: Kind, key: &Key, object: Option<&Value>) -> bool {
    let object = object.map(|object| {
        let mut object = object.clone();
        let place = json!({"metadata": {"namespace": key.namespace, "name": key.name}});
        json_patch::merge(&mut object, &place);
        kind.decode(&object.to_string()).unwrap().unwrap()
    });
    let changes = scenario.index.offer(kind, key, "1", object);
    changes.iter().any(|change| {
        let affected = scenario.index.affected_by(key, change, &scenario.settings);
        affected.contains(&Key::new("ml", "ray"))
    })
}

/// Offers Services until one is left out. Returns them all, and whether the last concerned the cluster.
fn fill(scenario: &mut Scenario, namespace: &str) -> (Vec<Key>, bool) {
    let (mut keys, mut was_affected) = (Vec::new(), false);
    while scenario.index.budget.count_left_out(namespace) == 0 {
        let key = Key::new(namespace, &format!("s{}", keys.len()));
        was_affected = offer(scenario, Kind::Service, &key, Some(&json!({"spec": {}})));
        keys.push(key);
    }
    (keys, was_affected)
}

#[test]
fn an_overflow_stops_its_own_clusters_and_from_the_root_namespace_all() {
    for (namespace, applies) in [("ml", true), ("istio-system", true), ("other", false)] {
        let mut scenario = running();
        let (keys, was_affected) = fill(&mut scenario, namespace);
        assert_eq!(was_affected, applies, "{namespace}");
        assert_eq!(scenario.conditions(), if applies { FULL } else { READY });
        assert_eq!(scenario.desired().objects.is_none(), applies);
        assert!(scenario.index.end_overflow(namespace).is_none());

        offer(&mut scenario, Kind::Service, keys.last().unwrap(), None);
        assert!(scenario.index.end_overflow(namespace).is_some());
        assert_eq!(scenario.conditions(), READY);
    }
}

#[test]
fn a_left_out_cluster_has_a_stand_in_for_its_status() {
    let mut scenario = running();
    fill(&mut scenario, "ml");
    let key = Key::new("ml", "ray");
    scenario.index.set(Kind::RayCluster, &key, None);
    let mut cluster = rig::shapes::declared_ports(100);
    cluster["metadata"]["uid"] = "uid-ray".into();
    assert!(offer(&mut scenario, Kind::RayCluster, &key, Some(&cluster)));
    assert_eq!(scenario.conditions(), FULL);
    assert_eq!(scenario.codes(), "");
    assert!(scenario.index.budget.lacks(Kind::RayCluster, &key, "1"));
}

#[test]
fn the_ports_of_left_out_services_still_collide_with_a_strangers() {
    let mut scenario = running();
    let (mut keys, _) = fill(&mut scenario, "other");
    for (port, export_to, collides) in [
        (21_000, "*", true),
        (21_001, ".", false),
        (21_002, "ml", true),
    ] {
        let key = Key::new("other", &format!("p{port}"));
        let mut service = neighbour("", port..=port);
        service["metadata"]["annotations"] = json!({"networking.istio.io/exportTo": export_to});
        assert_eq!(
            offer(&mut scenario, Kind::Service, &key, Some(&service)),
            collides
        );
        assert!(scenario.index.service("other", &key.name).is_none());
        keys.push(key);
    }
    let seen = |scenario: &Scenario| {
        Vec::from_iter(
            scenario
                .snapshot()
                .http_ports
                .unrelated
                .iter()
                .filter(|&port| port > 20_000),
        )
    };
    assert_eq!(seen(&scenario), [21_000, 21_002]);

    // They were deleted while the watch was broken.
    scenario
        .index
        .budget
        .forget_unlisted(Kind::Service, &HashSet::new());
    scenario.index.end_overflow("other").unwrap();
    assert!(seen(&scenario).is_empty());
}

#[test]
fn only_the_version_that_was_left_out_is_read_again_and_only_once_it_fits() {
    let mut scenario = running();
    let (keys, _) = fill(&mut scenario, "other");
    let budget = &scenario.index.budget;
    assert!(budget.kinds_to_refill("other").is_empty());
    let lacks =
        ["1", "2"].map(|version| budget.lacks(Kind::Service, keys.last().unwrap(), version));
    assert_eq!(lacks, [true, false]);
    offer(&mut scenario, Kind::Service, &keys[1], None);
    offer(&mut scenario, Kind::Service, &keys[2], None);
    assert_eq!(
        scenario.index.budget.kinds_to_refill("other"),
        [Kind::Service].into()
    );
}

#[test]
fn each_namespace_that_fills_up_leaves_half_of_the_room() {
    let mut scenario = running();
    let mut free = BUDGET;
    for namespace in ["a", "b", "c"] {
        fill(&mut scenario, namespace);
        let left = BUDGET - scenario.index.budget.bytes_kept();
        assert!((free / 2..free / 2 + 1024).contains(&left), "{free} {left}");
        free = left;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(25), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_sequence_of_sizes_exceeds_the_budget_or_leaks_from_it(
        events in proptest::collection::vec((0..4_u8, 0..8_u8, proptest::option::of(0..BUDGET / 4), any::<bool>()), 1..200),
    ) {
        let (mut budget, mut kept) = (Budget::new(BUDGET), BTreeMap::new());
        for (namespace, name, bytes, is_reserve) in events {
            let key = Key::new(&namespace.to_string(), &name.to_string());
            let share = if is_reserve { Share::Reserve } else { Share::Usual };
            match bytes {
                None => {
                    budget.release(Kind::Pod, &key);
                    kept.remove(&key);
                }
                Some(bytes) if budget.charge(Kind::Pod, &key, bytes, share) => _ = kept.insert(key, bytes),
                Some(bytes) => prop_assert!(kept.get(&key).is_none_or(|&earlier| bytes > earlier)),
            }
            prop_assert_eq!(budget.bytes_kept(), kept.values().sum::<usize>());
            prop_assert!(budget.bytes_kept() < BUDGET);
        }
        for key in kept.keys() {
            budget.release(Kind::Pod, key);
        }
        prop_assert!(budget.charge(Kind::Pod, &Key::new("new", "half"), BUDGET / 2, Share::Usual));
    }
}
