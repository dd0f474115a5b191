use crate::api::Level::{L7, Mtls, Off, Plain};
use crate::plan::{Involvement, Reason};
use crate::scenario::{AMBIENT, AT_MTLS, INJECTED, Scenario, UNLABELLED};

const HOST_NETWORK: &str = "spec: {headGroupSpec: {template: {spec: {hostNetwork: true}}}}";

#[test]
fn a_new_cluster_gets_the_highest_level_that_works() {
    let address =
        |value| format!("spec: {{headGroupSpec: {{rayStartParams: {{node-ip-address: {value}}}}}}}");
    for (namespace, edit, level, reason) in [
        (INJECTED, "", L7, "get Istio sidecars"),
        (AMBIENT, "", Plain, "ambient mode"),
        (UNLABELLED, "", Off, "not in the mesh"),
        (UNLABELLED, AT_MTLS, Mtls, "an annotation"),
        (INJECTED, HOST_NETWORK, Off, "hostNetwork"),
        (INJECTED, "spec: {rayVersion: 2.46.0, enableInTreeAutoscaling: true}", Mtls, "autoscaler v1"),
        (INJECTED, "spec: {tlsOptions: {enabled: true}}", Mtls, "Ray's own TLS"),
        (INJECTED, &address("$POD_IP"), Mtls, "an IP address"),
        (INJECTED, &address("head.own.ml"), Off, "by hand"),
        (INJECTED, "spec: {headGroupSpec: {template: {spec: {subdomain: own}}}}", Mtls, "a subdomain"),
    ] {
        let decision = Scenario::new(edit).label_namespace(namespace).plan().decision;
        assert_eq!(decision.level, level, "{namespace} {edit}");
        assert!(decision.reason.to_string().contains(reason), "{namespace} {edit}: {}", decision.reason);
    }
}

#[test]
fn living_pods_hold_the_level_and_terminating_ones_do_not() {
    let mut scenario = Scenario::new("");
    scenario.run_pod("head", |pod| pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into());
    assert_eq!(scenario.edit(AT_MTLS).plan().level(), Mtls);

    let decision = scenario.run_pod("head", |_| {}).edit("metadata: {annotations: null}").plan().decision;
    assert_eq!((decision.level, decision.preferred, decision.reason), (Mtls, L7, Reason::Held));
    assert_eq!(scenario.delete_pods().plan().level(), L7);
}

#[test]
fn the_pods_of_an_earlier_cluster_hold_nothing() {
    let mut scenario = Scenario::new(AT_MTLS);
    scenario.start().label_namespace(UNLABELLED).edit("metadata: {uid: another, annotations: null}");
    assert_eq!(scenario.plan().involvement, Involvement::Unrelated);
}

#[test]
fn a_namespace_that_the_webhooks_leave_out_is_off_whatever_is_asked() {
    let mut scenario = Scenario::new(AT_MTLS);
    scenario.settings.excluded_namespaces.push("ml".to_owned());
    let decision = scenario.plan().decision;
    assert_eq!((decision.level, decision.reason), (Off, Reason::ExcludedNamespace));
}

#[test]
fn a_namespace_that_is_not_selected_gets_nothing_once_no_pod_holds_a_level() {
    let mut scenario =
        Scenario::new("metadata: {annotations: {raymesh.dev/level: mtls, raymesh.dev/access: namespace}}");
    scenario.settings.namespace_selector = "team=ml,kubernetes.io/metadata.name=ml".parse().unwrap();
    let assert_left_alone = |scenario: &Scenario| {
        let desired = scenario.desired();
        assert_eq!(desired.decision.reason, Reason::UnselectedNamespace);
        assert!(desired.status.is_none() && desired.objects.unwrap().is_empty());
    };
    assert_left_alone(&scenario);

    let while_selected = scenario.label_namespace("{istio-injection: enabled, team: ml}").start().manifests();
    assert_eq!(scenario.label_namespace(INJECTED).manifests(), while_selected);
    assert_eq!(scenario.status().conditions[0].reason, "NamespaceNotSelected");
    assert_left_alone(scenario.delete_pods());
}

#[test]
fn only_a_cluster_with_a_part_in_the_mesh_or_a_level_is_reported() {
    let all_on_the_host =
        "spec: {workerGroupSpecs: [], headGroupSpec: {template: {spec: {hostNetwork: true}}}}";
    for (namespace, edit, expected) in [
        (UNLABELLED, "", Involvement::Unrelated),
        (UNLABELLED, all_on_the_host, Involvement::Unrelated),
        (INJECTED, all_on_the_host, Involvement::Checked),
        (INJECTED, HOST_NETWORK, Involvement::Reported),
        (UNLABELLED, AT_MTLS, Involvement::Reported),
    ] {
        assert_eq!(Scenario::new(edit).label_namespace(namespace).plan().involvement, expected, "{edit}");
    }
}
