use crate::api::{Level::L7, Level::Mtls, Level::Off, Level::Plain};
use crate::mesh::mode::level::Reason;
use crate::mesh::mode::plan::Involvement;
use crate::scenario::{AMBIENT, AT_L7, AT_MTLS, INJECTED, Scenario, UNLABELLED, group_with};

const HOST_NETWORK: &str = "spec: {headGroupSpec: {template: {spec: {hostNetwork: true}}}}";

#[test]
fn a_fleet_that_prefers_l7_gets_the_highest_level_that_works() {
    let address = |value| {
        format!("spec: {{headGroupSpec: {{rayStartParams: {{node-ip-address: {value}}}}}}}")
    };
    for (namespace, edit, level, reason) in [
        (INJECTED, "", L7, "--prefer-l7"),
        (
            INJECTED,
            "metadata: {annotations: {ray.io/overwrite-container-cmd: 'true'}}",
            Mtls,
            "no `ray start`",
        ),
        (AMBIENT, "", Plain, "ambient mode"),
        (UNLABELLED, "", Off, "not in the mesh"),
        (UNLABELLED, AT_MTLS, Mtls, "an annotation"),
        (INJECTED, HOST_NETWORK, Off, "hostNetwork"),
        (
            INJECTED,
            "spec: {rayVersion: 2.46.0, enableInTreeAutoscaling: true}",
            Mtls,
            "autoscaler v1",
        ),
        (
            INJECTED,
            "spec: {tlsOptions: {enabled: true}}",
            Mtls,
            "Ray's own TLS",
        ),
        (INJECTED, &address("$POD_IP"), Mtls, "an IP address"),
        (INJECTED, &address("head.own.ml"), Off, "by hand"),
        (
            INJECTED,
            "spec: {headGroupSpec: {template: {spec: {subdomain: own}}}}",
            Mtls,
            "a subdomain",
        ),
    ] {
        let plan = Scenario::preferring_l7(edit)
            .label_namespace(namespace)
            .plan();
        assert_eq!(
            Scenario::new(edit)
                .label_namespace(namespace)
                .plan()
                .level(),
            level.min(Mtls),
            "{namespace} {edit}"
        );
        assert_eq!(plan.level(), level, "{namespace} {edit}");
        assert!(
            plan.reason.to_string().contains(reason),
            "{namespace} {edit}: {}",
            plan.reason
        );
    }
}

#[test]
fn living_pods_keep_the_level_and_terminating_ones_do_not() {
    let mut scenario = Scenario::new(AT_L7);
    scenario.run_pod("head", |pod| {
        pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    });
    assert_eq!(scenario.edit(AT_MTLS).plan().level(), Mtls);

    let plan = scenario.run_pod("head", |_| {}).edit(AT_L7).plan();
    assert_eq!(
        (plan.level(), plan.wish.level, plan.reason),
        (Mtls, L7, Reason::RunningPods)
    );
    assert_eq!(scenario.delete_pods().plan().level(), L7);
}

#[test]
fn the_pods_of_an_earlier_cluster_decide_nothing() {
    let mut scenario = Scenario::new(AT_MTLS);
    scenario
        .start()
        .label_namespace(UNLABELLED)
        .edit("metadata: {uid: another, annotations: null}");
    assert_eq!(scenario.plan().involvement, Involvement::Unrelated);
}

#[test]
fn a_namespace_that_the_webhooks_leave_out_is_off_whatever_is_asked() {
    let mut scenario = Scenario::new(AT_MTLS);
    scenario.settings.excluded_namespaces.push("ml".to_owned());
    let plan = scenario.plan();
    assert_eq!(
        (plan.level(), plan.reason),
        (Off, Reason::ExcludedNamespace)
    );
}

#[test]
fn a_namespace_that_is_not_selected_gets_nothing_once_no_pod_has_a_level() {
    let mut scenario = Scenario::new(
        "metadata: {annotations: {raymesh.dev/level: mtls, raymesh.dev/access: namespace}}",
    );
    scenario.settings.namespace_selector =
        "team=ml,kubernetes.io/metadata.name=ml".parse().unwrap();
    let assert_left_alone = |scenario: &Scenario| {
        let desired = scenario.desired();
        assert_eq!(desired.reason, Reason::UnselectedNamespace);
        assert!(desired.status.is_none() && desired.objects.unwrap().is_empty());
    };
    assert_left_alone(&scenario);

    let while_selected = scenario
        .label_namespace("{istio-injection: enabled, team: ml}")
        .start()
        .manifests();
    assert_eq!(
        scenario.label_namespace(INJECTED).manifests(),
        while_selected
    );
    assert_eq!(
        scenario.status().conditions[0].reason,
        "NamespaceNotSelected"
    );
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
        assert_eq!(
            Scenario::new(edit)
                .label_namespace(namespace)
                .plan()
                .involvement,
            expected,
            "{edit}"
        );
    }
}

const RAY_TLS: &str = "spec: {tlsOptions: {enabled: true}}";

#[test]
fn the_default_level_caps_auto_and_yields_to_an_annotation() {
    for (cap, namespace, edit, expected) in [
        (Mtls, INJECTED, "", Mtls),
        (Mtls, AMBIENT, "", Plain),
        (Mtls, INJECTED, AT_L7, L7),
        (
            Mtls,
            INJECTED,
            "metadata: {annotations: {raymesh.dev/level: auto}}",
            Mtls,
        ),
        (Off, INJECTED, "", Off),
        (Off, INJECTED, AT_L7, L7),
    ] {
        let mut scenario = Scenario::preferring_l7(edit);
        scenario.label_namespace(namespace).settings.default_level = cap;
        assert_eq!(
            scenario.plan().level(),
            expected,
            "{cap} {namespace} {edit}"
        );
    }
}

#[test]
fn a_cluster_that_started_under_another_default_keeps_l7_without_a_finding() {
    let mut scenario = Scenario::preferring_l7("");
    let before = scenario.start().manifests();
    scenario.settings.prefer_l7 = false;
    assert_eq!(
        (
            scenario.plan().level(),
            scenario.manifests(),
            scenario.codes().as_str()
        ),
        (L7, before, "")
    );
    assert_eq!(scenario.edit(AT_MTLS).codes(), "RM063");
}

#[test]
fn a_namespaces_l7_is_a_preference_and_takes_over_no_running_cluster() {
    let namespace = format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: ml, labels: {INJECTED}, annotations: {{raymesh.dev/level: l7}}}}}}"
    );
    for (edit, second_edit, level, codes) in [
        ("", "", L7, ""),
        (RAY_TLS, "", Mtls, ""),
        (RAY_TLS, AT_L7, Mtls, "RM020"),
    ] {
        let mut scenario = Scenario::new(edit);
        scenario.apply(&namespace).edit(second_edit);
        assert_eq!(
            (scenario.plan().level(), scenario.codes().as_str()),
            (level, codes),
            "{edit} {second_edit}"
        );
    }

    let mut scenario = Scenario::new("");
    scenario.run_older_pod("head", |pod| pod["spec"]["initContainers"] = ().into());
    assert_eq!(
        scenario.apply(&namespace).plan().reason,
        Reason::HeadPredates
    );
    assert_eq!(scenario.edit(AT_L7).plan().level(), Off);
    let plain = "metadata: {annotations: {raymesh.dev/level: plain}}";
    assert_eq!(scenario.edit(plain).plan().level(), Plain);
}

#[test]
fn without_envoy_filters_a_cluster_too_large_for_mtls_gets_l7_if_it_may() {
    for (replicas, edit, cap, level, codes) in [
        (88, "", L7, Mtls, ""),
        (89, "", L7, L7, ""),
        (200, RAY_TLS, L7, Off, "RM036"),
        (200, "", Mtls, Off, "RM036"),
        (200, AT_MTLS, L7, Mtls, "RM036"),
    ] {
        let mut scenario = Scenario::new(&group_with(&format!("{{replicas: {replicas}}}")));
        scenario.edit(edit).settings.envoy_filters = false;
        scenario.settings.default_level = cap;
        assert_eq!(
            (scenario.plan().level(), scenario.codes().as_str()),
            (level, codes),
            "{replicas} {edit} {cap}"
        );
    }
}
