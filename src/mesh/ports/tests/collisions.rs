use serde_json::{Value, json};

use crate::cache::Kind;
use crate::mesh::snapshot::Absence;
use crate::model::istio::IstioKind;
use crate::model::k8s::Version;
use crate::model::ray::Role;
use crate::scenario::{
    AT_L7, OWNED, Scenario, USERS_CHAIN, from_earlier_release, group_with, head_with, neighbour,
};

const OWN: &str = "8000, 8080, 8265, 10001";

fn reclaimed(scenario: &Scenario) -> String {
    scenario.cluster_plan().collisions.reclaimed.to_string()
}

fn coverage(scenario: &Scenario) -> String {
    let covered = scenario.status().conditions.remove(1);
    format!("{} {}", covered.status, covered.message)
}

fn with_replicas(replicas: u32) -> Scenario {
    Scenario::new(&group_with(&format!("{{replicas: {replicas}}}")))
}

fn service_entry(spec: &str) -> String {
    format!(
        "{{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {{name: api, namespace: other}}, spec: {spec}}}"
    )
}

#[test]
fn a_small_cluster_reclaims_every_http_port_of_any_service() {
    let mut scenario = with_replicas(63);
    scenario
        .store(&neighbour("web", 80..=80))
        .store(&neighbour("wide", 40000..=40099));
    assert!(
        scenario
            .apply(&service_entry("{ports: [{number: 5000, protocol: HTTP}]}"))
            .was_affected
    );
    assert_eq!(
        reclaimed(scenario.start()),
        format!("80, 5000, {OWN}, 40000-40099")
    );
    assert_eq!(
        coverage(&scenario),
        "True Every port between two nodes is mTLS."
    );
}

#[test]
fn l7_leaves_its_own_ports_to_its_routes() {
    let mut scenario = Scenario::new(AT_L7);
    scenario
        .store(&neighbour("web", 7999..=8000))
        .store(&neighbour("search", 50051..=50051));
    assert_eq!(reclaimed(scenario.start()), "7999, 50051");
}

#[test]
fn the_budget_goes_to_rays_ports_first_and_the_status_names_the_rest() {
    let own_range =
        "{replicas: 499, rayStartParams: {min-worker-port: '20000', max-worker-port: '20999'}}";
    let mut scenario = Scenario::new(&group_with(own_range));
    scenario
        .store(&neighbour("web", 5000..=5000))
        .store(&neighbour("tracing", 20686..=20686))
        .start();
    assert_eq!(reclaimed(&scenario), "8000, 8080, 8265, 20686");
    assert!(
        coverage(&scenario).contains("takes ports 5000, 10001,"),
        "{}",
        coverage(&scenario)
    );
    assert_eq!(scenario.conditions(), "True InPlace, True PeerChains");
}

#[test]
fn a_later_service_takes_no_reclaimed_port_away() {
    let mut scenario = with_replicas(255);
    scenario
        .store(&neighbour("first", 9090..=9090))
        .start()
        .store(&neighbour("later", 5000..=5999));
    assert!(scenario.cluster_plan().collisions.reclaimed.contains(9090));
}

#[test]
fn the_filter_fits_in_etcd_whatever_the_neighbours_list() {
    for (pods, users_chain) in [(16, false), (64, false), (64, true)] {
        let mut scenario = with_replicas(pods - 1);
        if users_chain {
            scenario.apply(USERS_CHAIN);
        }
        for number in 0..pods {
            let addresses = json!([{"ip": format!("10.100.100.{}", 100 + 2 * number)}, {"ip": format!("fd00:1111:2222:3333:4444:5555:6666:{:x}", 0x1000 + 2 * number)}]);
            scenario.run_pod("worker", |pod| pod["status"]["podIPs"] = addresses);
        }
        let filter = scenario
            .store(&neighbour("wide", 2000..=2999))
            .manifests()
            .pop()
            .unwrap()
            .to_string();
        assert!(
            (200_000..900_000).contains(&filter.len()),
            "{pods} Pods: {}",
            filter.len()
        );
    }
}

#[test]
fn a_listener_that_may_have_other_chains_is_left_alone_and_named() {
    let sidecar = "{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: default}, spec: {egress: [{port: {number: 5000}, hosts: ['*/*']}, {hosts: ['*/*']}]}}";
    let filter = USERS_CHAIN.replace("patch:", "match: {listener: {name: 0.0.0.0_5000}}, patch:");
    for (object, is_left) in [
        (
            service_entry("{ports: [{number: 5000, protocol: TLS}]}"),
            true,
        ),
        (
            service_entry("{addresses: [192.0.2.0/24], ports: [{number: 5000, protocol: TCP}]}"),
            true,
        ),
        (
            service_entry("{addresses: [192.0.2.1], ports: [{number: 5000, protocol: TCP}]}"),
            false,
        ),
        (
            service_entry("{exportTo: [.], ports: [{number: 5000, protocol: TLS}]}"),
            false,
        ),
        (sidecar.to_owned(), true),
        (filter, true),
    ] {
        let mut scenario = Scenario::new("");
        scenario
            .store(&neighbour("web", 5000..=5000))
            .start()
            .apply(&object);
        assert_eq!(reclaimed(&scenario) == OWN, is_left, "{object}");
        assert_eq!(
            coverage(&scenario).contains("takes ports 5000,"),
            is_left,
            "{object}"
        );
    }
    let mut unknown = Scenario::new("");
    unknown.index.set_absence(
        Kind::Istio(IstioKind::ServiceEntry),
        Some(Absence::NotInstalled),
    );
    assert_eq!(reclaimed(&unknown), "");
}

#[test]
fn pod_networks_leave_a_headless_services_port_alone() {
    let mut scenario = Scenario::new("");
    scenario.settings.pod_networks = vec!["10.0.0.0/16".parse().unwrap()];
    let mut headless = neighbour("peers", 7000..=7000);
    headless["spec"]["clusterIP"] = "None".into();
    assert_eq!(
        reclaimed(
            scenario
                .store(&headless)
                .store(&neighbour("web", 5000..=5000))
        ),
        "5000"
    );
}

#[test]
fn nothing_is_promised_while_a_sidecar_of_an_earlier_release_lives() {
    let mut scenario = Scenario::new("");
    scenario.run_pod("head", |pod| {
        from_earlier_release(pod, r#"{"transport": "peer-matcher-only"}"#);
    });
    assert!(coverage(&scenario).contains(OWN), "{}", coverage(&scenario));
}

#[test]
fn a_worker_treats_a_port_as_http_only_if_something_says_that_it_is() {
    let service = "{apiVersion: v1, kind: Service, metadata: {name: serve}, spec: {selector: {ray.io/cluster: ray}, ports: [{name: http, port: 80, targetPort: 8000}]}}";
    let policy = "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: serve}, spec: {selector: {matchLabels: {ray.io/cluster: ray}}, portLevelMtls: {'8000': {mode: STRICT}}}}";
    let free = |scenario: &Scenario| {
        scenario
            .cluster_plan()
            .collisions
            .free_on_workers
            .to_string()
    };
    assert_eq!(free(&Scenario::new("")), "8000, 8265, 10001");
    assert_eq!(free(&Scenario::new(AT_L7)), "");
    for object in [service, policy] {
        assert_eq!(
            free(Scenario::new("").apply(object)),
            "8265, 10001",
            "{object}"
        );
    }
    for edit in [
        format!(
            "metadata: {{ownerReferences: {}}}",
            OWNED.replace("RayCluster", "RayService")
        ),
        "metadata: {annotations: {raymesh.dev/protocols: 8000=http}}".to_owned(),
        group_with(
            "{template: {spec: {containers: [{name: ray, ports: [{containerPort: 8000}]}]}}}",
        ),
    ] {
        assert_eq!(free(&Scenario::new(&edit)), "8265, 10001", "{edit}");
    }
}

#[test]
fn an_ephemeral_port_past_the_budget_is_reserved_where_the_pod_surely_starts_with_that() {
    type Edit = fn(&mut Scenario);
    fn on_workers(scenario: &mut Scenario, spec: &str) {
        scenario.edit(&group_with(&format!(
            "{{replicas: 2000, template: {{spec: {spec}}}}}"
        )));
    }
    let sysctl = |value| json!([{"name": "net.ipv4.ip_local_reserved_ports", "value": value}]);
    let cases: [(Edit, Value, &str); 7] = [
        (|_| {}, sysctl("50051-50052"), ""),
        (
            |scenario| on_workers(scenario, "{securityContext: {runAsUser: 1000}}"),
            sysctl("50051-50052"),
            "",
        ),
        (
            |scenario| _ = scenario.edit(&group_with("{}")),
            Value::Null,
            "",
        ),
        (
            |scenario| scenario.index.kubernetes = Some(Version::new(1, 29)),
            Value::Null,
            "RM057",
        ),
        (
            |scenario| on_workers(scenario, "{runtimeClassName: gvisor}"),
            Value::Null,
            "RM057",
        ),
        (
            |scenario| {
                on_workers(
                    scenario,
                    "{securityContext: {sysctls: [{name: net.ipv4.ip_local_reserved_ports, value: '50051'}]}}",
                );
            },
            sysctl("50051"),
            "RM057",
        ),
        (
            |scenario| {
                _ = scenario.label_namespace(
                    "{istio-injection: enabled, pod-security.kubernetes.io/enforce-version: v1.26}",
                );
            },
            Value::Null,
            "RM057",
        ),
    ];
    for (index, (edit, expected, codes)) in cases.into_iter().enumerate() {
        let mut scenario = with_replicas(2000);
        edit(scenario.store(&neighbour("search", 50051..=50052)));
        let pod = scenario.admit(&scenario.new_pod("worker"));
        assert_eq!(
            pod["spec"]["securityContext"]["sysctls"], expected,
            "case {index}"
        );
        assert_eq!(scenario.admit(&pod), pod, "case {index}");
        assert_eq!(scenario.start().codes(), codes, "case {index}");
    }
}

#[test]
fn a_pod_that_started_before_the_collision_is_reported() {
    let mut scenario = with_replicas(2000);
    scenario.start().store(&neighbour("search", 50051..=50051));
    assert_eq!(scenario.conditions(), "True InPlace, False PortsShadowed");
}

#[test]
fn new_pods_step_around_other_services_ports() {
    let ports_of = |scenario: &Scenario| {
        let worker = scenario.cluster_plan().ports.groups.remove(1).ray_ports;
        format!(
            "{} {}",
            worker.port(Role::NodeManager).unwrap(),
            worker.workers.possible()
        )
    };
    let mut scenario = Scenario::new("");
    assert_eq!(ports_of(&scenario), "6380 15091-19999");
    scenario
        .store(&neighbour("tracing", 16685..=16686))
        .store(&neighbour("cache", 6380..=6380));
    assert_eq!(ports_of(&scenario), "6385 16687-19999");
    assert_eq!(scenario.start().codes(), "");

    // A neighbour can get a finding reported, and cannot leave the nodes without ports.
    scenario.store(&neighbour("wide", 15100..=19900));
    assert_eq!(
        (ports_of(&scenario).as_str(), scenario.codes().as_str()),
        ("6385 15091-19999", "RM058")
    );
}

#[test]
fn the_nodes_drop_the_listeners_that_other_clusters_give_them() {
    let removed = |scenario: &Scenario| scenario.cluster_plan().collisions.removed.to_string();
    let mut scenario = Scenario::new(&group_with(
        "{rayStartParams: {min-worker-port: '10002', max-worker-port: '10999'}}",
    ));
    assert_eq!(removed(&scenario), "6380-6383, 52365");

    let mut at_l7 = neighbour("other-mesh", 10002..=10101);
    at_l7["spec"]["selector"] = json!({"raymesh.dev/node": "true", "ray.io/cluster": "other"});
    assert_eq!(
        removed(scenario.store(&at_l7)),
        "6380-6383, 52365",
        "a selector makes no mesh Service"
    );

    at_l7["metadata"]["ownerReferences"] = json!([{"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "other", "controller": true}]);
    assert_eq!(
        removed(scenario.store(&at_l7)),
        "6380-6383, 10002-10101, 52365"
    );
    assert_eq!(scenario.codes(), "");
    assert_eq!(
        removed(&Scenario::new(AT_L7)),
        "",
        "at l7 those listeners are its own"
    );
}

#[test]
fn the_ports_of_serves_direct_ingress_and_haproxy_count_as_rays_where_those_are_on() {
    let moved = "{name: RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT, value: '29000'}";
    let on = |name| format!("{{name: RAY_SERVE_{name}, value: '1'}}");
    for (env, expected) in [
        (on("USE_GRPC_BY_DEFAULT"), ""),
        (on("ENABLE_DIRECT_INGRESS"), "30000, 32500"),
        (
            format!("{}, {moved}", on("THROUGHPUT_OPTIMIZED")),
            "29500, 30000, 32500",
        ),
        (on("ENABLE_HA_PROXY"), "8500, 9500, 30000, 32500"),
    ] {
        let service_ports = Scenario::new(&head_with(&format!("{{env: [{env}]}}")))
            .cluster_plan()
            .service_ports;
        let probed = [8500, 9500, 29500, 30000, 32500].into_iter().collect();
        assert_eq!(
            service_ports
                .unlisted_workers
                .intersection(&probed)
                .to_string(),
            expected,
            "{env}"
        );
    }
}
