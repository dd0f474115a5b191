use crate::api::Protocol::{Auto, Grpc, Http, Tcp};
use crate::plan::ServiceKind::{Headless, Mesh, Virtual};
use crate::ray::Role;
use crate::scenario::{AT_MTLS, Scenario};

#[test]
fn pinned_ports_step_around_the_users() {
    let head = |spec| format!("spec: {{headGroupSpec: {spec}}}");
    let beside =
        "{template: {spec: {containers: [{name: ray}, {name: web, ports: [{containerPort: 6380}]}]}}}";
    // The head's node manager port, and its worker ports.
    for (edit, node_manager, workers) in [
        (String::new(), 6380, "10002-10101"),
        (AT_MTLS.to_owned(), 6380, "15091-19999"),
        (head("{rayStartParams: {node-manager-port: '7000'}}"), 7000, "10002-10101"),
        (head("{rayStartParams: {object-manager-port: '6380'}}"), 6385, "10002-10101"),
        (head(beside), 6385, "10002-10101"),
        (head("{rayStartParams: {num-cpus: '64'}}"), 6380, "10002-10289"),
        (head("{rayStartParams: {min-worker-port: '20000'}}"), 6380, "20000-20099"),
        ("metadata: {annotations: {raymesh.dev/worker-ports: '10'}}".to_owned(), 6380, "10002-10011"),
    ] {
        let plan = Scenario::new(&edit).plan();
        let ports = &plan.ports.groups[0].ray_ports;
        assert_eq!(ports.port(Role::NodeManager), Some(node_manager), "{edit}");
        assert_eq!(ports.workers.given().unwrap().to_string(), workers, "{edit}");
    }
}

#[test]
fn a_port_is_declared_as_http_only_where_it_is_called_by_name() {
    // The protocol in the mesh Service, in a headless head Service, and behind a cluster IP.
    for (edit, port, expected) in [
        ("", 6379, [Tcp, Tcp, Tcp]),
        ("", 6380, [Grpc, Grpc, Grpc]),
        ("", 6382, [Http, Http, Http]),
        ("", 8265, [Http, Http, Http]),
        (AT_MTLS, 6380, [Tcp, Tcp, Tcp]),
        (AT_MTLS, 8265, [Auto, Auto, Http]),
        (AT_MTLS, 10001, [Auto, Grpc, Grpc]),
        ("spec: {tlsOptions: {enabled: true}}", 10001, [Tcp, Tcp, Tcp]),
        ("metadata: {annotations: {raymesh.dev/protocols: 8265=tcp}}", 8265, [Tcp, Tcp, Tcp]),
    ] {
        let plan = Scenario::new(edit).plan();
        let protocols = [Mesh, Headless, Virtual].map(|kind| plan.protocol(port, kind, None).unwrap());
        assert_eq!(protocols, expected, "{edit} {port}");
    }
    assert_eq!(Scenario::new("").plan().protocol(5432, Mesh, None), None);
}
