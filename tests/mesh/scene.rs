//! What every scenario here starts from.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};

use rig::objects::{condition, items, label, manifest, ray_container, text};
use rig::{
    Api, Chart, Dns, Image, Istio, Kind, KubeRay, Node, Sandbox, Sidecar, Size, Terminal,
    eventually, tools, until,
};
use serde_json::{Value, json};

pub const NEWEST_RAY: &str = "2.61.0";
pub const OLDER_RAY: &str = "2.46.0";
pub const RAY_WITH_TORCH: &str = "2.61.0-torch";
/// The tag does not name the libraries, so that nothing tells raymesh what will run.
pub const RAY_WITH_LIBRARIES: &str = "2.61.0-libraries";

/// What KubeRay's operator runs as.
pub const OPERATOR: &str = "ray-system/default";

/// An Istio setting that closes a connection 2 s after its chain or listener changes, in place of 45 s.
pub const SHORT_DRAIN: &str = "meshConfig.defaultConfig.drainDuration=2s";

pub struct Setup {
    pub dns: Dns,
    /// A large node has Istio's stock sidecars, which raymesh tunes.
    pub size: Size,
    /// Arguments of `istioctl --set`.
    pub istio: &'static [&'static str],
    pub mtls_mode: &'static str,
    pub kuberay: KubeRay,
    pub operator_in_mesh: bool,
}

impl Default for Setup {
    /// Istio's own default is the classic sidecar, so a native one is raymesh's doing.
    fn default() -> Self {
        Self {
            dns: Dns::Uncached,
            size: Size::Actual,
            istio: &[],
            mtls_mode: "STRICT",
            kuberay: KubeRay::V1_8,
            operator_in_mesh: true,
        }
    }
}

impl Setup {
    /// The usual setup, with these arguments of `istioctl --set`.
    pub fn with_istio(istio: &'static [&'static str]) -> Self {
        Self {
            istio,
            ..Self::default()
        }
    }

    /// The same on a large node, with Istio's stock sidecars.
    pub fn with_stock_sidecars(istio: &'static [&'static str]) -> Self {
        Self {
            size: Size::Large,
            ..Self::with_istio(istio)
        }
    }
}

pub struct Scene<'a> {
    pub node: Node<'a>,
    /// In `ml`, a namespace with sidecars.
    pub api: Api,
    dns: Dns,
}

impl<'a> Scene<'a> {
    /// The usual scene, with raymesh installed.
    pub fn run(scenario: impl FnOnce(&Scene)) {
        Self::run_with(&[], scenario);
    }

    /// The same, with these arguments of `helm --set`.
    pub fn run_with(values: &[&str], scenario: impl FnOnce(&Scene)) {
        Self::install_and_run(&Setup::default(), values, scenario);
    }

    /// A scene of this setup, with raymesh installed.
    pub fn run_on(setup: &Setup, scenario: impl FnOnce(&Scene)) {
        Self::install_and_run(setup, &[], scenario);
    }

    fn install_and_run(setup: &Setup, values: &[&str], scenario: impl FnOnce(&Scene)) {
        Sandbox::node_test(|sandbox| {
            let scene = Scene::start(sandbox, setup);
            scene.install_raymesh(values);
            scenario(&scene);
        });
    }

    /// Everything but raymesh.
    pub fn start(sandbox: &'a Sandbox, setup: &Setup) -> Self {
        let node = Node::start(sandbox, setup.dns, setup.size);
        Istio::install(
            &node,
            &[
                &["values.pilot.env.ENABLE_NATIVE_SIDECARS=false"],
                setup.istio,
            ]
            .concat(),
        );
        let policy = json!({
            "apiVersion": "security.istio.io/v1", "kind": "PeerAuthentication",
            "metadata": {"name": "default"}, "spec": {"mtls": {"mode": setup.mtls_mode}},
        });
        node.plane
            .api
            .within("istio-system")
            .create(Kind::PEER_AUTHENTICATION, &policy);
        let injection = if setup.operator_in_mesh {
            "enabled"
        } else {
            "disabled"
        };
        setup
            .kuberay
            .deploy(&node, &json!({"istio-injection": injection}));
        let scene = Self {
            api: node.plane.mesh_namespace("ml"),
            node,
            dns: setup.dns,
        };
        scene.import_ray(NEWEST_RAY);
        // The markers' port collides from the start, so that `await_push` changes no listener or EnvoyFilter.
        scene.create_marker();
        scene
    }

    /// What `docs/walkthrough.md` starts from: Istio with its default sidecars, KubeRay, and raymesh's image.
    pub fn for_the_walkthrough(sandbox: &'a Sandbox) -> (Self, Terminal) {
        let istio = &["values.pilot.env.ENABLE_NATIVE_SIDECARS=true"];
        let scene = Self::start(sandbox, &Setup::with_istio(istio));
        Chart::import_image(&scene.node);
        let terminal = Terminal::on(&scene.node.plane);
        (scene, terminal)
    }

    /// Installs or upgrades the chart with these arguments of `helm --set`, and waits until its webhooks answer.
    ///
    /// One replica spares the CPU. With uncached DNS no Pod needs to wait for a cache.
    pub fn install_raymesh(&self, values: &[&str]) {
        let mut usual = vec!["replicas=1", "logLevel=debug"];
        if self.dns == Dns::Uncached {
            usual.push("dnsCacheSeconds=0");
        }
        Chart::import_image(&self.node);
        Chart::install(&self.node, &[&usual, values].concat());
        self.node.plane.kubectl(&[
            "rollout",
            "status",
            "deployment/raymesh",
            "--namespace",
            Chart::NAMESPACE,
        ]);
        Chart::replicas(&self.node, 1);
        self.await_webhooks();
    }

    /// Waits until the API server reaches raymesh through both webhook configurations.
    ///
    /// A ready replica is not enough: its endpoint and its CA bundle arrive later, and most webhooks fail open.
    pub fn await_webhooks(&self) {
        let mut on_envoys_port = named("probe", cluster());
        on_envoys_port["spec"]["headGroupSpec"]["rayStartParams"]["node-manager-port"] =
            "15001".into();
        eventually("the validating webhook", || {
            match self
                .api
                .call("POST", Kind::RAY_CLUSTER, "?dryRun=All", &on_envoys_port)
            {
                Err(denial) if denial.contains("RM001") => Ok(()),
                answer => Err(format!("{answer:?}")),
            }
        });

        // The webhook for a Pod with this label fails closed, so the Pod is admitted only if raymesh answered.
        let pod = json!({
            "metadata": {"name": "probe", "labels": {"ray.io/node-type": "worker"}},
            "spec": {"containers": [{"name": "probe", "image": "none"}]},
        });
        eventually("the mutating webhook", || {
            self.api.call("POST", Kind::POD, "?dryRun=All", &pod)
        });
    }

    /// Under the official image's name, and with its user.
    pub fn import_ray(&self, version: &str) {
        let tool = version
            .split_once('-')
            .map_or(format!("ray-{version}"), |(ray, extra)| {
                format!("ray-{extra}-{ray}")
            });
        self.node.import(&Image {
            name: format!("rayproject/ray:{version}"),
            user: "1000:100".to_owned(),
            bin: tools::file(&tool, "bin"),
            // With fork support, a new grpcio crashes the child that Ray Client's server forks, mesh or no mesh.
            env: [
                "GRPC_ENABLE_FORK_SUPPORT=0",
                "RAY_USAGE_STATS_ENABLED=0",
                "PYTHONPATH=/scripts",
                "PYTHONUNBUFFERED=1",
            ]
            .map(str::to_owned)
            .into(),
            // Without this file Ray asks the clouds' metadata addresses where it runs.
            files: vec![("home/ray/ray_bootstrap_config.yaml", "{}".into())],
            ..Image::default()
        });
    }

    /// Applies a file of `examples/` as it stands, and as strictly as kubectl does by default.
    pub fn apply_example(&self, path: &str) {
        let file = rig::generated::repository_file(&format!("examples/{path}"));
        self.node
            .plane
            .kubectl(&["apply", "--filename", file.to_str().unwrap()]);
    }

    /// The warnings that `kubectl apply` prints for a resource, which must be admitted.
    pub fn warnings(&self, resource: &Value) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, resource.to_string()).unwrap();
        let mut apply = self.node.plane.kubectl_command();
        apply.args(["apply", "--dry-run=server", "-n", "ml", "-f"]);
        let applied = apply.arg(file.path()).output().unwrap();
        let warnings = String::from_utf8(applied.stderr).unwrap();
        assert!(applied.status.success(), "{warnings}");
        warnings
    }

    /// Creates a RayCluster, and waits until its Pods are ready.
    pub fn launch(&self, cluster: &Value) -> Nodes {
        self.api.create(Kind::RAY_CLUSTER, cluster);
        let workers = cluster["spec"]["workerGroupSpecs"][0]["replicas"]
            .as_u64()
            .unwrap();
        self.nodes(
            text(&cluster["metadata"]["name"]),
            workers.try_into().unwrap(),
        )
    }

    #[track_caller]
    pub fn nodes(&self, cluster: &str, workers: usize) -> Nodes {
        let pods =
            self.node
                .ready_pods(&self.api, &format!("ray.io/cluster={cluster}"), workers + 1);
        let (mut heads, workers): (Vec<_>, _) = pods
            .into_iter()
            .partition(|pod| label(pod, "ray.io/node-type") == "head");
        Nodes {
            head: heads.remove(0),
            workers,
        }
    }

    /// Starts an idle Pod that can run the functions of `ray/net.py`, and Ray's clients without a token.
    pub fn client(&self, api: &Api, name: &str, metadata: Value) -> Value {
        self.idle_pod(
            api,
            name,
            metadata,
            &format!("rayproject/ray:{NEWEST_RAY}"),
            &[without_token()],
        )
    }

    /// Starts an idle Pod with a head's image and token, from which Ray's own clients can call it.
    pub fn ray_client(&self, head: &Value) -> Value {
        let ray = ray_container(head);
        let mut auth = items(&ray["env"]).to_vec();
        auth.retain(|variable| text(&variable["name"]).starts_with("RAY_AUTH_"));
        self.idle_pod(&self.api, "client", json!({}), text(&ray["image"]), &auth)
    }

    fn idle_pod(
        &self,
        api: &Api,
        name: &str,
        mut metadata: Value,
        image: &str,
        env: &[Value],
    ) -> Value {
        let mut spec = cluster()["spec"]["headGroupSpec"]["template"]["spec"].take();
        let container = &mut spec["containers"][0];
        container["image"] = image.into();
        container["env"] = env.into();
        container["command"] = json!(["sleep", "infinity"]);
        // The Pod may stand in for a server on port 443, and Ray's user is not root.
        spec["securityContext"]["sysctls"] =
            json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]);
        metadata["name"] = name.into();
        metadata["labels"]["app"] = name.into();
        metadata["annotations"]["sidecar.istio.io/nativeSidecar"] = "true".into();
        api.create(Kind::POD, &json!({"metadata": metadata, "spec": spec}));
        self.node
            .ready_pods(api, &format!("app={name}"), 1)
            .remove(0)
    }

    /// Runs a function of `ray/checks.py` in a Pod.
    pub fn try_check(
        &self,
        pod: &Value,
        function_and_arguments: &[&str],
    ) -> Result<String, String> {
        let words = [
            &["timeout", "300", "python", "/scripts/checks.py"],
            function_and_arguments,
        ]
        .concat();
        self.node
            .exec(pod, "ray", &words)
            .map(|output| output.trim().to_owned())
    }

    #[track_caller]
    pub fn check(&self, pod: &Value, function_and_arguments: &[&str]) -> String {
        self.try_check(pod, function_and_arguments)
            .unwrap_or_else(|output| panic!("{function_and_arguments:?} failed:\n{output}"))
    }

    /// Starts a function of `ray/checks.py` that works until it is told to stop.
    pub fn start_check(&self, pod: &Value, function_and_arguments: &[&str]) -> Background {
        let mut command = self.node.command_in(
            pod,
            "ray",
            &[&["python", "/scripts/checks.py"], function_and_arguments].concat(),
        );
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(
            lines.any(|line| line.unwrap() == "started"),
            "{function_and_arguments:?} did not start"
        );
        Background {
            call: function_and_arguments.join(" "),
            child,
            lines,
        }
    }

    /// Starts a server that speaks first, on these ports. Returns it, and the first port that it got.
    pub fn serve_banner(&self, pod: &Value, ports: &[&str]) -> (Background, String) {
        let mut server = self.start_check(pod, &[&["net.serve_banner"], ports].concat());
        let port = server.next_line().split(' ').next().unwrap().to_owned();
        (server, port)
    }

    /// Opens a new connection to such a server, and returns `greeted`, `refused` or `ignored`.
    pub fn greeting(&self, from: &Value, to: &Value, port: &str) -> String {
        self.check(from, &["net.greeting", ip(to), port])
    }

    /// A Redis in the mesh, for GCS fault tolerance. Returns its address.
    pub fn start_redis(&self) -> &'static str {
        self.node.import(&Image::of_program(
            "redis:rig",
            &tools::program("redis-7.4.7", "redis-server"),
        ));
        self.node.plane.apply("ml", include_str!("redis.yaml"));
        self.node.ready_pods(&self.api, "app=redis", 1);
        "redis:6379"
    }

    /// Waits until a cluster's `Ready` has this reason, and returns the condition.
    #[track_caller]
    pub fn await_reason(&self, cluster: &str, reason: &str) -> Value {
        self.await_condition(cluster, "Ready", reason)
    }

    #[track_caller]
    pub fn await_condition(&self, cluster: &str, type_: &str, reason: &str) -> Value {
        until(
            reason,
            || condition(&self.api.get(Kind::RAY_MESH, cluster), type_).clone(),
            |now| now["reason"] == reason,
        )
    }

    pub fn scale(&self, cluster: &str, workers: usize) {
        let group = |field| format!("/spec/workerGroupSpecs/0/{field}");
        let patch = ["replicas", "maxReplicas"]
            .map(|field| json!({"op": "add", "path": group(field), "value": workers}));
        self.api.patch(Kind::RAY_CLUSTER, cluster, &json!(patch));
    }

    /// Waits until these Pods' sidecars have all the config that istiod had before the call.
    ///
    /// istiod pushes in order, so a sidecar that knows a later Service knows all before it.
    pub fn await_push(&self, pods: &[&Value]) {
        let marker = &self.create_marker();
        for pod in pods {
            eventually("a push", || {
                let routes = self
                    .sidecar(pod)
                    .admin("config_dump?resource=dynamic_route_configs");
                if routes.contains(marker) {
                    Ok(())
                } else {
                    Err(format!("no route to {marker}"))
                }
            });
        }
    }

    /// Creates an HTTP Service that every sidecar sees, and returns its name.
    fn create_marker(&self) -> String {
        let marker = json!({
            "metadata": {"generateName": "marker-"},
            "spec": {"ports": [{"name": "http", "port": 80}]},
        });
        let marker = self.api.within("default").create(Kind::SERVICE, &marker);
        text(&marker["metadata"]["name"]).to_owned()
    }

    /// Waits until each node's wildcard listener on this port gives the calls to all nodes to a peer chain.
    #[track_caller]
    pub fn await_reclaimed(&self, nodes: &Nodes, port: &str) {
        let mut addresses = Vec::from_iter(nodes.all().map(ip));
        addresses.sort_unstable();
        let what = format!("port {port} to be reclaimed");
        for pod in nodes.all() {
            until(
                &what,
                || self.sidecar(pod).reclaimed_for(port),
                |now| *now == addresses,
            );
        }
    }

    /// Waits until every change so far has reached the nodes' sidecars, and has closed what it will close.
    pub fn await_drains(&self, nodes: &Nodes) {
        self.await_push(&Vec::from_iter(nodes.all()));
        for pod in nodes.all() {
            until(
                "the drains to end",
                || self.sidecar(pod).listeners_in_transition(),
                |count| *count == 0,
            );
        }
    }

    pub fn sidecar<'b>(&'b self, pod: &'b Value) -> Sidecar<'b> {
        Sidecar {
            node: &self.node,
            pod,
        }
    }
}

pub struct Background {
    /// The function and its arguments.
    call: String,
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Background {
    /// What the function says next.
    pub fn next_line(&mut self) -> String {
        self.lines.next().unwrap().unwrap()
    }

    /// Fails if the function has ended, which it does before it is stopped only on an error.
    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            panic!("{} ended with {status}", self.call);
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Fails if the function did. Returns its last line.
    #[track_caller]
    pub fn stop(mut self) -> String {
        drop(self.child.stdin.take());
        let last = self.lines.map_while(Result::ok).last().unwrap_or_default();
        assert!(
            self.child.wait().unwrap().success(),
            "{} failed: {last}",
            self.call
        );
        last
    }
}

#[derive(Debug)]
pub struct Nodes {
    pub head: Value,
    pub workers: Vec<Value>,
}

impl Nodes {
    pub fn all(&self) -> impl Iterator<Item = &Value> {
        std::iter::once(&self.head).chain(&self.workers)
    }
}

/// The RayCluster `demo`: a head, and one worker in the group `cpu`.
pub fn cluster() -> Value {
    manifest("tests/mesh/cluster.yaml")
}

pub fn annotated(mut resource: Value, annotation: &str, value: &str) -> Value {
    resource["metadata"]["annotations"][format!("raymesh.dev/{annotation}")] = value.into();
    resource
}

pub fn at_l7(resource: Value) -> Value {
    annotated(resource, "level", "l7")
}

/// Asks for a level as a user would, which for the default is not at all.
pub fn at_level(level: &str, resource: Value) -> Value {
    if level == "mtls" {
        resource
    } else {
        annotated(resource, "level", level)
    }
}

/// Changes Ray's container in the head's template and in the workers'.
pub fn with_containers(mut cluster: Value, edit: impl Fn(&mut Value)) -> Value {
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        edit(
            cluster
                .pointer_mut(&format!("{group}/template/spec/containers/0"))
                .unwrap(),
        );
    }
    cluster
}

/// Gives Ray's containers a limit of 64 CPUs. Ray still counts few, so that it starts few processes.
pub fn on_large_nodes(cluster: Value) -> Value {
    with_containers(cluster, |ray| {
        ray["resources"]["limits"]["cpu"] = "64".into();
    })
}

/// The variable that stops a client of the newest Ray from wanting a token.
pub fn without_token() -> Value {
    json!({"name": "RAY_AUTH_MODE", "value": "disabled"})
}

/// Asks KubeRay for token auth. It makes the token, and otherwise switches Ray's auth off.
pub fn with_token(mut cluster: Value) -> Value {
    cluster["spec"]["authOptions"] = json!({"mode": "token"});
    cluster
}

pub fn with_workers(mut cluster: Value, count: u32) -> Value {
    cluster["spec"]["workerGroupSpecs"][0]["replicas"] = count.into();
    cluster
}

/// An EnvoyFilter of a user's, which adds a chain that drops the calls to this port.
pub fn users_chain(port: u16) -> Value {
    let proxy = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy",
        "stat_prefix": "users-chain",
        "cluster": "BlackHoleCluster",
    });
    let chain = json!({
        "filter_chain_match": {"destination_port": port},
        "filters": [{"name": "envoy.filters.network.tcp_proxy", "typed_config": proxy}],
    });
    let patch = json!({
        "applyTo": "FILTER_CHAIN",
        "match": {"context": "SIDECAR_OUTBOUND", "listener": {"name": "virtualOutbound"}},
        "patch": {"operation": "ADD", "value": chain},
    });
    json!({
        "apiVersion": "networking.istio.io/v1alpha3", "kind": "EnvoyFilter",
        "metadata": {"name": "users-chain"}, "spec": {"configPatches": [patch]},
    })
}

pub fn named(name: &str, mut cluster: Value) -> Value {
    cluster["metadata"]["name"] = name.into();
    cluster
}

/// Sets the image, and the `rayVersion` by which KubeRay picks its probes.
pub fn on_ray(version: &str, mut cluster: Value) -> Value {
    cluster["spec"]["rayVersion"] = version.split('-').next().into();
    with_containers(cluster, |ray| {
        ray["image"] = format!("rayproject/ray:{version}").into();
    })
}

pub fn ip(pod: &Value) -> &str {
    text(&pod["status"]["podIP"])
}

/// The transport in a Pod's stamp.
pub fn transport(pod: &Value) -> String {
    let stamp = text(&pod["metadata"]["annotations"]["raymesh.dev/stamp"]);
    text(&serde_json::from_str::<Value>(stamp).unwrap()["transport"]).to_owned()
}

/// The address that a node with a stable name advertises at its level.
pub fn advertised(pod: &Value) -> String {
    if label(pod, "raymesh.dev/level") != "l7" {
        return ip(pod).to_owned();
    }
    let parts = [
        &pod["spec"]["hostname"],
        &pod["spec"]["subdomain"],
        &pod["metadata"]["namespace"],
    ];
    format!("{}.svc.cluster.local", parts.map(text).join("."))
}
