//! What every scenario here starts from.

use std::collections::{BTreeMap, BTreeSet};

use rig::objects::{condition, hostname, items, manifest, name, text, yaml};
use rig::{
    Api, ControlPlane, Istio, Kind, KubeRay, Process, Raymesh, Relay, Sandbox, pretend_running,
    until,
};
use serde_json::{Value, json};

pub const ISTIO_KINDS: [Kind; 3] = [
    Kind::DESTINATION_RULE,
    Kind::VIRTUAL_SERVICE,
    Kind::ENVOY_FILTER,
];

/// One part of a scenario: the name of its namespace, and what it does there.
pub type Part<'a> = (&'a str, &'a (dyn Fn(&Api) + Sync));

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

    /// With the newest KubeRay, and with Istio's CRDs in place before raymesh starts with these flags.
    pub fn with_istio(sandbox: &'a Sandbox, flags: &[&str]) -> Self {
        Self::with_istio_and(sandbox, KubeRay::V1_8, flags)
    }

    pub fn with_istio_and(sandbox: &'a Sandbox, kuberay: KubeRay, flags: &[&str]) -> Self {
        let mut scene = Self::without_raymesh(sandbox, kuberay);
        Istio::install_crds(&scene.plane);
        scene.install_raymesh_with(flags);
        scene
    }

    pub fn without_raymesh(sandbox: &'a Sandbox, kuberay: KubeRay) -> Self {
        let plane = kuberay.control_plane(sandbox);
        let operator = kuberay.start_with_short_resync(&plane);
        let api = plane.mesh_namespace("ml");
        Self {
            plane,
            api,
            replicas: Vec::new(),
            relay: None,
            _operator: operator,
        }
    }

    pub fn install_raymesh(&mut self) {
        self.install_raymesh_with(&[]);
    }

    pub fn install_raymesh_with(&mut self, flags: &[&str]) {
        Raymesh::install_crd(&self.plane);
        self.start_replicas(["raymesh-a", "raymesh-b"], flags);
    }

    /// Replaces the replicas, as a roll-out with other flags does.
    pub fn restart_raymesh_with(&mut self, flags: &[&str]) {
        self.replicas.clear();
        for kind in [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS] {
            self.api.delete(kind, "00-raymesh");
        }
        self.start_replicas(["raymesh-c", "raymesh-d"], flags);
    }

    fn start_replicas(&mut self, names: [&str; 2], flags: &[&str]) {
        self.replicas = names
            .map(|name| Raymesh::start(&self.plane, name, flags))
            .into();
        self.relay = Some(Relay::install(
            &self.plane,
            &self.replicas.iter().collect::<Vec<_>>(),
        ));
    }

    /// Runs the parts at once, each in a new namespace with sidecars. They share the cost of the
    /// control plane, and one that fails does not hide another's failure.
    pub fn side_by_side(&self, parts: &[Part]) {
        std::thread::scope(|scope| {
            for &(name, part) in parts {
                let thread = std::thread::Builder::new().name(name.to_owned());
                thread
                    .spawn_scoped(scope, move || part(&self.plane.mesh_namespace(name)))
                    .unwrap();
            }
        });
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
    let patch =
        json!([{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": workers}]);
    api.patch(Kind::RAY_CLUSTER, cluster, &patch);
}

/// Waits until a cluster has this many Pods.
#[track_caller]
pub fn pods(api: &Api, cluster: &str, count: usize) -> Vec<Value> {
    let mut pods = Vec::new();
    let read = || {
        pods = api.list(Kind::POD, &format!("ray.io/cluster={cluster}"));
        pods.iter()
            .map(|pod| name(pod).to_owned())
            .collect::<Vec<_>>()
    };
    until(&format!("{count} Pods of {cluster}"), read, |names| {
        names.len() == count
    });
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
        let containers = cluster
            .pointer_mut(&format!("{group}/template/spec/containers"))
            .unwrap();
        containers
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "istio-proxy", "image": "proxy"}));
    }
    cluster
}

pub fn peer_authentication(mode: &str) -> Value {
    json!({"apiVersion": "security.istio.io/v1", "kind": "PeerAuthentication", "metadata": {"name": "default"}, "spec": {"mtls": {"mode": mode}}})
}

/// The cluster `example`, with sidecars and with this level in its annotation.
pub fn at_level(level: &str, workers: u32) -> Value {
    let mut cluster = with_sidecars(cluster("example", workers));
    cluster["metadata"]["annotations"] = json!({"raymesh.dev/level": level});
    cluster
}

/// The same resource, asking for `l7`.
pub fn at_l7(mut resource: Value) -> Value {
    resource["metadata"]["annotations"]["raymesh.dev/level"] = "l7".into();
    resource
}

/// Gives a cluster a value that KubeRay refuses and raymesh does not mind, so that KubeRay makes nothing for it.
pub fn ignored_by_kuberay(mut cluster: Value) -> Value {
    cluster["spec"]["workerGroupSpecs"][0]["minReplicas"] = (-1).into();
    cluster
}

/// A RayService whose cluster has sidecars.
pub fn ray_service(name: &str, workers: u32) -> Value {
    let config = with_sidecars(cluster("", workers))["spec"].take();
    json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayService",
        "metadata": {"name": name},
        "spec": {"serveConfigV2": "applications: []", "rayClusterConfig": config},
    })
}

/// A Pod with a sidecar and the label of KubeRay's operator.
pub fn operator_pod() -> Value {
    json!({
        "metadata": {"name": "operator", "labels": {"app.kubernetes.io/component": "kuberay-operator"}},
        "spec": {"containers": [{"name": "operator", "image": "none"}, {"name": "istio-proxy", "image": "none"}]},
    })
}

/// The owner reference of an object that this stored RayCluster controls.
pub fn controlled_by(cluster: &Value) -> Value {
    json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "name": name(cluster),
        "uid": cluster["metadata"]["uid"],
        "controller": true,
    })
}

/// The name of the RayCluster that KubeRay generates for a RayJob or RayService.
#[track_caller]
pub fn made_by(api: &Api, owner: &str) -> String {
    let selector = format!("ray.io/originated-from-cr-name={owner}");
    let found = until(
        "its RayCluster",
        || api.list(Kind::RAY_CLUSTER, &selector),
        |found| !found.is_empty(),
    );
    name(&found[0]).to_owned()
}

/// Waits until a cluster has this many Pods, and marks them running from 10.0.0.1 up, the head first.
#[track_caller]
pub fn run_pods(api: &Api, cluster: &str, count: usize) -> Vec<Value> {
    let mut pods = pods(api, cluster, count);
    pods.sort_by_key(|pod| pod["metadata"]["labels"]["ray.io/node-type"] != "head");
    for (index, pod) in pods.iter().enumerate() {
        pretend_running(api, pod, &format!("10.0.0.{}", index + 1));
    }
    pods
}

/// Starts the cluster `example` with sidecars, and returns it as stored once it is Ready.
#[track_caller]
pub fn ready_cluster(api: &Api, workers: u32) -> Value {
    let stored = api.create(
        Kind::RAY_CLUSTER,
        &with_sidecars(cluster("example", workers)),
    );
    run_pods(api, "example", workers as usize + 1);
    await_reason(api, "example", "InPlace");
    stored
}

/// Whether raymesh has patched this Pod.
pub fn is_stamped(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["raymesh.dev/stamp"].is_string()
}

/// The transport that a Pod's stamp names, or `null`.
pub fn transport(pod: &Value) -> Value {
    yaml(text(&pod["metadata"]["annotations"]["raymesh.dev/stamp"]))["transport"].take()
}

/// A Service whose ports are all gRPC. It is exported to every namespace.
pub fn grpc_service(name: &str, ports: impl IntoIterator<Item = u16>) -> Value {
    let ports = Vec::from_iter(
        ports
            .into_iter()
            .map(|port| json!({"name": format!("grpc-{port}"), "port": port})),
    );
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": ports}})
}

pub fn names(api: &Api, kind: Kind) -> Vec<String> {
    api.list(kind, "")
        .iter()
        .map(|object| name(object).to_owned())
        .collect()
}

/// The resource version of every Service and Istio object in the namespace. Any write changes it.
pub fn versions(api: &Api) -> BTreeMap<String, String> {
    let mut versions = BTreeMap::new();
    for kind in ISTIO_KINDS.into_iter().chain([Kind::SERVICE]) {
        for object in api.list(kind, "") {
            // The items of a list of Services do not repeat their kind.
            let key = format!(
                "{}/{}",
                object["kind"].as_str().unwrap_or("Service"),
                name(&object)
            );
            versions.insert(key, text(&object["metadata"]["resourceVersion"]).to_owned());
        }
    }
    versions
}

/// The resources that raymesh has written since it had made this many requests, but for its Lease.
pub fn written_since(plane: &ControlPlane, requests: usize) -> Vec<String> {
    let requests = plane.raymesh_requests().split_off(requests);
    let writes = requests
        .into_iter()
        .filter(|request| request.is_write() && request.resource != "leases");
    let resources: BTreeSet<String> = writes.map(|write| write.resource).collect();
    resources.into_iter().collect()
}

/// The addresses that a cluster's EnvoyFilter holds for the ports that no Service declares.
pub fn peers(api: &Api, cluster: &str) -> Vec<String> {
    let filter = api.get(Kind::ENVOY_FILTER, &format!("{cluster}-mesh"));
    let mut patches = items(&filter["spec"]["configPatches"]).to_vec();
    patches.retain(|patch| patch["match"]["listener"]["name"] == "virtualOutbound");
    rig::envoy::peer_addresses(&patches.into())
}

/// Waits until the EnvoyFilter of the cluster `example` holds this many addresses.
#[track_caller]
pub fn await_peers(api: &Api, count: usize) {
    until(
        "the peers",
        || peers(api, "example"),
        |peers| peers.len() == count,
    );
}

/// The codes of the findings in a cluster's RayMesh, in their order there.
pub fn finding_codes(api: &Api, cluster: &str) -> Vec<String> {
    let mesh = api.get(Kind::RAY_MESH, cluster);
    items(&mesh["status"]["findings"])
        .iter()
        .map(|finding| text(&finding["code"]).to_owned())
        .collect()
}

#[track_caller]
pub fn await_finding(api: &Api, cluster: &str, code: &str) {
    until(
        code,
        || finding_codes(api, cluster),
        |codes| codes.iter().any(|found| found == code),
    );
}

/// Waits until `Ready` has this reason and the status that goes with it, and returns its message.
#[track_caller]
pub fn await_reason(api: &Api, cluster: &str, reason: &str) -> String {
    await_condition(
        api,
        cluster,
        "Ready",
        reason,
        ["InPlace", "Unmanaged"].contains(&reason),
    )
}

/// The same for `UnpinnedPortsCovered`.
#[track_caller]
pub fn await_coverage(api: &Api, cluster: &str, reason: &str) -> String {
    await_condition(
        api,
        cluster,
        "UnpinnedPortsCovered",
        reason,
        ["PeerChains", "Ambient"].contains(&reason),
    )
}

#[track_caller]
pub fn await_condition(
    api: &Api,
    cluster: &str,
    type_: &str,
    reason: &str,
    is_true: bool,
) -> String {
    let read = || condition(&api.get(Kind::RAY_MESH, cluster), type_).clone();
    let found = until(&format!("{type_} to say {reason}"), read, |found| {
        found["reason"] == reason
    });
    assert_eq!(
        found["status"],
        if is_true { "True" } else { "False" },
        "{found}"
    );
    text(&found["message"]).to_owned()
}

/// Waits until the controller has made a whole pass over a cluster, so that a test can assert what
/// it did not do. It spoils the status and waits for the repair twice, since only the second repair
/// proves that the pass of the first has ended.
#[track_caller]
pub fn await_pass(api: &Api, cluster: &str) {
    const SPOILT: &str = "Spoilt by the test.";

    existing(api, Kind::RAY_MESH, cluster);
    let spoil = json!([{"op": "replace", "path": "/status/conditions/0/message", "value": SPOILT}]);
    let message = || api.get(Kind::RAY_MESH, cluster)["status"]["conditions"][0]["message"].clone();
    for _ in 0..2 {
        api.patch(Kind::RAY_MESH, cluster, &spoil);
        until("a pass of the controller", message, |message| {
            message != SPOILT
        });
    }
}

/// Renders the chart for the namespace `raymesh-system`, with further arguments for helm.
pub fn chart(arguments: &[&str]) -> Vec<Value> {
    let chart = rig::generated::repository_file("deploy");
    let command = [
        "template",
        "raymesh",
        chart.to_str().unwrap(),
        "--namespace=raymesh-system",
    ];
    let rendered = rig::tools::helm(&[&command, arguments].concat()).unwrap();
    rendered.split("\n---\n").map(yaml).collect()
}

/// Waits until `kubectl describe` lists an Event with this reason for an object, given as `kind/name`.
#[track_caller]
pub fn await_event(scene: &Scene, namespace: &str, object: &str, reason: &str) {
    let events = || {
        let description = scene
            .plane
            .kubectl(&["describe", object, "--namespace", namespace]);
        description.split_once("\nEvents:").unwrap().1.to_owned()
    };
    until(&format!("an Event on {object}"), events, |events| {
        events.contains(reason)
    });
}
