//! raymesh as users install it: Pods from its Helm chart, under its own RBAC and webhook configurations.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::generated::repository_file;
use crate::objects::{manifest, text};
use crate::process::{self, clean};
use crate::{Image, Node, Raymesh, tools};

pub struct Chart;

impl Chart {
    /// The namespace of the release.
    pub const NAMESPACE: &str = "raymesh-system";

    /// Gives the node the image that the chart names, with the Dockerfile's entry point and user.
    pub fn import_image(node: &Node) {
        Self::import_binary(
            node,
            text(&manifest("deploy/Chart.yaml")["appVersion"]),
            &Raymesh::binary(),
        );
    }

    /// The same for another build, under this tag.
    pub fn import_binary(node: &Node, tag: &str, binary: &Path) {
        let dockerfile = fs::read_to_string(repository_file("Dockerfile")).unwrap();
        let instruction = |name| {
            dockerfile
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .unwrap()
        };
        node.import(&Image {
            name: format!("raymesh:{tag}"),
            user: instruction("USER ").to_owned(),
            entrypoint: serde_json::from_str(instruction("ENTRYPOINT ")).unwrap(),
            files: vec![("raymesh", stripped(binary))],
            ..Image::default()
        });
    }

    /// Makes the imported image known by its digest too, as a pull would, and returns the digest.
    pub fn image_digest() -> String {
        let ctr = |arguments: &[&str]| {
            process::output(
                clean("ctr")
                    .args(["--namespace=k8s.io", "images"])
                    .args(arguments),
            )
            .unwrap()
        };
        let listing = ctr(&["list"]);
        let row = listing
            .lines()
            .find(|row| row.contains("/raymesh:"))
            .unwrap();
        let [tagged, _, digest, ..] = Vec::from_iter(row.split_whitespace())[..] else {
            panic!("{row}")
        };
        ctr(&[
            "tag",
            tagged,
            &format!("{}@{digest}", tagged.split_once(':').unwrap().0),
        ]);
        digest.to_owned()
    }

    /// Installs the chart into a namespace that enforces the restricted Pod Security profile.
    ///
    /// `values` are arguments of `helm --set`. Of two for one key, the later wins.
    pub fn install(node: &Node, values: &[&str]) {
        Self::install_from(node, &repository_file("deploy"), values);
    }

    /// The same for the chart in this folder. It upgrades a release that is there.
    pub fn install_from(node: &Node, chart: &Path, values: &[&str]) {
        let namespace = repository_file("deploy/namespace.yaml");
        node.plane
            .kubectl(&["apply", "--filename", namespace.to_str().unwrap()]);

        let mut arguments = vec!["upgrade", "--install", "raymesh", chart.to_str().unwrap()];
        for value in values {
            arguments.extend(["--set", value]);
        }
        Self::helm(node, &arguments);
    }

    /// Runs helm in the release's namespace, and returns what it printed.
    #[track_caller]
    pub fn helm(node: &Node, arguments: &[&str]) -> String {
        let kubeconfig = node.plane.kubeconfig("admin");
        let target = ["--namespace", Self::NAMESPACE, "--kubeconfig", &kubeconfig];
        tools::helm(&[arguments, &target].concat()).unwrap()
    }

    /// Waits until this many replicas are ready and no others are left, and returns their Pods.
    #[track_caller]
    pub fn replicas(node: &Node, count: usize) -> Vec<Value> {
        let api = node.plane.api.within(Self::NAMESPACE);
        node.ready_pods(&api, "app.kubernetes.io/name=raymesh", count)
    }

    /// Sends SIGKILL to a replica, so that it cannot give up the Lease.
    pub fn kill(replica: &Value) {
        let container = text(&replica["status"]["containerStatuses"][0]["containerID"]);
        let mut ctr = clean("ctr");
        ctr.args(["--namespace=k8s.io", "tasks", "kill", "--signal=KILL"]);
        process::output(ctr.arg(container.trim_start_matches("containerd://"))).unwrap();
    }

    /// Sets the Deployment's number of replicas, and waits until it has them.
    #[track_caller]
    pub fn scale(node: &Node, count: usize) {
        let replicas = format!("--replicas={count}");
        node.plane.kubectl(&[
            "scale",
            "deployment/raymesh",
            "--namespace",
            Self::NAMESPACE,
            &replicas,
        ]);
        Self::replicas(node, count);
    }
}

/// Returns the binary without its debug information, which every scenario would otherwise pack and unpack.
fn stripped(binary: &Path) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let stripped = folder.path().join("raymesh");
    let mut strip = clean("strip");
    strip
        .args(["--strip-debug", "-o"])
        .arg(&stripped)
        .arg(binary);
    process::output(&mut strip).unwrap();
    fs::read(stripped).unwrap()
}
