//! The desired objects and the status, as tables.

use serde_json::{Value, json};

use crate::cache::{Key, Kind, Object, StoredCluster};
use crate::mesh::cluster::status::History;
use crate::mesh::objects::OwnedKind;
use crate::model::kuberay::RayCluster;
use crate::scenario::{
    AMBIENT, AT_L7, AT_MTLS, INJECTED, OWNED, STRICT, Scenario, UNLABELLED, neighbour,
};

const HEALTHY: &str = "True InPlace, True PeerChains";

fn names(scenario: &Scenario) -> String {
    let name = |object: &Value| {
        format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', "")
    };
    scenario
        .manifests()
        .iter()
        .map(name)
        .collect::<Vec<_>>()
        .join(" ")
}

fn on_the_head(template: &str) -> String {
    format!("spec: {{headGroupSpec: {{template: {template}}}}}")
}

fn annotated(name: &str, value: &str) -> String {
    on_the_head(&format!(
        "{{metadata: {{annotations: {{{name}: '{value}'}}}}}}"
    ))
}

#[test]
fn the_transport_decides_which_objects_there_are() {
    let rules = "Service/ray-mesh DestinationRule/ray-mesh VirtualService/ray-mesh DestinationRule/ray-mesh-head VirtualService/ray-mesh-head";
    for (namespace, edit, envoy_filters, expected) in [
        (INJECTED, "", true, format!("{rules} EnvoyFilter/ray-mesh")),
        (INJECTED, AT_L7, false, rules.to_owned()),
        (AMBIENT, "", true, "Service/ray-mesh".to_owned()),
        (UNLABELLED, AT_MTLS, true, "Service/ray-mesh".to_owned()),
        (UNLABELLED, "", true, String::new()),
    ] {
        let mut scenario = Scenario::new(edit);
        scenario.settings.envoy_filters = envoy_filters;
        assert_eq!(
            names(scenario.label_namespace(namespace).start()),
            expected,
            "{namespace} {edit}"
        );
    }
}

#[test]
fn no_change_of_membership_alters_an_object_under_living_pods() {
    let opt_out = on_the_head("{metadata: {labels: {sidecar.istio.io/inject: 'false'}}}");
    for level in [AT_L7, ""] {
        for (namespace, edit) in [(UNLABELLED, ""), (AMBIENT, ""), (INJECTED, &opt_out)] {
            let mut scenario = Scenario::new(level);
            let before = scenario.start().manifests();
            assert_eq!(scenario.conditions(), HEALTHY);
            assert_eq!(
                scenario.label_namespace(namespace).edit(edit).manifests(),
                before,
                "{namespace} {edit}"
            );
            assert_eq!(
                scenario.conditions(),
                "False NextPodLacksSidecar, True PeerChains",
                "{namespace} {edit}"
            );
        }
    }
}

#[test]
fn no_condition_claims_mtls_beside_plaintext_whatever_is_ignored() {
    let bypassed = "False SidecarBypassed, False SidecarBypassed";
    let traffic = |name, value| annotated(&format!("traffic.sidecar.istio.io/{name}"), value);
    let worker_opted_out = "spec: {workerGroupSpecs: [{groupName: cpu, rayStartParams: {num-cpus: '1'}, labels: {sidecar.istio.io/inject: 'false'}}]}";
    for (edit, code, expected) in [
        (traffic("excludeInboundPorts", "6379"), "RM035", bypassed),
        (
            traffic("excludeOutboundIPRanges", "10.0.0.0/24"),
            "RM035",
            bypassed,
        ),
        (
            annotated("sidecar.istio.io/interceptionMode", "NONE"),
            "RM035",
            bypassed,
        ),
        (
            on_the_head("{spec: {securityContext: {runAsUser: 1337}}}"),
            "RM012",
            bypassed,
        ),
        (
            worker_opted_out.to_owned(),
            "RM034",
            "False MixedMembership, False MixedMembership",
        ),
        (
            traffic("excludeInboundPorts", "40000"),
            "",
            "True InPlace, False SidecarBypassed",
        ),
        (traffic("excludeOutboundPorts", "5432"), "", HEALTHY),
        (
            traffic("excludeOutboundIPRanges", "172.20.0.0/16"),
            "",
            HEALTHY,
        ),
    ] {
        let mut scenario = Scenario::new("");
        scenario.start().edit(&edit);
        assert_eq!(
            (scenario.codes().as_str(), scenario.conditions().as_str()),
            (code, expected),
            "{edit}"
        );
        scenario.edit(&format!(
            "metadata: {{annotations: {{raymesh.dev/ignore: '{code}'}}}}"
        ));
        assert_eq!(
            (scenario.codes().as_str(), scenario.conditions().as_str()),
            ("", expected),
            "{edit}"
        );
    }
}

#[test]
fn a_port_that_the_user_excludes_is_named_beside_the_promise() {
    let mut scenario = Scenario::new(&annotated(
        "traffic.sidecar.istio.io/excludeOutboundPorts",
        "5432",
    ));
    let message = scenario.start().status().conditions.remove(1).message;
    assert!(
        message.contains("5432") && !message.contains("Every port"),
        "{message}"
    );
}

#[test]
fn only_a_plain_error_can_be_ignored() {
    let mut scenario = Scenario::new("");
    scenario
        .start()
        .edit("metadata: {annotations: {raymesh.dev/names: stabel}}");
    assert_eq!(scenario.conditions(), "False Invalid, True PeerChains");
    assert_eq!(
        scenario
            .edit("metadata: {annotations: {raymesh.dev/ignore: RM021}}")
            .conditions(),
        HEALTHY
    );
}

#[test]
fn each_state_has_its_reasons() {
    type Setup = fn(&mut Scenario) -> &mut Scenario;
    let cases: [(Setup, &str); 9] = [
        (|scenario| scenario, "False NoHead, True PeerChains"),
        (
            |scenario| scenario.edit("spec: {suspend: true}"),
            "False Suspended, True PeerChains",
        ),
        (
            |scenario| scenario.run_pod("head", |pod| pod["status"] = Value::Null),
            "False HeadNotReady, True PeerChains",
        ),
        (
            |scenario| scenario.label_namespace(AMBIENT).start(),
            "True InPlace, True Ambient",
        ),
        (
            |scenario| scenario.label_namespace(UNLABELLED).edit(AT_MTLS).start(),
            "True InPlace, False OutsideMesh",
        ),
        (
            |scenario| {
                scenario
                    .edit("metadata: {annotations: {raymesh.dev/level: plain}}")
                    .start()
            },
            "False PortUndeclared, False LevelTooLow",
        ),
        (
            |scenario| {
                scenario
                    .start()
                    .label_namespace(AMBIENT)
                    .run_pod("worker", |_| {})
            },
            "False NoSidecar, False NoSidecar",
        ),
        (
            |scenario| {
                scenario
                    .edit(AT_MTLS)
                    .start()
                    .store(&neighbour("tracing", 16000..=16999))
            },
            "False PortsShadowed, False PortsShadowed",
        ),
        (
            |scenario| scenario.start().apply(&STRICT.replace("STRICT", "DISABLE")),
            "False MtlsTurnedOff, False MtlsTurnedOff",
        ),
    ];
    for (setup, expected) in cases {
        assert_eq!(setup(&mut Scenario::new("")).conditions(), expected);
    }
}

#[test]
fn a_failed_write_withdraws_the_conditions_and_a_change_of_truth_sets_the_time() {
    let mut scenario = Scenario::new("metadata: {annotations: {raymesh.dev/access: namespace}}");
    scenario.start();
    let status_at = |now, previous, failure: Option<&str>| {
        let mut desired = scenario.desired().status.unwrap();
        if let Some(failure) = failure {
            desired.record_write_failure("WriteFailed", failure);
        }
        desired.into_status(&History {
            previous,
            ready_on_cluster: None,
            now,
        })
    };
    let first = status_at("one", None, None);
    assert_eq!(status_at("two", Some(&first), None), first);
    for condition in status_at("three", Some(&first), Some("refused")).conditions {
        assert_eq!(
            [&condition.reason, &condition.last_transition_time],
            ["WriteFailed", "three"]
        );
    }
}

#[test]
fn an_unreadable_cluster_keeps_its_objects_and_loses_its_conditions() {
    let mut scenario = Scenario::new("");
    scenario.start();
    let ports = json!([{"port": 70000}]);
    let manifest = json!({
        "metadata": {"name": "ray", "namespace": "ml", "uid": "uid-ray"},
        "spec": {"headGroupSpec": {"headService": {"spec": {"ports": ports}}}},
    });
    let stored = StoredCluster::unreadable(&manifest.to_string());
    let RayCluster {
        unreadable_field, ..
    } = stored.cluster.as_ref();
    assert_eq!(
        unreadable_field.as_deref(),
        Some("spec.headGroupSpec.headService.spec.ports[0].port")
    );

    scenario.index.set(
        Kind::RayCluster,
        &Key::new("ml", "ray"),
        Some(Object::RayCluster(stored)),
    );
    assert!(scenario.desired().objects.is_none());
    assert_eq!(scenario.conditions(), "False Unreadable, False Unreadable");
    assert_eq!(
        scenario.label_namespace(UNLABELLED).conditions(),
        "False Unreadable, False Unreadable"
    );
    assert!(scenario.delete_pods().desired().status.is_none());
}

#[test]
fn a_ray_services_head_address_reaches_only_the_operators_namespaces() {
    let owner = OWNED.replace("RayCluster", "RayService");
    let mut scenario = Scenario::new(&format!("metadata: {{ownerReferences: {owner}}}"));
    for namespace in ["ray-system", "ml", "another"] {
        let labels = "{app.kubernetes.io/component: kuberay-operator}";
        scenario.apply(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: operator, namespace: {namespace}, labels: {labels}}}, spec: {{containers: [{{name: operator}}]}}}}"));
    }
    let objects = scenario.start().desired().objects.unwrap();
    let route = objects
        .iter()
        .rfind(|object| object.owned_ref.kind == OwnedKind::VirtualService)
        .unwrap();
    assert_eq!(
        route.field(&["spec", "hosts"]),
        &json!(["ray-head-svc.ml.svc.cluster.local", "10.0.0.1"])
    );
    assert_eq!(
        route.field(&["spec", "exportTo"]),
        &json!([".", "another", "ray-system"])
    );
}

#[test]
fn a_cluster_that_kuberay_suspends_for_being_idle_is_suspended() {
    for (edit, expected) in [
        ("", "False NoHead"),
        ("spec: {idleSuspend: true}", "False Suspended"),
    ] {
        assert!(
            Scenario::new(edit).conditions().starts_with(expected),
            "{edit}"
        );
    }
}

#[test]
fn a_cluster_that_runs_elsewhere_gets_nothing() {
    for (manager, is_ours) in [
        ("kueue.x-k8s.io/multikueue", false),
        ("ray.io/kuberay-operator", true),
    ] {
        let desired = Scenario::new(AT_MTLS)
            .edit(&format!("spec: {{managedBy: {manager}}}"))
            .desired();
        assert_eq!(
            [
                desired.status.is_some(),
                !desired.objects.unwrap().is_empty()
            ],
            [is_ours; 2],
            "{manager}"
        );
    }
}
