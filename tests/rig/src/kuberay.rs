//! The real, unmodified KubeRay operator.

use crate::process::{self, Process};
use crate::{ControlPlane, Kind, tools};

#[derive(Clone, Copy, Debug)]
pub struct KubeRay {
    pub version: &'static str,
    /// Whether the operator numbers its workers.
    pub index_labels: bool,
}

impl KubeRay {
    pub const V1_4: Self = Self { version: "1.4.0", index_labels: false };
    pub const V1_5: Self = Self { version: "1.5.0", index_labels: false };
    pub const V1_5_INDEXED: Self = Self { version: "1.5.0", index_labels: true };

    pub(crate) fn tool(self) -> String {
        format!("kuberay-{}", self.version)
    }

    pub fn install_crds(self, plane: &ControlPlane) {
        let crds = tools::file(&self.tool(), "crds");
        plane.install_crds(crds.to_str().unwrap(), &[Kind::RAY_CLUSTER, Kind::RAY_JOB, Kind::RAY_SERVICE]);
    }

    /// It runs until the result is dropped.
    #[must_use]
    pub fn start(self, plane: &ControlPlane) -> Process {
        self.install_crds(plane);
        let mut operator = process::clean(tools::program(&self.tool(), "ray-operator"));
        operator.env("KUBECONFIG", plane.kubeconfig("kuberay")).args(self.arguments());
        Process::start(plane.sandbox.folder(), "kuberay", &mut operator)
    }

    pub(crate) fn arguments(self) -> Vec<&'static str> {
        let mut arguments =
            vec!["--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0"];
        arguments.extend(self.index_labels.then_some("--feature-gates=RayMultiHostIndexing=true"));
        arguments
    }
}
