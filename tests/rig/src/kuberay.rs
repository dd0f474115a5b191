//! The real, unmodified KubeRay operator.

use std::process::Command;

use serde_json::{Value, json};

use crate::process::{self, Process};
use crate::{ControlPlane, Image, Kind, Node, Sandbox, tools};

#[derive(Clone, Copy, Debug)]
pub struct KubeRay {
    pub version: &'static str,
    /// Whether the operator numbers its workers.
    pub index_labels: bool,
    /// The fields of its `--config`, in YAML, as the Helm chart's `configuration` gives them.
    pub config: Option<&'static str>,
}

impl KubeRay {
    /// The older release, as it comes.
    pub const V1_5: Self = Self {
        version: "1.5.0",
        index_labels: false,
        config: None,
    };
    /// As it comes. KubeRay numbers its workers by default from 1.6 on.
    pub const V1_8: Self = Self {
        version: "1.8.0",
        index_labels: true,
        config: None,
    };
    pub const V1_8_UNINDEXED: Self = Self {
        version: "1.8.0",
        index_labels: false,
        config: None,
    };

    pub const fn with_config(self, config: &'static str) -> Self {
        Self {
            config: Some(config),
            ..self
        }
    }

    /// That file replaces every flag, so it repeats them.
    fn config_file(self) -> Option<String> {
        let header = "apiVersion: config.ray.io/v1alpha1\nkind: Configuration";
        let flags = "enableLeaderElection: false\nmetricsAddr: '0'\nprobeAddr: '0'";
        self.config
            .map(|fields| format!("{header}\n{flags}\n{fields}\n"))
    }

    fn tool(self) -> String {
        format!("kuberay-{}", self.version)
    }

    pub fn install_crds(self, plane: &ControlPlane) {
        let crds = tools::file(&self.tool(), "crds");
        plane.install_crds(
            crds.to_str().unwrap(),
            &[Kind::RAY_CLUSTER, Kind::RAY_JOB, Kind::RAY_SERVICE],
        );
    }

    /// Starts a control plane that has this release's CRDs.
    ///
    /// Creating them costs the API server more CPU than most scenarios do. So the first scenario saves
    /// a snapshot of etcd beside the operator, and every scenario restores it.
    pub fn control_plane(self, sandbox: &Sandbox) -> ControlPlane<'_> {
        let snapshot = tools::root()
            .join(self.tool())
            .join(format!("crds-on-{}.db", tools::KUBERNETES));
        if !snapshot.exists() {
            let scratch = sandbox.inner("snapshot");
            let plane = ControlPlane::start(&scratch);
            self.install_crds(&plane);
            // A CRD is served a moment before it is established, and a restored API server never finishes that.
            plane.kubectl(&[
                "wait",
                "--for=condition=Established",
                "--timeout=5m",
                "crd",
                "--all",
            ]);
            plane.save_snapshot(&snapshot);
        }
        ControlPlane::from_snapshot(sandbox, &snapshot)
    }

    /// Starts the operator, which needs its CRDs. It runs until the result is dropped.
    #[must_use]
    pub fn start(self, plane: &ControlPlane) -> Process {
        self.start_with(plane, &[])
    }

    #[must_use]
    pub fn start_with(self, plane: &ControlPlane, flags: &[&str]) -> Process {
        Process::start(
            plane.sandbox.folder(),
            "kuberay",
            self.command(plane).args(flags),
        )
    }

    /// Starts an operator that reconciles every minute, in place of every five.
    ///
    /// KubeRay misses the deletion of a Pod that it has yet to see in its cache, and replaces that Pod
    /// only at this interval. Five minutes are longer than a scenario waits.
    #[must_use]
    pub fn start_with_short_resync(self, plane: &ControlPlane) -> Process {
        let mut operator = self.command(plane);
        operator.env("RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", "60");
        Process::start(plane.sandbox.folder(), "kuberay", &mut operator)
    }

    fn command(self, plane: &ControlPlane) -> Command {
        let mut operator = process::clean(tools::program(&self.tool(), "ray-operator"));
        operator
            .env("KUBECONFIG", plane.kubeconfig("kuberay"))
            .args(self.arguments());
        if let Some(text) = self.config_file() {
            operator
                .arg("--config")
                .arg(plane.sandbox.write("kuberay-config.yaml", &text));
        }
        operator
    }

    /// As a Pod in a namespace of its own, which has these labels.
    pub fn deploy(self, node: &Node, namespace_labels: &Value) {
        self.install_crds(&node.plane);
        node.import(&Image::of_program(
            "kuberay/operator:rig",
            &tools::program(&self.tool(), "ray-operator"),
        ));
        let api = node
            .plane
            .namespace("ray-system", json!({"labels": namespace_labels}));
        let mut arguments = self.arguments();
        if let Some(text) = self.config_file() {
            api.create(
                Kind::CONFIG_MAP,
                &json!({"metadata": {"name": "config"}, "data": {"config.yaml": text}}),
            );
            arguments.extend(["--config", "/etc/kuberay/config.yaml"]);
        }
        let manifests = include_str!("../config/kuberay.yaml")
            .replace("ARGUMENTS", &json!(arguments).to_string());
        node.plane.apply("ray-system", &manifests);
        node.ready_pods(&api, "app.kubernetes.io/component=kuberay-operator", 1);
    }

    fn arguments(self) -> Vec<&'static str> {
        let mut arguments = vec![
            "--enable-leader-election=false",
            "--metrics-addr=0",
            "--health-probe-bind-address=0",
        ];
        if !self.index_labels {
            arguments.push("--feature-gates=RayMultiHostIndexing=false");
        }
        arguments
    }
}
