use serde_json::json;

use crate::api::Choice;
use crate::model::k8s::PortSet;
use crate::scenario::{AT_L7, Scenario, from_earlier_release, neighbour};

fn listed(scenario: &Scenario) -> PortSet {
    scenario
        .cluster_plan()
        .service_ports
        .ports
        .into_keys()
        .collect()
}

#[test]
fn a_new_cluster_lists_no_tcp_port_but_those_that_the_user_names() {
    let at_l7 = "9=http 6380=grpc 6381=grpc 6382=http 6383=grpc 8000=http 8080=http 8265=http 10001=grpc 44217=http 44227=http 52365=http";
    for (level, expected) in [
        ("", "9=http 8000=http 8080=http 8265=http 10001=grpc"),
        (AT_L7, at_l7),
    ] {
        let mut scenario = Scenario::new(level);
        scenario
            .edit("spec: {headGroupSpec: {serviceType: NodePort}}")
            .store(&neighbour("search", 50051..=50051));
        let ports = scenario.cluster_plan().service_ports.ports;
        let fixed = ports
            .iter()
            .filter(|(port, _)| !(10002..=10101).contains(*port));
        assert_eq!(
            Vec::from_iter(fixed.map(|(port, protocol)| format!("{port}={}", protocol.word())))
                .join(" "),
            expected
        );

        scenario.edit("metadata: {annotations: {raymesh.dev/protocols: 50051=tcp}}");
        assert_eq!(scenario.cluster_plan().service_ports.listeners_per_pod(), 1);
    }
}

#[test]
fn a_colliding_port_that_an_earlier_release_listed_stays_while_its_pods_live() {
    let mut scenario = Scenario::new("");
    scenario.run_pod("head", |pod| {
        from_earlier_release(pod, r#"{"transport": "peer-matcher"}"#);
    });
    let mut service = scenario.manifests().remove(0);
    service["spec"]["ports"]
        .as_array_mut()
        .unwrap()
        .push(json!({"port": 50051, "appProtocol": "tcp"}));
    scenario
        .store(&service)
        .store(&neighbour("later", 50052..=50052));
    assert_eq!(
        listed(&scenario)
            .intersection(&(50051..=50052).into())
            .to_string(),
        "50051"
    );
    assert!(!listed(scenario.delete_pods()).contains(50051));
}

#[test]
fn a_running_pods_ports_stay_listed_after_its_template_changes() {
    let mut scenario = Scenario::preferring_l7(
        "spec: {headGroupSpec: {rayStartParams: {node-manager-port: '7000'}}}",
    );
    scenario
        .start()
        .edit("spec: {headGroupSpec: {rayStartParams: {node-manager-port: '7001'}}}");
    assert_eq!(
        listed(&scenario).intersection(&(7000..=7001).into()).len(),
        2
    );
    assert!(!listed(scenario.delete_pods()).contains(7000));
}
