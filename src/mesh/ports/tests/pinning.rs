use crate::api::{Protocol::Auto, Protocol::Grpc, Protocol::Http, Protocol::Tcp};
use crate::mesh::ports::protocols::{
    ServiceKind::Headless, ServiceKind::Mesh, ServiceKind::Virtual,
};
use crate::model::ray::{Flag, Role};
use crate::scenario::{AT_MTLS, Scenario, head_with};

fn listing_every_port(edit: &str) -> Scenario {
    let mut scenario = Scenario::new(edit);
    scenario.settings.envoy_filters = false;
    scenario
}

#[test]
fn pinned_ports_step_around_the_users() {
    let head = |spec| format!("spec: {{headGroupSpec: {spec}}}");
    let beside = "{template: {spec: {containers: [{name: ray}, {name: web, ports: [{containerPort: 6380}]}]}}, rayStartParams: {num-cpus: '1'}}";
    // The head's node manager port, and its worker ports.
    for (edit, node_manager, workers) in [
        (String::new(), 6380, "10002-10101"),
        (
            head("{rayStartParams: {node-manager-port: '7000'}}"),
            7000,
            "10002-10101",
        ),
        (
            head("{rayStartParams: {object-manager-port: '6380'}}"),
            6385,
            "10002-10101",
        ),
        (head(beside), 6385, "10002-10101"),
        (
            head("{rayStartParams: {num-cpus: '64'}}"),
            6380,
            "10002-10289",
        ),
        (
            head("{rayStartParams: {min-worker-port: '20000'}}"),
            6380,
            "20000-20099",
        ),
        (
            head("{rayStartParams: {max-worker-port: '10600'}}"),
            6380,
            "10002-10600",
        ),
        (
            head("{rayStartParams: {max-worker-port: '10600', object-manager-port: '10040'}}"),
            6380,
            "10041-10600",
        ),
        (
            head("{rayStartParams: {max-worker-port: '19999'}}"),
            6380,
            "19900-19999",
        ),
        (
            "metadata: {annotations: {raymesh.dev/worker-ports: '10'}}".to_owned(),
            6380,
            "10002-10011",
        ),
    ] {
        let ports = listing_every_port(&edit).cluster_plan().ports;
        let ports = &ports.groups[0].ray_ports;
        assert_eq!(ports.port(Role::NodeManager), Some(node_manager), "{edit}");
        assert_eq!(
            ports.workers.given().unwrap().to_string(),
            workers,
            "{edit}"
        );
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
        (AT_MTLS, 8265, [Http, Auto, Http]),
        (AT_MTLS, 10001, [Grpc, Grpc, Grpc]),
        (
            "spec: {tlsOptions: {enabled: true}}",
            10001,
            [Tcp, Tcp, Tcp],
        ),
        (
            "metadata: {annotations: {raymesh.dev/protocols: 8265=tcp}}",
            8265,
            [Tcp, Tcp, Tcp],
        ),
    ] {
        let scenario = Scenario::preferring_l7(edit);
        let protocols =
            [Mesh, Headless, Virtual].map(|kind| scenario.protocol(port, kind).unwrap());
        assert_eq!(protocols, expected, "{edit} {port}");
    }
    assert_eq!(Scenario::new("").protocol(5432, Mesh), None);
}

#[test]
fn a_listed_worker_range_is_sized_from_whatever_tells_the_cpus() {
    let no_limit = head_with("{resources: null}");
    let group = |fields| format!("spec: {{headGroupSpec: {fields}}}");
    let by_variable = group("{rayStartParams: {num-cpus: $CPUS}}");
    let from_the_limit = "{resources: {limits: {cpu: 64}}, env: [{name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]}";
    let own_command = "{resources: {limits: null, requests: {cpu: 64}}, command: [ray, start]}";
    // Two edits, and whether they tell the number for sure.
    for (container, rest, is_known) in [
        (
            head_with("{resources: {limits: {cpu: 64000m}}}"),
            String::new(),
            true,
        ),
        (
            head_with("{resources: {limits: null, requests: {cpu: 64}}}"),
            String::new(),
            true,
        ),
        (no_limit.clone(), group("{resources: {CPU: '64'}}"), true),
        (
            no_limit,
            group("{template: {spec: {resources: {limits: {cpu: 64}}}}}"),
            true,
        ),
        (
            head_with("{env: [{name: CPUS, value: '64'}]}"),
            by_variable.clone(),
            true,
        ),
        (head_with(from_the_limit), by_variable.clone(), true),
        (
            head_with("{resources: {limits: {cpu: 64}}}"),
            by_variable,
            false,
        ),
        (
            head_with(own_command),
            group(
                "{template: {metadata: {annotations: {ray.io/overwrite-container-cmd: 'true'}}}}",
            ),
            false,
        ),
    ] {
        let mut scenario = listing_every_port(&container);
        let ports = scenario.edit(&rest).cluster_plan().ports;
        assert_eq!(
            ports.groups[0].ray_ports.workers.given().unwrap().len(),
            288,
            "{container} {rest}"
        );
        assert_eq!(
            scenario.codes(),
            if is_known { "" } else { "RM031" },
            "{container} {rest}"
        );
    }
}

#[test]
fn a_flag_is_inserted_only_where_ray_is_known_to_have_it_or_nothing_else_carries_its_port() {
    // Whether the runtime env agent's port is pinned, and the dashboard's gRPC port.
    for (image, claimed, has_peer_chains, expected) in [
        ("rayproject/ray:2.6.3", "2.52.0", true, [false, true]),
        ("rayproject/ray:2.7.0", "", false, [false, true]),
        ("rayproject/ray:2.7.1", "", true, [true, true]),
        ("rayproject/ray:2.45.0", "", true, [true, false]),
        ("acme/trainer:2.9.0", "2.6.3", false, [false, false]),
        ("acme/trainer:2.6.0", "2.9.0", true, [true, false]),
        ("anyscale/ray-llm:0.5.0", "", true, [false, false]),
        ("anyscale/ray-llm:0.5.0", "", false, [true, false]),
    ] {
        let mut scenario = Scenario::new(&head_with(&format!("{{image: '{image}'}}")));
        scenario
            .edit(&format!("spec: {{rayVersion: '{claimed}'}}"))
            .settings
            .envoy_filters = has_peer_chains;
        let command =
            scenario.admit(&scenario.new_pod("head"))["spec"]["containers"][0]["args"].to_string();
        let pinned = [Flag::RuntimeEnvAgentPort, Flag::DashboardGrpcPort]
            .map(|flag| command.contains(flag.name()));
        assert_eq!(pinned, expected, "{image} {claimed}: {command}");
    }
}
