use serde_json::{Value, json};

use crate::api::{Transport, Transport::Chains, Transport::Matcher, Transport::MatcherAndPorts};
use crate::scenario::{AT_L7, AT_MTLS, Scenario, USERS_CHAIN, from_earlier_release, group_with};

fn transport(scenario: &Scenario) -> Transport {
    scenario.plan().transport()
}

fn ranges(scenario: &Scenario) -> String {
    let ranges = scenario
        .cluster_plan()
        .peers
        .ranges(&scenario.settings.pod_networks);
    ranges
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn living_pods_keep_the_transport_and_the_status_says_what_that_costs() {
    type Edit = fn(&mut Scenario) -> &mut Scenario;
    let grow: Edit = |scenario| scenario.edit(&group_with("{replicas: 500}"));
    let shrink: Edit = |scenario| scenario.edit(&group_with("{}"));
    let add_a_chain: Edit = |scenario| scenario.apply(USERS_CHAIN);
    let add_an_unnamed_chain: Edit = |scenario| {
        let second = USERS_CHAIN
            .replace("egress", "second")
            .replace("name: mine", "");
        scenario.apply(USERS_CHAIN).apply(&second)
    };
    for (first, later, kept, codes, then) in [
        (shrink, grow, Matcher, "", Matcher),
        (shrink, add_a_chain, Matcher, "RM081", Chains),
        (shrink, add_an_unnamed_chain, Matcher, "RM084", Chains),
        (add_a_chain, shrink, Chains, "", Chains),
        (add_a_chain, grow, Chains, "RM080", Chains),
    ] {
        let mut scenario = Scenario::new(AT_MTLS);
        let service = first(&mut scenario).start().manifests().remove(0);
        assert_eq!(later(&mut scenario).manifests()[0], service);
        assert_eq!(
            (transport(&scenario), scenario.codes().as_str()),
            (kept, codes)
        );
        assert_eq!(transport(scenario.delete_pods()), then);
    }
}

#[test]
fn pods_of_an_earlier_release_keep_their_transport_whatever_the_size_and_the_settings() {
    for (stamp, expected) in [
        ("{}", Chains),
        (r#"{"transport": "peer-chains"}"#, Chains),
        (r#"{"transport": "peer-matcher"}"#, MatcherAndPorts),
    ] {
        let mut scenario = Scenario::new(&group_with("{replicas: 500}"));
        scenario.settings.pod_networks = vec!["10.9.0.0/16".parse().unwrap()];
        scenario.run_pod("head", |pod| from_earlier_release(pod, stamp));
        assert_eq!(
            transport(scenario.settle().run_pod("worker", |_| {})),
            expected,
            "{stamp}"
        );
        assert_eq!(
            (
                scenario.cluster_plan().peers.nodes.len(),
                scenario.codes().as_str()
            ),
            (2, "RM080"),
            "{stamp}"
        );
    }
}

#[test]
fn a_pod_that_raymesh_never_admitted_decides_no_transport() {
    let mut scenario = Scenario::new("");
    scenario.run_pod("worker", |pod| {
        from_earlier_release(pod, "");
        pod["metadata"]["labels"]["raymesh.dev/level"] = Value::Null;
    });
    assert_eq!(transport(scenario.run_pod("head", |_| {})), Matcher);
}

#[test]
fn the_matcher_has_exactly_the_nodes_addresses() {
    let mut scenario = Scenario::new("");
    assert_eq!(ranges(&scenario), "");
    let dual_stack =
        |pod: &mut Value| pod["status"]["podIPs"] = json!([{"ip": "10.0.0.3"}, {"ip": "fd00::3"}]);
    scenario.start().run_pod("worker", dual_stack);
    scenario.run_pod("worker", |pod| pod["status"]["phase"] = "Failed".into());
    scenario.run_pod("worker", |pod| {
        pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    });
    assert_eq!(
        ranges(&scenario),
        "10.0.0.1/32 10.0.0.2/31 10.0.0.5/32 fd00::3/128"
    );
}

#[test]
fn with_pod_networks_only_a_node_outside_them_changes_an_object() {
    for level in [AT_L7, AT_MTLS] {
        let mut scenario = Scenario::new(level);
        scenario.settings.pod_networks = vec!["10.0.0.0/16".parse().unwrap()];
        let before = scenario.start().manifests();
        assert_eq!(scenario.run_pod("worker", |_| {}).manifests(), before);
        assert_eq!(transport(&scenario), Matcher);
        scenario.run_pod("worker", |pod| pod["status"]["podIP"] = "10.9.0.1".into());
        assert_eq!(ranges(&scenario), "10.0.0.0/16 10.9.0.1/32");
    }
}

#[test]
fn the_head_waits_longer_for_a_node_that_only_the_matcher_makes_reachable() {
    assert_eq!(Scenario::new("").first_health_check_seconds(), Some(60));
    assert_eq!(
        Scenario::new("")
            .apply(USERS_CHAIN)
            .first_health_check_seconds(),
        None
    );
}
