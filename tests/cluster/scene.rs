//! What every scenario here starts from.

use rig::objects::{hostname, manifest, name};
use rig::{Api, ControlPlane, Kind, KubeRay, Process, Raymesh, Relay, Sandbox, until};
use serde_json::{Value, json};

/// A control plane, the operator, and two raymesh replicas that admit in turn.
pub struct Scene<'a> {
    pub plane: ControlPlane<'a>,
    /// In `ml`, a namespace with sidecars.
    pub api: Api,
    pub replicas: Vec<Raymesh>,
    pub relay: Option<Relay>,
    _operator: Process,
}

impl<'a> Scene<'a> {
    pub fn start(sandbox: &'a Sandbox, kuberay: KubeRay) -> Self {
        let mut scene = Self::without_raymesh(sandbox, kuberay);
        scene.install_raymesh();
        scene
    }

    pub fn without_raymesh(sandbox: &'a Sandbox, kuberay: KubeRay) -> Self {
        let plane = ControlPlane::start(sandbox);
        let operator = kuberay.start(&plane);
        let api = plane.mesh_namespace("ml");
        Self { plane, api, replicas: Vec::new(), relay: None, _operator: operator }
    }

    pub fn install_raymesh(&mut self) {
        self.install_raymesh_with(&[]);
    }

    pub fn install_raymesh_with(&mut self, flags: &[&str]) {
        Raymesh::install_crd(&self.plane);
        self.replicas =
            ["raymesh-a", "raymesh-b"].map(|name| Raymesh::start(&self.plane, name, flags)).into();
        self.relay = Some(Relay::install(&self.plane, &self.replicas.iter().collect::<Vec<_>>()));
    }

    /// Waits for two renewals of the Lease: time in which a restless controller would show itself.
    pub fn let_time_pass(&self) {
        let renewed = || self.plane.api.get(Kind::LEASE, "raymesh")["spec"]["renewTime"].clone();
        for _ in 0..2 {
            let before = renewed();
            until("the Lease to be renewed", renewed, |now| *now != before);
        }
    }
}

/// The example RayCluster, under this name and with this many workers in its group `cpu`.
pub fn cluster(name: &str, workers: u32) -> Value {
    let mut cluster = manifest("examples/raycluster.yaml");
    cluster["metadata"]["name"] = name.into();
    cluster["spec"]["workerGroupSpecs"][0]["replicas"] = workers.into();
    cluster
}

pub fn scale(api: &Api, cluster: &str, workers: u32) {
    let patch = json!([{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": workers}]);
    api.patch(Kind::RAY_CLUSTER, cluster, &patch);
}

/// Waits until a cluster has this many Pods.
#[track_caller]
pub fn pods(api: &Api, cluster: &str, count: usize) -> Vec<Value> {
    let mut pods = Vec::new();
    let read = || {
        pods = api.list(Kind::POD, &format!("ray.io/cluster={cluster}"));
        pods.iter().map(|pod| name(pod).to_owned()).collect::<Vec<_>>()
    };
    until(&format!("{count} Pods of {cluster}"), read, |names| names.len() == count);
    pods
}

#[track_caller]
pub fn pod_called(pods: &[Value], wanted: &str) -> Value {
    pods.iter()
        .find(|pod| hostname(pod) == wanted)
        .unwrap_or_else(|| panic!("no Pod is called {wanted}"))
        .clone()
}

#[track_caller]
pub fn existing(api: &Api, kind: Kind, name: &str) -> Value {
    until(name, || api.get(kind, name), Value::is_object)
}

/// Puts a container where Istio's injector would.
pub fn with_sidecars(mut cluster: Value) -> Value {
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        let containers = cluster.pointer_mut(&format!("{group}/template/spec/containers")).unwrap();
        containers.as_array_mut().unwrap().push(json!({"name": "istio-proxy", "image": "proxy"}));
    }
    cluster
}

pub fn peer_authentication(mode: &str) -> Value {
    json!({"apiVersion": "security.istio.io/v1", "kind": "PeerAuthentication", "metadata": {"name": "default"}, "spec": {"mtls": {"mode": mode}}})
}
