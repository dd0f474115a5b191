//! Reviews of new workers, as the real operator and API server send them.

use rig::objects::{label, manifest};
use rig::{ControlPlane, Kind, KubeRay, Raymesh, Relay, Sandbox, until};
use serde_json::{Value, json};

/// As many variables and volumes as make a review ten times the size.
const BALLAST: usize = 119;

pub struct Capture {
    pub cluster: Value,
    pub review: String,
}

/// The example RayCluster, under this name and with this many workers.
pub fn cluster(name: &str, workers: usize) -> Value {
    let mut cluster = manifest("examples/raycluster.yaml");
    cluster["metadata"]["name"] = name.into();
    let group = &mut cluster["spec"]["workerGroupSpecs"][0];
    (group["replicas"], group["maxReplicas"]) = (workers.into(), 2000.into());
    cluster
}

/// Puts a container where Istio's injector would, so that the Pods get peer chains.
pub fn with_sidecars(mut cluster: Value) -> Value {
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        let containers = &mut cluster.pointer_mut(group).unwrap()["template"]["spec"]["containers"];
        containers
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "istio-proxy", "image": "proxy"}));
    }
    cluster
}

pub fn with_ballast(mut cluster: Value) -> Value {
    let list = |item: fn(usize) -> Value| Value::from_iter((0..BALLAST).map(item));
    let spec = &mut cluster["spec"]["workerGroupSpecs"][0]["template"]["spec"];
    spec["volumes"] = list(
        |n| json!({"name": format!("dataset-{n}"), "configMap": {"name": format!("dataset-{n}")}}),
    );
    let ray = &mut spec["containers"][0];
    ray["volumeMounts"] =
        list(|n| json!({"name": format!("dataset-{n}"), "mountPath": format!("/data/sets/{n}")}));
    ray["env"] = list(
        |n| json!({"name": format!("DATASET_{n}_URL"), "value": format!("s3://training-data/sets/{n}")}),
    );
    cluster
}

/// Each cluster must have one worker. Its control plane is gone again when this returns.
pub fn workers<const N: usize>(sandbox: &Sandbox, clusters: [Value; N]) -> [Capture; N] {
    let sandbox = sandbox.inner("capture");
    let plane = ControlPlane::start(&sandbox);
    KubeRay::V1_8.install_crds(&plane);
    let _operator = KubeRay::V1_8.start(&plane);
    Raymesh::install_crd(&plane);
    let raymesh = Raymesh::start(&plane, "raymesh", &[]);
    let (relay, api) = (
        Relay::install(&plane, &[&raymesh]),
        plane.mesh_namespace("ml"),
    );
    clusters.map(|cluster| {
        let cluster = api.create(Kind::RAY_CLUSTER, &cluster);
        let is_its_worker = |review: &String| {
            let pod = &serde_json::from_str::<Value>(review).unwrap()["request"]["object"];
            cluster["metadata"]["name"] == label(pod, "ray.io/cluster")
                && label(pod, "ray.io/group") == "cpu"
        };
        let review = until(
            "its worker",
            || relay.reviews("Pod").into_iter().find(is_its_worker),
            Option::is_some,
        );
        Capture {
            review: review.unwrap(),
            cluster,
        }
    })
}
