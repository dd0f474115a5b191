use serde_json::{Value, json};

use crate::api::Choice;
use crate::plan::PeerForm::{self, Chains, Matcher, MatcherOnly};
use crate::ray::Role;
use crate::scenario::{AT_MTLS, STRICT, Scenario, USERS_CHAIN, group_with, neighbour};

fn form(scenario: &Scenario) -> PeerForm {
    scenario.plan().transport.peer_form().unwrap()
}

fn large(level: &str) -> Scenario {
    let mut scenario = Scenario::new(level);
    scenario.edit(&group_with("{maxReplicas: 500}")).apply(STRICT);
    scenario
}

fn listed(scenario: &Scenario) -> String {
    let ports = scenario.mesh_plan().listing.ports;
    let others = ports.iter().filter(|(port, _)| !(10002..=10101).contains(*port));
    others.map(|(port, protocol)| format!("{port}={}", protocol.word())).collect::<Vec<_>>().join(" ")
}

fn ranges(scenario: &Scenario) -> String {
    let ranges = scenario.mesh_plan().peers.ranges(&scenario.settings.pod_networks);
    ranges.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_cluster_is_large_by_what_its_spec_lets_it_grow_to() {
    for (group, is_autoscaled, expected) in [
        ("{replicas: 63}", false, Matcher),
        ("{replicas: 64}", false, MatcherOnly),
        ("{maxReplicas: 64}", false, MatcherOnly),
        ("{maxReplicas: 16, numOfHosts: 4}", false, MatcherOnly),
        // KubeRay's CRD writes this where the manifest has none.
        ("{maxReplicas: 2147483647}", false, Matcher),
        ("{maxReplicas: 10}", true, Matcher),
        ("{}", true, MatcherOnly),
    ] {
        let mut scenario = Scenario::new(&group_with(group));
        scenario.edit(&format!("spec: {{enableInTreeAutoscaling: {is_autoscaled}}}"));
        assert_eq!(form(&scenario), expected, "{group}");
    }
}

#[test]
fn living_pods_hold_the_form_and_the_status_says_what_that_costs() {
    type Edit = fn(&mut Scenario) -> &mut Scenario;
    let grow: Edit = |scenario| scenario.edit(&group_with("{replicas: 500}"));
    let shrink: Edit = |scenario| scenario.edit(&group_with("{}"));
    let add_a_chain: Edit = |scenario| scenario.apply(USERS_CHAIN);
    let add_an_unnamed_chain: Edit = |scenario| {
        let second = USERS_CHAIN.replace("egress", "second").replace("name: mine", "");
        scenario.apply(USERS_CHAIN).apply(&second)
    };
    for (first, later, held, codes, then) in [
        (shrink, grow, Matcher, "RM080", MatcherOnly),
        (grow, shrink, MatcherOnly, "", Matcher),
        (shrink, add_a_chain, Matcher, "RM081", Chains),
        (shrink, add_an_unnamed_chain, Matcher, "RM084", Chains),
        (add_a_chain, shrink, Chains, "", Chains),
        (add_a_chain, grow, Chains, "RM080", Chains),
    ] {
        let mut scenario = Scenario::new(AT_MTLS);
        let before = first(&mut scenario).start().manifests();
        assert_eq!(later(&mut scenario).manifests(), before);
        assert_eq!((form(&scenario), scenario.codes().as_str()), (held, codes));
        assert_eq!(form(scenario.delete_pods()), then);
    }
}

#[test]
fn pods_of_an_earlier_release_keep_a_chain_each_whatever_the_size_and_the_settings() {
    for stamp in ["{}", r#"{"transport": "peer-chains"}"#] {
        let mut scenario = large(AT_MTLS);
        scenario.settings.pod_networks = vec!["10.0.0.0/8".parse().unwrap()];
        scenario.run_pod("head", |pod| pod["metadata"]["annotations"]["raymesh.dev/stamp"] = stamp.into());
        assert_eq!(form(scenario.settle().run_pod("worker", |_| {})), Chains, "{stamp}");
        assert_eq!(scenario.mesh_plan().peers.nodes.len(), 2, "{stamp}");
    }
}

#[test]
fn a_large_cluster_lists_no_tcp_port_but_those_that_the_user_names() {
    let at_l7 = "9=http 6380=grpc 6381=grpc 6382=http 6383=grpc 8000=http 8080=http 8265=http 10001=grpc 44217=http 44227=http 52365=http";
    for (level, expected) in [(AT_MTLS, "9=http 8000=http 8080=http 8265=http 10001=grpc"), ("", at_l7)] {
        let mut scenario = large(level);
        // A small cluster would list the GCS for this head Service, and the neighbour's port.
        scenario
            .edit("spec: {headGroupSpec: {serviceType: NodePort}}")
            .store(&neighbour("search", 50051..=50051));
        assert_eq!(listed(&scenario), expected);
        assert_eq!(scenario.codes(), "RM057");

        scenario.edit("metadata: {annotations: {raymesh.dev/protocols: 50051=tcp}}");
        assert_eq!((scenario.mesh_plan().listing.listeners_per_pod(), scenario.codes().as_str()), (1, ""));
    }
}

#[test]
fn the_new_pods_of_a_large_cluster_step_around_other_services_ports() {
    let ports_of = |scenario: &Scenario| {
        let worker = scenario.plan().ports.groups.remove(1).ray_ports;
        format!("{} {}", worker.port(Role::NodeManager).unwrap(), worker.workers.possible())
    };
    let mut scenario = large(AT_MTLS);
    assert_eq!(ports_of(&scenario), "6380 15091-19999");
    scenario.store(&neighbour("tracing", 16685..=16686)).store(&neighbour("cache", 6380..=6380));
    assert_eq!(ports_of(&scenario), "6385 16687-19999");
    assert_eq!(scenario.start().codes(), "");

    // A neighbour can get a finding reported, and cannot leave the nodes without ports.
    scenario.store(&neighbour("wide", 15100..=19900));
    assert_eq!((ports_of(&scenario).as_str(), scenario.codes().as_str()), ("6385 15091-19999", "RM058"));
}

#[test]
fn the_nodes_of_a_large_cluster_drop_the_listeners_that_other_clusters_give_them() {
    let own_range =
        "{maxReplicas: 500, rayStartParams: {min-worker-port: '10002', max-worker-port: '10999'}}";
    let mut scenario = large(AT_MTLS);
    assert_eq!(
        scenario.edit(&group_with(own_range)).mesh_plan().listing.unrouted.to_string(),
        "6380-6383, 52365"
    );

    let mut at_l7 = neighbour("other-mesh", 10002..=10101);
    at_l7["spec"]["selector"] = json!({"raymesh.dev/node": "true", "ray.io/cluster": "other"});
    let listing = scenario.store(&at_l7).mesh_plan().listing;
    assert_eq!(listing.unrouted.to_string(), "6380-6383, 10002-10101, 52365");
    assert_eq!(scenario.codes(), "");
    assert!(large("").mesh_plan().listing.unrouted.is_empty(), "at l7 those listeners are its own");
}

#[test]
fn the_matcher_holds_exactly_the_nodes_addresses() {
    let mut scenario = Scenario::new("");
    assert_eq!(ranges(&scenario), "");
    let dual_stack =
        |pod: &mut Value| pod["status"]["podIPs"] = json!([{"ip": "10.0.0.3"}, {"ip": "fd00::3"}]);
    scenario.start().run_pod("worker", dual_stack);
    scenario.run_pod("worker", |pod| pod["status"]["phase"] = "Failed".into());
    scenario.run_pod("worker", |pod| pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into());
    assert_eq!(ranges(&scenario), "10.0.0.1/32 10.0.0.2/31 10.0.0.5/32 fd00::3/128");
}

#[test]
fn with_pod_networks_only_a_node_outside_them_changes_an_object() {
    for level in ["", AT_MTLS] {
        let mut scenario = Scenario::new(level);
        scenario.settings.pod_networks = vec!["10.0.0.0/16".parse().unwrap()];
        let before = scenario.start().manifests();
        assert_eq!(scenario.run_pod("worker", |_| {}).manifests(), before);
        assert_eq!(form(&scenario), MatcherOnly);
        scenario.run_pod("worker", |pod| pod["status"]["podIP"] = "10.9.0.1".into());
        assert_eq!(ranges(&scenario), "10.0.0.0/16 10.9.0.1/32");
    }
}

#[test]
fn the_head_waits_longer_for_a_node_that_only_the_matcher_makes_reachable() {
    assert_eq!(large(AT_MTLS).plan().first_health_check_seconds(), Some(60));
    assert_eq!(Scenario::new(AT_MTLS).plan().first_health_check_seconds(), None);
}
