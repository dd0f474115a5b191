//! The patches, as tables.

use serde_json::{Value, json};

use crate::api::Stamp;
use crate::mesh::lifecycle::prepare_job;
use crate::mesh::ports::set_protocols;
use crate::mesh::snapshot::NativeSidecars;
use crate::model::k8s::JsonPatch;
use crate::scenario::{AMBIENT, AT_L7, AT_MTLS, INJECTED, STRICT, Scenario, UNLABELLED, yaml};

fn stamp(pod: &Value) -> Stamp {
    serde_json::from_str(
        pod["metadata"]["annotations"][Stamp::ANNOTATION]
            .as_str()
            .unwrap(),
    )
    .unwrap()
}

fn patched(object: &Value, ops: JsonPatch) -> Value {
    let mut object = object.clone();
    json_patch::patch(&mut object, &ops.into_patch()).unwrap();
    object
}

#[test]
fn a_pod_gets_the_flags_of_its_level_once() {
    let address = "--node-ip-address=cpu-0.ray-mesh.ml.svc.cluster.local";
    // The stamp's transport, a flag that the Pod gets, and one that it does not.
    for (namespace, edit, transport, has, lacks) in [
        (
            INJECTED,
            AT_L7,
            "peer-matcher-only",
            address,
            "--min-worker-port=10002",
        ),
        (
            INJECTED,
            AT_MTLS,
            "peer-matcher-only",
            "--min-worker-port=15091",
            "--node-ip-address",
        ),
        (
            UNLABELLED,
            AT_MTLS,
            "outside-mesh",
            "--max-worker-port=10101",
            "--node-ip-address",
        ),
        (
            AMBIENT,
            "",
            "ambient",
            "--min-worker-port=",
            "--node-manager-port",
        ),
    ] {
        let mut scenario = Scenario::new(edit);
        scenario.label_namespace(namespace);
        let once = scenario.admit(&scenario.new_pod("worker"));
        let command = once["spec"]["containers"][0]["args"][0].as_str().unwrap();
        assert!(
            command.contains(has) && !command.contains(lacks),
            "{namespace} {edit}: {command}"
        );
        assert_eq!(stamp(&once).transport.as_deref(), Some(transport));
        assert_eq!(once["spec"]["subdomain"], "ray-mesh");
        assert_eq!(scenario.admit(&once), once, "{namespace} {edit}");
    }
}

#[test]
fn a_users_own_flag_is_not_inserted_again() {
    let scenario =
        Scenario::new("spec: {headGroupSpec: {rayStartParams: {node-manager-port: '7000'}}}");
    let flags = stamp(&scenario.admit(&scenario.new_pod("head")))
        .flags
        .join(" ");
    assert!(
        flags.contains("--object-manager-port=6381") && !flags.contains("node-manager"),
        "{flags}"
    );
}

#[test]
fn once_injection_has_ended_only_a_pod_with_a_proxy_is_patched() {
    let mut scenario = Scenario::new("");
    let mut pod = scenario.start().label_namespace(AMBIENT).new_pod("worker");
    assert_eq!(scenario.admit(&pod), pod);
    pod["spec"]["initContainers"] = json!([{"name": "istio-proxy"}]);
    assert_eq!(
        stamp(&scenario.admit(&pod)).transport.as_deref(),
        Some("peer-matcher-only")
    );
}

#[test]
fn the_wait_for_the_gcs_moves_only_where_the_sidecar_starts_after_it() {
    for (native_sidecars, init_containers, annotation) in [
        (NativeSidecars::Always, 1, json!("true")),
        (NativeSidecars::Never, 0, Value::Null),
    ] {
        let mut scenario = Scenario::new("");
        scenario.settings.native_sidecars = native_sidecars;
        let mut pod = scenario.new_pod("worker");
        pod["spec"]["initContainers"] =
            yaml("[{name: wait-gcs-ready, command: [bash, -c], args: [await-gcs]}]");
        let pod = scenario.admit(&pod);
        assert_eq!(
            pod["spec"]["initContainers"].as_array().unwrap().len(),
            init_containers
        );
        assert_eq!(
            pod["metadata"]["annotations"]["sidecar.istio.io/nativeSidecar"],
            annotation
        );
        let command = pod["spec"]["containers"][0]["command"].to_string();
        assert_eq!(
            command.contains("await-gcs"),
            init_containers == 0,
            "{command}"
        );
    }
}

#[test]
fn a_wait_for_the_gcs_that_cannot_be_moved_stays_where_it_can_end() {
    let mut scenario = Scenario::new("");
    scenario.settings.native_sidecars = NativeSidecars::Never;
    let mut pod = scenario.new_pod("worker");
    pod["spec"]["initContainers"] = yaml("[{name: wait-gcs-ready, command: [await-gcs]}]");
    assert_eq!(
        scenario.admit(&pod)["spec"]["initContainers"],
        pod["spec"]["initContainers"]
    );
    assert_eq!(
        scenario.apply(STRICT).admit(&pod)["spec"]["initContainers"],
        json!([])
    );
}

#[test]
fn kuberays_blanket_tcp_gives_way_and_a_chosen_word_stays() {
    for (edit, port, expected) in [
        (
            AT_L7,
            "{name: dashboard, port: 8265, appProtocol: tcp}",
            json!("http"),
        ),
        (
            "",
            "{name: client, port: 10001, appProtocol: tcp}",
            json!("grpc"),
        ),
        (
            "",
            "{name: gcs, port: 6379, appProtocol: tcp}",
            json!("tcp"),
        ),
        (
            "",
            "{name: dashboard, port: 8265, appProtocol: http2}",
            json!("http2"),
        ),
        (
            "",
            "{name: own, port: 5432, appProtocol: tcp}",
            json!("tcp"),
        ),
        (
            AT_MTLS,
            "{name: dashboard, port: 8265, appProtocol: tcp}",
            Value::Null,
        ),
        (
            AT_MTLS,
            "{name: http-dashboard, port: 8265, appProtocol: tcp}",
            json!("raymesh.dev/auto"),
        ),
    ] {
        let service = yaml(&format!("{{spec: {{clusterIP: None, ports: [{port}]}}}}"));
        let mut ops = JsonPatch::default();
        let cluster_plan = Scenario::new(edit).cluster_plan();
        set_protocols(
            &mut ops,
            &cluster_plan.plan,
            &cluster_plan.ports,
            &serde_json::from_value(service.clone()).unwrap(),
        );
        assert_eq!(
            patched(&service, ops)["spec"]["ports"][0]["appProtocol"],
            expected,
            "{edit} {port}"
        );
    }
}

#[test]
fn a_job_is_marked_only_if_its_pod_gets_a_sidecar() {
    for (namespace, expected) in [(INJECTED, json!("true")), (AMBIENT, Value::Null)] {
        let job = yaml("spec: {template: {spec: {containers: [{name: submit}]}}}");
        let plan = Scenario::new("").label_namespace(namespace).plan();
        let job = patched(
            &job,
            prepare_job(&plan, &serde_json::from_value(job.clone()).unwrap()),
        );
        assert_eq!(
            job["spec"]["template"]["metadata"]["labels"]["raymesh.dev/helper"],
            expected
        );
    }
}
