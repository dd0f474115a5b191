//! One real node: containerd, the kubelet, kube-proxy, the scheduler and CoreDNS.

use std::net::Ipv4Addr;
use std::process::Command;

use serde_json::{Value, json};

use crate::control_plane::HOST;
use crate::generated::repository_file;
use crate::objects::{condition, items, name};
use crate::process::{self, Process, clean};
use crate::tools::{self, KUBERNETES};
use crate::{Api, ControlPlane, Image, Kind, Sandbox, Sidecar, eventually, until};

const PAUSE: &str = "localhost/pause:rig";

#[derive(Clone, Copy, PartialEq)]
pub enum Dns {
    /// As kubeadm sets it up today.
    Uncached,
    /// Answers and misses are kept for 30 s, as on older clusters.
    Cached,
}

/// How many CPUs a node offers to the scheduler.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// The machine's own.
    Actual,
    /// Sixteen, so that large requests fit. They still weigh as usual on the machine's own cores.
    Large,
}

pub struct Node<'a> {
    // Before the control plane, so that they end first.
    programs: Vec<Process>,
    pub plane: ControlPlane<'a>,
    pub(crate) size: Size,
}

impl<'a> Node<'a> {
    pub fn start(sandbox: &'a Sandbox, dns: Dns, size: Size) -> Self {
        let prepare = include_str!("../config/prepare-node.sh");
        let cpus = if size == Size::Large { "16" } else { "" };
        process::output(
            clean("bash")
                .args(["-c", prepare, "prepare-node", HOST, cpus])
                .current_dir(sandbox.folder()),
        )
        .unwrap();
        let mut node = Self {
            programs: Vec::new(),
            plane: ControlPlane::start(sandbox),
            size,
        };
        node.start_containerd();
        node.import(&pause_image());
        node.start_kubernetes();
        node.programs.push(
            node.plane
                .start_dns(HOST, if dns == Dns::Cached { "cache 30" } else { "" }),
        );
        let is_ready = |rig: &Value| {
            condition(rig, "Ready")["status"] == "True" && items(&rig["spec"]["taints"]).is_empty()
        };
        until(
            "the node",
            || node.plane.api.get(Kind::NODE, "rig"),
            is_ready,
        );
        node
    }

    fn run(&mut self, name: &str, command: &mut Command) {
        let folder = self.plane.sandbox.folder();
        self.programs
            .push(Process::start(folder, name, command.current_dir(folder)));
    }

    fn start_containerd(&mut self) {
        let sandbox = self.plane.sandbox;
        let mut base: Value =
            serde_json::from_str(&process::output(clean("ctr").args(["oci", "spec"])).unwrap())
                .unwrap();
        let shared = [
            ("/usr".into(), "/usr".into()),
            ("/etc/alternatives".into(), "/etc/alternatives".into()),
            (tools::root(), tools::root()),
        ];
        for (source, destination) in shared
            .into_iter()
            .chain([(repository_file("tests/mesh/ray"), "/scripts".into())])
        {
            let mount = json!({"type": "bind", "source": source, "destination": destination, "options": ["rbind", "ro"]});
            base["mounts"].as_array_mut().unwrap().push(mount);
        }
        // As for any Pod: no tmpfs over the image's /run, and the runtime's own limit on open files.
        base["mounts"]
            .as_array_mut()
            .unwrap()
            .retain(|mount| mount["destination"] != "/run");
        base["process"]["rlimits"] = json!([]);

        let ipam = json!({"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/24", "gateway": HOST}]], "routes": [{"dst": "10.96.0.0/16"}]});
        let bridge = json!({"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true, "ipam": ipam});
        sandbox.write(
            "cni/10-rig.conflist",
            json!({"cniVersion": "1.0.0", "name": "rig", "plugins": [bridge]}).to_string(),
        );
        let config = format!(
            r#"version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{PAUSE}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            disable_hugetlb_controller = true
            cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{}/cni" }}
            containerd.runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", base_runtime_spec = "{}" }}"#,
            sandbox.folder().display(),
            sandbox.write("base-spec.json", base.to_string()),
        );
        self.run(
            "containerd",
            clean("containerd").args(["--config", &sandbox.write("containerd.toml", config)]),
        );
        eventually("containerd", || {
            process::output(clean("ctr").args(["--connect-timeout=200ms", "version"]))
        });
    }

    fn start_kubernetes(&mut self) {
        let (sandbox, kubeconfig) = (self.plane.sandbox, self.plane.kubeconfig("admin"));
        let program = |tool, name| {
            let mut command = clean(tools::program(tool, name));
            command.args(["--kubeconfig", &kubeconfig]);
            command
        };
        let open_files: u64 = process::output(clean("bash").args(["-c", "ulimit -Hn"]))
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        // Root in a container may neither raise its limits nor lower its OOM score.
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs", "failCgroupV1": false, "failSwapOn": false, "oomScoreAdj": 0, "maxOpenFiles": open_files,
            "clusterDNS": [HOST], "clusterDomain": "cluster.local", "resolvConf": "",
            "volumePluginDir": sandbox.folder().join("flex"), "containerLogMaxSize": "1Gi",
            "imageGCHighThresholdPercent": 100, "imageGCLowThresholdPercent": 99, "evictionHard": {"memory.available": "100Mi"},
        });
        let kubelet = sandbox.write("kubelet.json", kubelet.to_string());
        self.run(
            "kubelet",
            program(tools::NODE, "kubelet").args(["--config", &kubelet, "--node-ip", HOST]),
        );
        self.run(
            "kube-scheduler",
            program(KUBERNETES, "kube-scheduler").args(["--leader-elect=false", "--secure-port=0"]),
        );

        // These zeros keep kube-proxy from changing the machine's conntrack settings.
        let mut proxy = program(tools::NODE, "kube-proxy");
        proxy.args([
            "--proxy-mode=iptables",
            "--cluster-cidr=10.244.0.0/24",
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",
        ]);
        self.run(
            "kube-proxy",
            proxy.args([
                "--conntrack-tcp-timeout-established=0",
                "--conntrack-tcp-timeout-close-wait=0",
            ]),
        );
    }

    pub fn import(&self, image: &Image) {
        let folder = tempfile::tempdir().unwrap();
        process::output(
            clean("ctr")
                .args(["--namespace=k8s.io", "images", "import"])
                .arg(image.save(folder.path())),
        )
        .unwrap();
    }

    /// Has the next Pod get this address if it is free. The node otherwise hands them out in turn.
    pub fn hand_out_next(&self, address: &str) {
        let before = Ipv4Addr::from_bits(address.parse::<Ipv4Addr>().unwrap().to_bits() - 1);
        self.plane.sandbox.write(
            "var-lib/cni/networks/rig/last_reserved_ip.0",
            before.to_string(),
        );
    }

    /// Waits until this many Pods with these labels are ready, and no others are left.
    #[track_caller]
    pub fn ready_pods(&self, api: &Api, selector: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} ready Pods with {selector}"), || {
            let pods = api.list(Kind::POD, selector);
            let is_ready = |pod: &Value| {
                condition(pod, "Ready")["status"] == "True"
                    && pod["metadata"]["deletionTimestamp"].is_null()
            };
            let states = || {
                pods.iter()
                    .map(|pod| format!("{}: {}", name(pod), condition(pod, "Ready")))
                    .collect::<Vec<_>>()
                    .join("\n")
            };
            if pods.len() == count && pods.iter().all(is_ready) {
                Ok(pods)
            } else {
                Err(states())
            }
        })
    }

    /// A command that runs in a Pod's container.
    pub fn command_in(&self, pod: &Value, container: &str, words: &[&str]) -> Command {
        let mut kubectl = self.plane.kubectl_command();
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        kubectl
            .args([
                "exec",
                "--stdin",
                "--namespace",
                namespace,
                name(pod),
                "--container",
                container,
                "--",
            ])
            .args(words);
        kubectl
    }

    /// Its standard output, or else all that it printed.
    pub fn exec(&self, pod: &Value, container: &str, words: &[&str]) -> Result<String, String> {
        process::output(&mut self.command_in(pod, container, words))
    }

    pub fn logs(&self, pod: &Value, container: &str) -> String {
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let mut kubectl = self.plane.kubectl_command();
        process::output(kubectl.args([
            "logs",
            "--namespace",
            namespace,
            name(pod),
            "--container",
            container,
        ]))
        .unwrap_or_else(|error| error)
    }

    /// Adds to the containers' logs, which are in the sandbox's `var-log` already.
    fn save_state(&self) {
        let save = |file: &str, text: Result<String, String>| {
            self.plane
                .sandbox
                .write(file, text.unwrap_or_else(|error| error))
        };
        let kubectl =
            |arguments: &[&str]| process::output(self.plane.kubectl_command().args(arguments));
        save(
            "state/events.txt",
            kubectl(&["get", "events", "--all-namespaces"]),
        );
        for kind in [
            "pods",
            "services",
            "rayclusters",
            "rayjobs",
            "rayservices",
            "raymeshes",
            "istio-io",
        ] {
            save(
                &format!("state/{kind}.yaml"),
                kubectl(&["get", kind, "--all-namespaces", "--output=yaml"]),
            );
        }
        let pods =
            kubectl(&["get", "pods", "--all-namespaces", "--output=json"]).unwrap_or_default();
        for pod in items(&serde_json::from_str::<Value>(&pods).unwrap_or_default()["items"]) {
            if let Ok(config) = (Sidecar { node: self, pod }).try_admin("config_dump") {
                save(&format!("state/envoy-{}.json", name(pod)), Ok(config));
            }
            if let Ok(logs) = self.exec(
                pod,
                "ray",
                &[
                    "bash",
                    "-c",
                    "tail -n 300 /tmp/ray/session_latest/logs/*.{out,err,log}",
                ],
            ) {
                save(&format!("state/ray-{}.log", name(pod)), Ok(logs));
            }
        }
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.save_state();
        }
    }
}

/// A Pod's sandbox gets none of the shared mounts, so its program has to be static.
fn pause_image() -> Image {
    Image {
        name: PAUSE.to_owned(),
        entrypoint: ["/busybox", "sleep", "2147483647"]
            .map(str::to_owned)
            .into(),
        files: vec![(
            "busybox",
            std::fs::read("/bin/busybox").expect("Debian's busybox-static is needed"),
        )],
        ..Image::default()
    }
}
