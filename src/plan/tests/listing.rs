use crate::index::{Key, Kind};
use crate::k8s::PortSet;
use crate::plan::LISTENER_BUDGET;
use crate::scenario::{AT_MTLS, STRICT, Scenario, USERS_CHAIN, head_with, neighbour};

fn listed(scenario: &Scenario) -> PortSet {
    scenario.mesh_plan().listing.ports.into_keys().collect()
}

/// With a chain for each peer, since only that form lists TCP ports at any size.
fn at_mtls_with(workers: u32) -> Scenario {
    let mut scenario = Scenario::new(AT_MTLS);
    scenario.apply(USERS_CHAIN);
    let template = "{spec: {containers: [{name: ray}]}}";
    scenario.edit(&format!(
        "spec: {{workerGroupSpecs: [{{groupName: cpu, replicas: {workers}, template: {template}}}]}}"
    ));
    scenario
}

#[test]
fn a_neighbours_ports_fill_the_listener_budget_and_no_more() {
    for workers in [9, 19, 99, 499] {
        let pods = usize::try_from(workers).unwrap() + 1;
        let mut scenario = at_mtls_with(workers);
        let listing = scenario.store(&neighbour("wide", 40000..=40999)).mesh_plan().listing;
        assert_eq!(listing.ports.len(), LISTENER_BUDGET / pods, "{pods} Pods");
        let taken_back = listing.ports.range(40000..=40999).count();
        assert_eq!(taken_back + listing.shadowed_ephemeral.len(), 1000, "{pods} Pods");
    }
}

#[test]
fn worker_ports_are_taken_back_before_ephemeral_ones() {
    let mut scenario = at_mtls_with(99);
    scenario.store(&neighbour("ephemeral", 32768..=33000)).store(&neighbour("workers", 16000..=16009));
    let listing = scenario.mesh_plan().listing;
    assert!(listing.shadowed_workers.is_empty() && !listing.shadowed_ephemeral.is_empty());
}

#[test]
fn an_autoscaled_cluster_is_budgeted_for_the_pods_that_it_has() {
    let mut scenario = Scenario::new(AT_MTLS);
    scenario
        .edit("spec: {enableInTreeAutoscaling: true}")
        .apply(STRICT)
        .apply(USERS_CHAIN)
        .store(&neighbour("wide", 40000..=40999));
    scenario.start();
    for (pods, budgeted) in [(2, 16), (16, 16), (17, 32), (33, 64)] {
        while scenario.snapshot().pods.len() < pods {
            scenario.run_pod("worker", |_| {});
        }
        assert_eq!(listed(scenario.settle()).len(), LISTENER_BUDGET / budgeted, "{pods} Pods");
    }
}

#[test]
fn under_running_pods_a_port_is_added_only_if_they_are_strict_and_is_never_dropped() {
    let mut scenario = at_mtls_with(2);
    scenario.start().store(&neighbour("search", 50051..=50051));
    assert_eq!(scenario.mesh_plan().listing.shadowed_ephemeral.to_string(), "50051");

    assert!(listed(scenario.apply(STRICT).settle()).contains(50051));
    scenario.index.set(Kind::Service, &Key::new("other", "search"), None);
    assert!(listed(&scenario).contains(50051));
    assert!(!listed(scenario.delete_pods()).contains(50051));
}

#[test]
fn a_cluster_that_grows_past_the_budget_keeps_a_few_of_its_listed_ports() {
    let mut scenario = at_mtls_with(2);
    scenario.store(&neighbour("wide", 40000..=40099)).start();
    scenario.edit("spec: {workerGroupSpecs: [{groupName: cpu, replicas: 2000}]}");
    assert_eq!(listed(&scenario).intersection(&(40000..=40099).into()).to_string(), "40000-40007");
}

#[test]
fn a_running_pods_ports_stay_listed_after_its_template_changes() {
    let mut scenario = Scenario::new("spec: {headGroupSpec: {rayStartParams: {node-manager-port: '7000'}}}");
    scenario.start().edit("spec: {headGroupSpec: {rayStartParams: {node-manager-port: '7001'}}}");
    assert_eq!(listed(&scenario).intersection(&(7000..=7001).into()).len(), 2);
    assert!(!listed(scenario.delete_pods()).contains(7000));
}

#[test]
fn the_ports_of_serves_direct_ingress_and_haproxy_are_taken_back_where_those_are_on() {
    let moved = "{name: RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT, value: '29000'}";
    let on = |name| format!("{{name: RAY_SERVE_{name}, value: '1'}}");
    for (env, expected) in [
        (on("USE_GRPC_BY_DEFAULT"), ""),
        (on("ENABLE_DIRECT_INGRESS"), "30000, 32500"),
        (format!("{}, {moved}", on("THROUGHPUT_OPTIMIZED")), "29500, 30000, 32500"),
        (on("ENABLE_HA_PROXY"), "8500, 9101, 9500, 30000, 32500"),
    ] {
        let mut scenario = Scenario::new(&head_with(&format!("{{env: [{env}]}}")));
        for port in [8500, 9500, 29500, 30000, 32500] {
            scenario.store(&neighbour(&format!("on-{port}"), port..=port));
        }
        assert_eq!(listed(&scenario).without(&listed(&Scenario::new(""))).to_string(), expected, "{env}");
    }
}
