//! The flags of admitted Pods, and the mesh Service, agree.

use std::collections::BTreeMap;

use rig::objects::{flags, items, name, protocols};
use rig::{Api, Kind, KubeRay, Sandbox, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::{Scene, at_l7, cluster, existing, pods};

/// What each flag's port speaks, as measured on the wire with real Ray.
const SPOKEN: [(&str, &str); 7] = [
    ("node-manager-port", "grpc"),
    ("object-manager-port", "grpc"),
    ("runtime-env-agent-port", "http"),
    ("dashboard-agent-grpc-port", "grpc"),
    ("dashboard-agent-listen-port", "http"),
    ("metrics-export-port", "http"),
    ("dashboard-grpc-port", "grpc"),
];

#[test]
fn kuberay_1_5() {
    Sandbox::test(|sandbox| ports_agree(&Scene::start(sandbox, KubeRay::V1_5)));
}

#[test]
fn kuberay_1_8() {
    Sandbox::test(|sandbox| ports_agree(&Scene::start(sandbox, KubeRay::V1_8)));
}

fn ports_agree(scene: &Scene) {
    let api = &scene.api;
    api.create(Kind::RAY_CLUSTER, &awkward_cluster());
    let first = pods(api, "odd", 4);
    assert_declared(api, &first);
    assert!(
        first.iter().all(|pod| !flag_ports(pod).contains_key(&6380)),
        "Redis has that port"
    );
    let widths: Vec<usize> = first
        .iter()
        .map(|pod| flag_ports(pod).range(10002..20000).count())
        .collect();
    assert!(
        widths.contains(&100) && widths.contains(&(4 * 64 + 32)),
        "{widths:?}"
    );

    // An edit moves the plan, but the Pods that run keep their ports.
    let ports = json!([{"containerPort": 6381}, {"containerPort": 10050}]);
    let edit = json!([
        {"op": "add", "path": "/spec/workerGroupSpecs/0/template/spec/containers/0/ports", "value": ports},
        {"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 3},
    ]);
    api.patch(Kind::RAY_CLUSTER, "odd", &edit);
    let all = pods(api, "odd", 5);
    assert_declared(api, &all);

    kuberay_is_undisturbed(scene, &all);
}

/// Old Ray, a Redis sidecar on our first port, a port of the user's, and one large group.
fn awkward_cluster() -> Value {
    let mut cluster = at_l7(cluster("odd", 2));
    let head = &mut cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"];
    head[0]["image"] = "rayproject/ray:2.40.0".into();
    head.as_array_mut()
        .unwrap()
        .push(json!({"name": "redis", "image": "redis", "ports": [{"containerPort": 6380}]}));
    let mut large = cluster["spec"]["workerGroupSpecs"][0].clone();
    large["replicas"] = 1.into();
    large["rayStartParams"] = json!({"num-cpus": "64", "runtime-env-agent-port": "7002"});
    large["groupName"] = "gpu.a".into();
    cluster["spec"]["workerGroupSpecs"]
        .as_array_mut()
        .unwrap()
        .push(large);
    cluster
}

fn flag_ports(pod: &Value) -> BTreeMap<u16, &'static str> {
    let flags = flags(pod);
    let port = |flag: &str| flags.get(flag).map(|value| value.parse::<u16>().unwrap());
    let workers = (port("min-worker-port").unwrap()..=port("max-worker-port").unwrap())
        .map(|port| (port, "grpc"));
    let fixed: Vec<_> = SPOKEN
        .into_iter()
        .filter_map(|(flag, protocol)| Some((port(flag)?, protocol)))
        .collect();
    let is_old_head = pod["spec"]["containers"][0]["image"] == "rayproject/ray:2.40.0";
    assert_eq!(fixed.len(), if is_old_head { 7 } else { 6 }, "{flags:?}");
    workers.chain(fixed).collect()
}

fn assert_declared(api: &Api, pods: &[Value]) {
    let wrong = || {
        let declared = protocols(&api.get(Kind::SERVICE, "odd-mesh"));
        let used = pods.iter().flat_map(flag_ports);
        used.filter(|(port, protocol)| {
            declared
                .get(port)
                .is_none_or(|declared| declared != protocol)
        })
        .collect::<Vec<_>>()
    };
    until("every flag's port to be declared", wrong, Vec::is_empty);
}

fn kuberay_is_undisturbed(scene: &Scene, before: &[Value]) {
    let api = &scene.api;
    for (index, pod) in before.iter().enumerate() {
        pretend_running(api, pod, &format!("10.244.0.{}", index + 10));
    }
    // KubeRay writes no status once it finds two head Services.
    let status = until(
        "KubeRay's status",
        || api.get(Kind::RAY_CLUSTER, "odd")["status"].take(),
        |status| status["state"] == "ready",
    );
    assert_eq!(status["head"]["serviceName"], "odd-head-svc");
    scene.let_time_pass();

    let uids = |pods: &[Value]| {
        pods.iter()
            .map(|pod| pod["metadata"]["uid"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(uids(&pods(api, "odd", before.len())), uids(before));
    assert_eq!(
        scene.relay.as_ref().unwrap().created("Pod").len(),
        before.len()
    );

    let ours = existing(api, Kind::SERVICE, "odd-mesh");
    assert_eq!(ours["spec"]["clusterIP"], "None");
    assert_eq!(ours["spec"]["publishNotReadyAddresses"], true);
    assert_eq!(
        ours["metadata"]["annotations"]["networking.istio.io/exportTo"],
        "."
    );
    assert_eq!(
        items(&ours["metadata"]["ownerReferences"])[0]["kind"],
        "RayCluster"
    );
    let selector = ours["spec"]["selector"].as_object().unwrap();
    for pod in before {
        assert!(
            selector
                .iter()
                .all(|(key, value)| pod["metadata"]["labels"][key] == *value),
            "{}",
            name(pod)
        );
    }
}
