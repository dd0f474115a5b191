use serde_json::{Value, json};

use crate::api::{Condition, Level, Stamp};
use crate::cache::{Key, Kind};
use crate::mesh::snapshot::Absence;
use crate::model::istio::IstioKind;
use crate::scenario::{
    AT_L7, OWNED, STRICT, Scenario, USERS_CHAIN, group_with, neighbour, set_env, yaml,
};

type Edit = fn(&mut Value);

const OFF: &str = "metadata: {annotations: {raymesh.dev/level: 'off'}}";

/// A head and a worker from before raymesh, with KubeRay's Services as they are without it.
fn running(edit: &str, worker: Edit) -> Scenario {
    let mut scenario = Scenario::new(edit);
    for (name, labels, port) in [
        ("head", "ray.io/node-type: head", 10001),
        ("serve", "ray.io/serve: 'true'", 8000),
    ] {
        let labels = format!("{{ray.io/cluster: ray, {labels}}}");
        scenario.apply(&format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: ray-{name}-svc, labels: {labels}, ownerReferences: {OWNED}}},
              spec: {{clusterIP: None, selector: {labels}, ports: [{{port: {port}, appProtocol: tcp}}]}}}}"
        ));
    }
    scenario
        .run_older_pod("head", |_| {})
        .run_older_pod("worker", worker);
    scenario
}

fn adopted(edit: &str) -> Scenario {
    let mut scenario = running(edit, |_| {});
    scenario.settle().settle();
    scenario
}

/// `null` if the cluster is to have no such object for its mesh Service.
fn object(scenario: &Scenario, kind: &str) -> Value {
    let is_it = |it: &Value| it["kind"] == kind && it["metadata"]["name"] == "ray-mesh";
    let mut all = scenario.manifests().into_iter();
    all.find(is_it).unwrap_or_default()
}

fn peers(scenario: &Scenario) -> Vec<String> {
    let filter = object(scenario, "EnvoyFilter");
    let mut addresses = rig::envoy::peer_addresses(&filter["spec"]["configPatches"]);
    addresses.dedup();
    addresses
}

fn message(scenario: &Scenario, type_: &str) -> String {
    let status = scenario.status();
    let condition = status.condition(type_);
    condition.map(|it| it.message.clone()).unwrap_or_default()
}

fn patched_services(scenario: &Scenario) -> Vec<String> {
    let patches = scenario.desired().service_patches.into_iter();
    patches.map(|patch| patch.name).collect()
}

fn delete(scenario: &mut Scenario, pod: &str) {
    scenario.index.set(Kind::Pod, &Key::new("ml", pod), None);
}

fn istio(kind: &str, spec: &str) -> String {
    let is_security = ["PeerAuthentication", "AuthorizationPolicy"].contains(&kind);
    let group = if is_security {
        "security"
    } else {
        "networking"
    };
    format!(
        "{{apiVersion: {group}.istio.io/v1, kind: {kind}, metadata: {{name: mine}}, spec: {spec}}}"
    )
}

fn exclude(pod: &mut Value, direction: &str, ports: &str) {
    let name = format!("traffic.sidecar.istio.io/exclude{direction}Ports");
    pod["metadata"]["annotations"][name] = ports.into();
}

#[test]
fn the_filter_follows_the_service_and_then_carries_the_running_pods() {
    let mut scenario = running("", |_| {});
    assert_eq!(scenario.conditions(), "False Adopting, False Adopting");
    let selector = &object(&scenario, "EnvoyFilter")["spec"]["workloadSelector"];
    assert_eq!(selector["labels"]["raymesh.dev/node"], "true");

    assert_eq!(
        scenario.settle().conditions(),
        "True InPlace, True PeerChains"
    );
    assert_eq!(scenario.codes(), "");
    assert_eq!(peers(&scenario), ["10.0.0.1", "10.0.0.2"]);
    assert_eq!(
        object(&scenario, "EnvoyFilter")["spec"]["workloadSelector"],
        json!({"labels": {"ray.io/cluster": "ray"}})
    );
    assert!(message(&scenario, Condition::ADOPTED).starts_with("Pods head-0, worker-1 started"));
    assert!(message(&scenario, Condition::UNPINNED_PORTS_COVERED).contains("15008"));
}

#[test]
fn no_patch_takes_anything_from_an_adopted_sidecar() {
    let mut scenario = adopted("");
    scenario.store(&neighbour("search", 6380..=6380));
    let filter = object(&scenario, "EnvoyFilter");
    let patches = rig::objects::items(&filter["spec"]["configPatches"]);
    let unmarked = patches.iter().filter(|it| it["match"]["proxy"].is_null());
    for patch in unmarked {
        let is_addition = patch["patch"]["operation"] == "ADD"
            || patch["match"]["listener"]["name"] == "virtualOutbound"
            || patch["patch"]["value"]["filter_chains"].is_array();
        assert!(is_addition, "{patch}");
    }
    assert!(
        patches
            .iter()
            .any(|it| it["patch"]["operation"] == "REMOVE")
    );
}

#[test]
fn kuberays_services_keep_their_protocols_while_a_connection_may_rely_on_them() {
    let mut scenario = adopted("");
    scenario.run_pod("worker", |_| {});
    assert_eq!(patched_services(&scenario), [""; 0]);

    delete(&mut scenario, "head-0");
    scenario.run_pod("head", |_| {});
    assert_eq!(patched_services(&scenario), ["ray-head-svc"]);
    delete(&mut scenario, "worker-1");
    assert_eq!(patched_services(&scenario), ["ray-head-svc"]);

    scenario.delete_pods().run_pod("head", |_| {});
    assert_eq!(
        patched_services(&scenario),
        ["ray-head-svc", "ray-serve-svc"]
    );
}

#[test]
fn after_the_last_adopted_pod_the_objects_are_those_of_any_cluster() {
    let mut scenario = adopted("");
    scenario.run_pod("worker", |_| {}).run_pod("head", |_| {});
    assert_eq!(peers(&scenario).len(), 4);
    delete(&mut scenario, "head-0");
    delete(&mut scenario, "worker-1");

    let mut plain = running("", |_| {});
    plain.delete_pods();
    plain.run_pod("worker", |_| {}).run_pod("head", |_| {});
    assert_eq!(scenario.manifests(), plain.manifests());
    assert_eq!(message(&scenario, Condition::ADOPTED), "");
}

#[test]
fn off_declines_and_undoes_nothing() {
    let declined = running(OFF, |_| {});
    assert_eq!(declined.manifests(), [Value::Null; 0]);

    let mut scenario = adopted("");
    let objects = scenario.manifests();
    assert_eq!(scenario.edit(OFF).manifests(), objects);
    assert_eq!(scenario.codes(), "RM063");
    assert_eq!(scenario.delete_pods().manifests(), [Value::Null; 0]);
}

#[test]
fn losing_the_service_or_sight_of_the_filter_undoes_nothing() {
    let mut scenario = adopted("");
    let objects = scenario.edit(OFF).manifests();
    let key = Key::new("ml", "ray-mesh");
    scenario.index.set(Kind::Service, &key, None);
    assert_eq!(scenario.manifests(), objects);

    let mut scenario = adopted("");
    let kind = Kind::Istio(IstioKind::EnvoyFilter);
    scenario.index.set(kind, &key, None);
    scenario.index.set_absence(kind, Some(Absence::Forbidden));
    assert!(object(&scenario, "Service").is_object());
    assert!(object(&scenario, "DestinationRule").is_object());
}

#[test]
fn l7_waits_until_all_pods_are_replaced() {
    let mut scenario = adopted(AT_L7);
    let pod = scenario.admit(&scenario.new_pod("worker"));
    assert_eq!(pod["metadata"]["labels"]["raymesh.dev/level"], "mtls");
    assert!(
        pod["metadata"]["annotations"][Stamp::ANNOTATION]
            .to_string()
            .contains("adopted")
    );
    assert_eq!(scenario.codes(), "RM063");
    assert_eq!(scenario.delete_pods().plan().level(), Level::L7);
}

#[test]
fn the_rule_lists_the_identity_of_every_pod_and_template() {
    let group = group_with("{template: {spec: {serviceAccountName: next}}}");
    let scenario = running(&group, |pod| {
        pod["spec"]["serviceAccountName"] = "earlier".into();
    });
    assert_eq!(
        object(&scenario, "DestinationRule")["spec"]["trafficPolicy"]["tls"]["subjectAltNames"],
        json!(
            ["default", "earlier", "next"]
                .map(|name| format!("spiffe://cluster.local/ns/ml/sa/{name}"))
        )
    );
}

#[test]
fn a_node_without_a_sidecar_stays_in_plaintext_even_with_pod_networks() {
    let mut scenario = running("", |pod| pod["spec"]["initContainers"] = Value::Null);
    scenario.settings.pod_networks = vec!["10.0.0.0/24".parse().unwrap()];
    assert_eq!(peers(scenario.settle()), ["10.0.0.1"]);
    assert_eq!(scenario.codes(), "RM062 RM061");
}

#[test]
fn what_mtls_could_break_is_left_alone_and_named() {
    let mutual = istio(
        "DestinationRule",
        "{host: '*.local', trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}",
    );
    let on_a_port = "{selector: {matchLabels: {ray.io/cluster: ray}}, portLevelMtls: {'7000': {mode: DISABLE}}}";
    let deny = "{action: DENY, rules: [{from: [{source: {namespaces: [ml]}}]}]}";
    let taken = "{apiVersion: v1, kind: Service, metadata: {name: ray-mesh}}";
    let stock: Edit = |_| {};
    let cases: [(String, Edit, &str); 14] = [
        (
            istio("PeerAuthentication", "{mtls: {mode: DISABLE}}"),
            stock,
            "PeerAuthentication ml/mine",
        ),
        (
            istio("PeerAuthentication", on_a_port),
            stock,
            "PeerAuthentication ml/mine",
        ),
        (
            istio("DestinationRule", "{host: '*.local'}"),
            stock,
            "without mTLS",
        ),
        (
            mutual.replace("tls:", "connectionPool: {tcp: {maxConnections: 9}}, tls:"),
            stock,
            "limit them",
        ),
        (mutual.clone(), stock, ""),
        (
            mutual,
            |pod| pod["spec"]["serviceAccountName"] = "other".into(),
            "several ServiceAccounts",
        ),
        (
            istio("AuthorizationPolicy", deny),
            stock,
            "once they have an identity",
        ),
        (istio("AuthorizationPolicy", "{}"), stock, ""),
        (USERS_CHAIN.to_owned(), stock, "EnvoyFilter ml/egress"),
        (taken.to_owned(), stock, "mesh Service's name"),
        (
            STRICT.to_owned(),
            |pod| exclude(pod, "Inbound", "6380"),
            "excludeInboundPorts lets calls to Pod worker-1",
        ),
        (
            STRICT.to_owned(),
            |pod| exclude(pod, "Inbound", "8080,15090"),
            "",
        ),
        (
            STRICT.to_owned(),
            |pod| exclude(pod, "Outbound", "6380"),
            "",
        ),
        (
            STRICT.to_owned(),
            |pod| set_env(pod, "RAY_USE_TLS", "1"),
            "",
        ),
    ];
    for (policy, worker, cause) in cases {
        let mut scenario = running("", worker);
        scenario.apply(&policy);
        assert_eq!(
            scenario.manifests().is_empty(),
            !cause.is_empty(),
            "{policy} {cause}"
        );
        if !cause.is_empty() {
            let ready = message(&scenario, Condition::READY);
            assert!(
                ready.starts_with("RM060") && ready.contains(cause),
                "{ready}"
            );
            let pod = scenario.new_pod("worker");
            assert_eq!(scenario.admit(&pod), pod);
        }
    }
}

#[test]
fn settings_that_rule_out_the_filter_rule_out_adoption() {
    let mut scenario = running("", |_| {});
    scenario.settings.envoy_filters = false;
    assert!(message(&scenario, Condition::READY).contains("--envoy-filters=false"));

    let mut scenario = Scenario::new("");
    scenario.run_older_pod("head", |pod| {
        pod["spec"]["initContainers"][0]["args"] = json!(["--domain", "ml.svc.corp.example"]);
    });
    assert!(message(&scenario, Condition::READY).contains("cluster domain, corp.example"));
}

#[test]
fn a_policy_for_access_waits_for_strict() {
    let mut scenario = adopted("metadata: {annotations: {raymesh.dev/access: namespace}}");
    assert_eq!(object(&scenario, "AuthorizationPolicy"), Value::Null);
    assert!(message(&scenario, Condition::ISOLATED).contains("would close the connections"));
    assert!(object(scenario.apply(STRICT), "AuthorizationPolicy").is_object());
}

#[test]
fn a_cluster_is_not_isolated_while_a_task_may_get_a_port_that_no_policy_guards() {
    let mut scenario = adopted("metadata: {annotations: {raymesh.dev/access: namespace}}");
    scenario.apply(STRICT);
    let is_isolated = |scenario: &Scenario| {
        let status = scenario.status();
        status.condition(Condition::ISOLATED).unwrap().is_true()
    };
    assert!(!is_isolated(&scenario));
    assert!(message(&scenario, Condition::ISOLATED).contains("15008"));
    assert_eq!(scenario.conditions(), "True InPlace, True PeerChains");

    scenario.run_pod("worker", |_| {}).run_pod("head", |_| {});
    delete(&mut scenario, "head-0");
    assert!(!is_isolated(&scenario));
    delete(&mut scenario, "worker-1");
    assert!(is_isolated(&scenario));
}

#[test]
fn a_port_that_adopted_sidecars_cannot_reclaim_is_named() {
    let mut scenario = adopted("");
    scenario.store(&neighbour("few", 12000..=12009));
    assert_eq!(scenario.conditions(), "True InPlace, True PeerChains");

    scenario.store(&neighbour("many", 13000..=13099));
    assert_eq!(scenario.conditions(), "True InPlace, False PortsShadowed");
    assert!(message(&scenario, Condition::UNPINNED_PORTS_COVERED).contains("-13099"));
}

#[test]
fn a_worker_that_waits_before_its_sidecar_is_reported_under_strict() {
    let mut scenario = running("", |pod| {
        pod["spec"]["initContainers"] = yaml("[{name: wait-gcs-ready}]");
        let containers = pod["spec"]["containers"].as_array_mut().unwrap();
        containers.push(json!({"name": "istio-proxy"}));
        pod["status"]["phase"] = "Pending".into();
    });
    assert_eq!(scenario.settle().codes(), "");
    assert_eq!(scenario.apply(STRICT).codes(), "RM061");
}

#[test]
fn a_pod_that_missed_the_webhook_joins_its_admitted_cluster() {
    let mut scenario = Scenario::new("");
    scenario.start().run_older_pod("worker", |_| {}).settle();
    assert_eq!(scenario.conditions(), "True InPlace, True PeerChains");
    assert_eq!(peers(&scenario).len(), 3);
}
