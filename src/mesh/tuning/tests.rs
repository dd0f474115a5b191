use serde_json::{Value, json};

use crate::api::SidecarCpu;
use crate::model::k8s::Millicores;
use crate::scenario::{AMBIENT, AT_L7, Scenario, group_with, set_env, yaml};

const CONNECTIONS: &str = "RAY_object_manager_client_connection_num";
const UNTOUCHED: &str = "100m 2 - -";

fn asking(value: &str) -> String {
    format!("metadata: {{annotations: {{raymesh.dev/sidecar-cpu: '{value}'}}}}")
}

/// Does to a Pod what Istio's injector does, with the chart's values.
fn inject(pod: &mut Value) {
    pod["metadata"]["annotations"]["sidecar.istio.io/status"] = "{}".into();
    pod["spec"]["initContainers"] = yaml(
        "[{name: istio-proxy, env: [{name: PROXY_CONFIG, value: '{}'}],
           resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: '2', memory: 1Gi}}}]",
    );
}

/// An injected worker with this CPU limit.
fn worker(scenario: &Scenario, cpus: u32) -> Value {
    let mut pod = scenario.new_pod("worker");
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": cpus}});
    inject(&mut pod);
    pod
}

/// The sidecar's request and limit, Ray's connections, and `small` for the buffers, once admitted.
fn tuned(scenario: &Scenario, pod: &Value) -> String {
    let admitted = scenario.admit(pod);
    assert_eq!(scenario.admit(&admitted), admitted);
    let (ray, proxy) = (
        &admitted["spec"]["containers"][0],
        &admitted["spec"]["initContainers"][0],
    );
    let variable = |container: &Value, name: &str| {
        let env = container["env"].as_array().unwrap();
        let found = env.iter().rfind(|variable| variable["name"] == name);
        found.map(|variable| variable["value"].as_str().unwrap().to_owned())
    };
    for list in ["requests", "limits"] {
        let memory = |proxy: &Value| proxy["resources"][list]["memory"].clone();
        assert_eq!(memory(proxy), memory(&pod["spec"]["initContainers"][0]));
    }
    let cpu = |list: &str| proxy["resources"][list]["cpu"].as_str().unwrap();
    format!(
        "{} {} {} {}",
        cpu("requests"),
        cpu("limits"),
        variable(ray, CONNECTIONS).as_deref().unwrap_or("-"),
        variable(proxy, "ISTIO_META_RAYMESH_SMALL_BUFFERS").map_or("-", |_| "small"),
    )
}

#[test]
fn a_sidecar_grows_with_its_node_and_with_the_request() {
    for (cpus, edit, expected) in [
        (1, "", "100m 2 4 small"),
        (16, "", "100m 2 4 small"),
        (17, "", "100m 3 6 small"),
        (64, "", "100m 8 16 small"),
        (192, "", "100m 8 16 small"),
        (64, AT_L7, "100m 8 - small"),
        (64, &asking("off"), UNTOUCHED),
        (2, &asking("auto"), "250m 2 4 small"),
        (96, &asking("auto"), "8 8 16 small"),
        (64, &asking("0.5"), "500m 8 16 small"),
        (4, &asking("2500m"), "2500m 3 6 small"),
        (64, &asking("20"), "20 20 40 small"),
        (64, &asking("lots"), "100m 8 16 small"),
    ] {
        let scenario = Scenario::new(edit);
        let pod = worker(&scenario, cpus);
        assert_eq!(tuned(&scenario, &pod), expected, "{cpus} {edit}");
    }
}

#[test]
fn a_node_is_as_large_as_rays_count_or_its_container() {
    for (count, resources) in [("64", "{}"), ("0", "{requests: {cpu: 64}}")] {
        let scenario = Scenario::new(&group_with(&format!(
            "rayStartParams: {{num-cpus: '{count}'}}"
        )));
        let mut pod = worker(&scenario, 1);
        pod["spec"]["containers"][0]["resources"] = yaml(resources);
        assert_eq!(tuned(&scenario, &pod), "100m 8 16 small", "{count}");
    }
}

#[test]
fn more_peers_get_fewer_connections_each() {
    let autoscaled = "spec: {enableInTreeAutoscaling: true}";
    for (group, edit, expected) in [
        ("replicas: 16", "", "16"),
        ("replicas: 63", "", "4"),
        ("{replicas: 8, numOfHosts: 4}", "", "8"),
        ("replicas: 86", "", "-"),
        ("maxReplicas: 32", autoscaled, "8"),
        ("replicas: 1", autoscaled, "-"),
    ] {
        let mut scenario = Scenario::new(&group_with(group));
        scenario.edit(edit);
        let found = tuned(&scenario, &worker(&scenario, 64));
        assert_eq!(found, format!("100m 8 {expected} small"), "{group} {edit}");
    }
}

#[test]
fn what_the_pod_or_the_mesh_sets_is_kept() {
    let annotation = |name: &str, value: &str| json!({"op": "add", "path": format!("/metadata/annotations/{}", name.replace('/', "~1")), "value": value});
    let set = |path: &str, value: &str| json!({"op": "add", "path": format!("/spec/{path}"), "value": yaml(value)});
    let own_threads = "1 2 - small";
    for (edit, expected) in [
        (annotation("sidecar.istio.io/proxyCPULimit", "2"), UNTOUCHED),
        (annotation("proxy.istio.io/overrides", "{}"), UNTOUCHED),
        (
            json!({"op": "remove", "path": "/metadata/annotations/sidecar.istio.io~1status"}),
            UNTOUCHED,
        ),
        (
            set("initContainers/0/resources/limits/memory", "2Gi"),
            UNTOUCHED,
        ),
        (
            set("initContainers/0/resources/requests/memory", "1Gi"),
            UNTOUCHED,
        ),
        (
            set("initContainers/0/resources/limits/cpu", "'4'"),
            "100m 4 - -",
        ),
        (set("resources", "{limits: {cpu: 66}}"), UNTOUCHED),
        (
            annotation("proxy.istio.io/config", "concurrency: 4"),
            own_threads,
        ),
        (
            set("initContainers/0/env/0/value", r#"'{"concurrency":2}'"#),
            own_threads,
        ),
        (
            set("initContainers/0/args", "[--concurrency, '2']"),
            own_threads,
        ),
        (
            set("containers/0/envFrom", "[{configMapRef: {name: ray}}]"),
            "1 8 - small",
        ),
    ] {
        let scenario = Scenario::new(&asking("1"));
        let mut pod = worker(&scenario, 64);
        let patch: json_patch::Patch = serde_json::from_value(json!([edit])).unwrap();
        json_patch::patch(&mut pod, &patch).unwrap();
        assert_eq!(tuned(&scenario, &pod), expected, "{edit}");
    }
    let scenario = Scenario::new("");
    let mut pod = worker(&scenario, 64);
    set_env(&mut pod, CONNECTIONS, "3");
    assert_eq!(tuned(&scenario, &pod), "100m 8 3 small");
}

#[test]
fn the_wait_for_the_gcs_gets_rays_cpu() {
    let throttled = "{requests: {cpu: 200m}, limits: {cpu: 200m}}";
    let wait_after = |scenario: &Scenario, ray: &str, wait: &str| {
        let mut pod = scenario.new_pod("worker");
        pod["spec"]["containers"][0]["resources"] = yaml(ray);
        pod["metadata"]["annotations"]["sidecar.istio.io/nativeSidecar"] = "true".into();
        pod["spec"]["initContainers"] =
            json!([{"name": "wait-gcs-ready", "resources": yaml(wait)}]);
        let admitted = scenario.admit(&pod);
        assert_eq!(scenario.admit(&admitted), admitted);
        admitted["spec"]["initContainers"][0]["resources"].clone()
    };
    let large = "{requests: {cpu: '2'}, limits: {cpu: '4'}}";
    let scenario = Scenario::new("");
    for (ray, expected) in [
        (large, large),
        (
            "{requests: {cpu: 50m}}",
            "{requests: {cpu: 200m}, limits: {}}",
        ),
        ("{requests: {cpu: 50m}, limits: {cpu: 100m}}", throttled),
    ] {
        assert_eq!(
            wait_after(&scenario, ray, throttled),
            yaml(expected),
            "{ray}"
        );
    }
    let own = "{requests: {cpu: 200m}, limits: {cpu: 500m}}";
    assert_eq!(wait_after(&scenario, large, own), yaml(own));
    let off = Scenario::new(&asking("off"));
    assert_eq!(wait_after(&off, large, throttled), yaml(throttled));
    let mut ambient = Scenario::new("");
    ambient.label_namespace(AMBIENT);
    assert_eq!(wait_after(&ambient, large, throttled), yaml(throttled));
}

#[test]
fn a_request_that_running_pods_lack_is_reported() {
    for (asked, has, codes) in [
        ("1", "1", ""),
        ("1", "2", ""),
        ("1", "100m", "RM103"),
        ("auto", "125m", ""),
        ("auto", "100m", "RM103"),
        ("off", "10m", ""),
    ] {
        let mut scenario = Scenario::new(&asking(asked));
        scenario.settle().run_pod("head", |pod| {
            pod["spec"]["initContainers"][0]["resources"] = json!({"requests": {"cpu": has}});
        });
        assert_eq!(scenario.codes(), codes, "{asked} {has}");
    }
}

#[test]
fn only_a_sensible_quantity_is_a_request() {
    assert_eq!(
        SidecarCpu::parse("64"),
        Some(SidecarCpu::Request(Millicores(64_000)))
    );
    for bad in [
        "", "0", "-1", "500", "1Gi", "1,5", "NaN", "inf", "Auto", "false",
    ] {
        assert_eq!(SidecarCpu::parse(bad), None, "{bad}");
    }
}
