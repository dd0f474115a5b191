//! Ambient mode, where stock Ray works without raymesh.

use serde_json::Value;

use crate::scenario::{AMBIENT, OF_A_JOB, STRICT, Scenario, group_with};

fn ambient(edit: &str) -> Scenario {
    let mut scenario = Scenario::new(edit);
    scenario.label_namespace(AMBIENT).apply(STRICT);
    scenario
}

#[test]
fn nothing_that_works_there_is_reported() {
    let rays_own_range =
        group_with("rayStartParams: {min-worker-port: '10002', max-worker-port: '19999'}");
    assert_eq!(ambient(&rays_own_range).codes(), "");
    assert!(Scenario::new(&rays_own_range).codes().contains("RM002"));

    let missed_the_webhook =
        |pod: &mut Value| pod["metadata"]["labels"]["raymesh.dev/level"] = Value::Null;
    assert_eq!(
        ambient("")
            .start()
            .run_pod("worker", missed_the_webhook)
            .conditions(),
        "True InPlace, True Ambient"
    );
    assert_eq!(
        ambient("").run_pod("head", missed_the_webhook).conditions(),
        "True Unmanaged, True Ambient"
    );
}

#[test]
fn sidecars_and_ambient_nodes_do_not_mix() {
    let labelled = |labels| group_with(&format!("template: {{metadata: {{labels: {labels}}}}}"));
    assert_eq!(
        ambient(&labelled("{sidecar.istio.io/inject: 'true'}")).codes(),
        "RM034"
    );
    let ambient_workers =
        labelled("{sidecar.istio.io/inject: 'false', istio.io/dataplane-mode: ambient}");
    assert_eq!(Scenario::new(&ambient_workers).codes(), "RM034");
}

#[test]
fn the_operator_needs_ambient_mode_too_or_a_cluster_ip() {
    let captured = "{spec: {initContainers: null}, metadata: {annotations: {ambient.istio.io/redirection: enabled}}}";
    for (service_type, operator, expected) in [
        ("ClusterIP", "spec: {initContainers: null}", "RM065"),
        ("ClusterIP", "{}", "RM065"),
        ("ClusterIP", captured, ""),
        ("NodePort", "{}", ""),
    ] {
        let mut scenario = ambient(OF_A_JOB);
        scenario.edit(&format!(
            "spec: {{headGroupSpec: {{serviceType: {service_type}}}}}"
        ));
        assert_eq!(
            scenario
                .run_operator("ray-system/default", operator)
                .codes(),
            expected,
            "{service_type} {operator}"
        );
        assert!(
            scenario
                .status()
                .findings
                .iter()
                .all(|finding| finding.fix.contains("in ambient mode"))
        );
    }
}

#[test]
fn only_a_waypoint_that_may_take_calls_to_pods_is_reported() {
    let mut scenario = Scenario::new("");
    scenario.label_namespace("{istio.io/dataplane-mode: ambient, istio.io/use-waypoint: shared}");
    assert_eq!(scenario.codes(), "RM092");
    for (traffic, expected) in [("service", ""), ("all", "RM092")] {
        let labels = format!(
            "{{gateway.networking.k8s.io/gateway-name: shared, istio.io/waypoint-for: {traffic}}}"
        );
        scenario.apply(&format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: shared, labels: {labels}}}}}"
        ));
        assert!(scenario.was_affected);
        assert_eq!(scenario.codes(), expected);
    }
    let opted_out = "template: {metadata: {labels: {istio.io/use-waypoint: none}}}";
    scenario
        .edit(&group_with(opted_out))
        .edit(&format!("spec: {{headGroupSpec: {{{opted_out}}}}}"));
    assert_eq!(scenario.codes(), "");
}
