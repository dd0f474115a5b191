use serde_json::{Value, json};

use crate::api::{Level::L7, Level::Mtls, Level::Off, Level::Plain, Protocol, Transport};
use crate::mesh::ports::ServiceKind;
use crate::scenario::{AMBIENT, AT_MTLS, Scenario, UNLABELLED, set_env};

type Edit = fn(&mut Value);

const INJECT_LABEL: Edit =
    |pod| pod["metadata"]["labels"]["sidecar.istio.io/inject"] = "true".into();
const AMBIENT_LABEL: Edit =
    |pod| pod["metadata"]["labels"]["istio.io/dataplane-mode"] = "ambient".into();
const INJECTED_BY_DEFAULT: Edit =
    |pod| pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
const RAY_TLS: Edit = |pod| set_env(pod, "RAY_USE_TLS", "1");
const SUBDOMAIN: Edit = |pod| pod["spec"]["subdomain"] = "peers".into();

fn command(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["args"][0].as_str().unwrap()
}

#[test]
fn a_pod_puts_its_cluster_in_the_mesh_where_no_template_does() {
    for (namespace, edit, first_edit, level, transport) in [
        (UNLABELLED, "", INJECT_LABEL, L7, Transport::Matcher),
        (AMBIENT, "", INJECT_LABEL, L7, Transport::Matcher),
        (UNLABELLED, "", INJECTED_BY_DEFAULT, L7, Transport::Matcher),
        (
            UNLABELLED,
            AT_MTLS,
            INJECTED_BY_DEFAULT,
            Mtls,
            Transport::Matcher,
        ),
        (UNLABELLED, "", AMBIENT_LABEL, Plain, Transport::Ambient),
    ] {
        let mut scenario = Scenario::preferring_l7(edit);
        scenario
            .label_namespace(namespace)
            .run_edited_pod("head", first_edit)
            .run_edited_pod("worker", first_edit);
        let plan = scenario.settle().plan();
        assert_eq!(
            (plan.level(), plan.transport()),
            (level, transport),
            "{namespace} {edit}"
        );
        assert_eq!(
            (scenario.status().nodes.admitted, scenario.codes().as_str()),
            (2, ""),
            "{namespace} {edit}"
        );
    }
}

#[test]
fn a_pod_that_lacks_the_default_label_of_the_others_is_left_alone() {
    let mut scenario = Scenario::preferring_l7("");
    let pod = scenario
        .label_namespace(UNLABELLED)
        .run_edited_pod("head", INJECT_LABEL)
        .new_pod("worker");
    assert_eq!(scenario.admit(&pod), pod);
}

#[test]
fn a_late_pod_with_a_sidecar_does_not_bring_istio_objects_to_pods_without() {
    let mut scenario = Scenario::preferring_l7(AT_MTLS);
    scenario
        .label_namespace(UNLABELLED)
        .run_pod("head", |_| {})
        .run_edited_pod("worker", INJECT_LABEL);
    assert_eq!(scenario.plan().transport(), Transport::OutsideMesh);
}

#[test]
fn a_groups_labels_outrank_its_templates() {
    let labels = |inject| format!("labels: {{sidecar.istio.io/inject: '{inject}'}}");
    for (group, template, expected) in [(true, false, L7), (false, true, Off)] {
        let head = format!(
            "{{{}, template: {{metadata: {{{}}}}}}}",
            labels(group),
            labels(template)
        );
        let mut scenario = Scenario::preferring_l7(&format!("spec: {{headGroupSpec: {head}}}"));
        assert_eq!(
            scenario.label_namespace(UNLABELLED).plan().level(),
            expected
        );
    }
}

#[test]
fn a_head_with_a_sidecar_that_raymesh_missed_is_adopted_whatever_the_labels() {
    let mut scenario = Scenario::preferring_l7("");
    scenario
        .label_namespace(UNLABELLED)
        .run_pod("head", INJECTED_BY_DEFAULT);
    assert!(scenario.settle().conditions().starts_with("True InPlace"));
}

#[test]
fn a_setting_that_keeps_the_pods_out_is_named() {
    let mut scenario = Scenario::preferring_l7("");
    scenario.run_edited_pod("head", |pod| {
        pod["metadata"]["annotations"]["sidecar.istio.io/inject"] = "false".into();
    });
    let ready = scenario.status().conditions.remove(0);
    assert_eq!(ready.reason, "NoSidecar");
    assert!(
        ready
            .message
            .contains("the annotation sidecar.istio.io/inject: false"),
        "{}",
        ready.message
    );
}

#[test]
fn what_only_the_first_pod_shows_decides_the_level() {
    let autoscaling = "spec: {enableInTreeAutoscaling: true, autoscalerOptions: {version: v2}, workerGroupSpecs: [{groupName: cpu, maxReplicas: 2, resources: {CPU: '1'}, template: {spec: {containers: [{name: ray}]}}}]}";
    let cases: [(&str, Edit, &str); 4] = [
        ("", RAY_TLS, "Ray's own TLS"),
        ("", SUBDOMAIN, "a subdomain"),
        (
            "",
            |pod| pod["spec"]["hostnameOverride"] = "node".into(),
            "hostnameOverride",
        ),
        (
            autoscaling,
            |pod| set_env(pod, "RAY_enable_autoscaler_v2", "0"),
            "autoscaler v1",
        ),
    ];
    for (edit, first_edit, reason) in cases {
        let mut scenario = Scenario::preferring_l7(edit);
        let worker = scenario
            .run_edited_pod("head", first_edit)
            .new_pod("worker");
        let status = scenario.status();
        assert_eq!(
            (status.level, scenario.codes().as_str()),
            (Mtls, ""),
            "{reason}"
        );
        assert!(
            status.level_reason.contains(reason),
            "{}",
            status.level_reason
        );
        assert!(
            !command(&scenario.admit(&worker)).contains("node-ip-address"),
            "{reason}"
        );
    }
}

#[test]
fn rays_tls_in_a_pod_makes_its_grpc_ports_tcp() {
    let mut scenario = Scenario::preferring_l7("");
    assert_eq!(
        scenario
            .run_edited_pod("head", RAY_TLS)
            .protocol(10001, ServiceKind::Virtual),
        Some(Protocol::Tcp)
    );
}

#[test]
fn an_obstacle_that_comes_too_late_is_reported() {
    let mut scenario = Scenario::preferring_l7("");
    scenario.start().run_edited_pod("worker", RAY_TLS);
    assert_eq!(
        (scenario.plan().level(), scenario.codes().as_str()),
        (L7, "RM077 RM063")
    );
    assert!(scenario.conditions().starts_with("False LevelCannotWork"));
}

#[test]
fn a_late_pod_with_another_subdomain_is_named_by_its_address() {
    let mut scenario = Scenario::preferring_l7("");
    let mut pod = scenario.start().new_pod("worker");
    SUBDOMAIN(&mut pod);
    pod["spec"]["hostname"] = "w1".into();
    let admitted = scenario.admit(&pod);
    assert!(
        command(&admitted).contains("--node-ip-address=${POD_IP//[.:]/-}.ray-mesh.ml."),
        "{admitted}"
    );
    assert_eq!(scenario.admit(&admitted), admitted);
    assert_eq!(scenario.run_edited_pod("worker", SUBDOMAIN).codes(), "");
}

#[test]
fn the_domain_that_kuberay_wrote_outranks_only_the_default_and_any_difference_is_reported() {
    for (ours, kuberays, advertised, codes) in [
        ("cluster.local", "cluster.local", "cluster.local", ""),
        ("cluster.local", "corp.example", "corp.example", "RM028"),
        ("corp.example", "corp.example.", "corp.example", ""),
        ("corp.example", "cluster.local", "corp.example", "RM028"),
        ("cluster.local", "a;b", "cluster.local", "RM028"),
    ] {
        let mut scenario = Scenario::preferring_l7("");
        scenario.settings.cluster_domain = ours.parse().unwrap();
        let from_kuberay =
            |pod: &mut Value| set_env(pod, "FQ_RAY_IP", &format!("ray-head-svc.ml.svc.{kuberays}"));
        let mut pod = scenario.start().new_pod("worker");
        from_kuberay(&mut pod);
        assert!(
            command(&scenario.admit(&pod)).contains(&format!(".ray-mesh.ml.svc.{advertised} ")),
            "{ours} {kuberays}"
        );
        assert_eq!(
            scenario.run_edited_pod("worker", from_kuberay).codes(),
            codes,
            "{ours} {kuberays}"
        );
    }
}
