//! What every scenario here starts from. Ray's Pods are admitted, but never run.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rig::generated::repository_file;
use rig::objects::{hostname, manifest, text};
use rig::{Api, Chart, Dns, Kind, KubeRay, Node, Process, Sandbox, Size, eventually, until};
use serde_json::{Value, json};

pub const HOME: &str = Chart::NAMESPACE;

pub struct Scene<'a> {
    pub sandbox: &'a Sandbox,
    pub node: Node<'a>,
    /// In `ml`, a namespace with sidecars.
    pub api: Api,
    pub home: Api,
    operator: Option<Process>,
}

impl<'a> Scene<'a> {
    pub fn run(scenario: impl FnOnce(&mut Scene)) {
        Sandbox::node_test(|sandbox| {
            let mut scene = Scene::bare(sandbox);
            scene.start_kuberay();
            scene.install();
            scene.await_webhook();
            scenario(&mut scene);
        });
    }

    /// Starts a node that has raymesh's image, and runs neither raymesh nor KubeRay.
    pub fn bare(sandbox: &'a Sandbox) -> Self {
        let node = Node::start(sandbox, Dns::Uncached, Size::Actual);
        Chart::import_image(&node);
        Self {
            api: node.plane.mesh_namespace("ml"),
            home: node.plane.api.within(HOME),
            sandbox,
            node,
            operator: None,
        }
    }

    pub fn start_kuberay(&mut self) {
        KubeRay::V1_8.install_crds(&self.node.plane);
        self.operator = Some(KubeRay::V1_8.start(&self.node.plane));
    }

    pub fn operator_log(&self) -> String {
        self.operator.as_ref().unwrap().log()
    }

    /// Installs the chart with its default values.
    pub fn install(&self) {
        Chart::install(&self.node, &[]);
        self.replicas();
    }

    /// Waits until both replicas are ready, and returns their Pods.
    pub fn replicas(&self) -> Vec<Value> {
        Chart::replicas(&self.node, 2)
    }

    /// Creates the cluster `load`, and waits until its Pods are admitted.
    pub fn await_webhook(&self) {
        self.api.create(Kind::RAY_CLUSTER, &cluster("load", 0));
        eventually("the webhook", || admit(&self.api));
        self.hostnames("load", 1);
    }

    /// Waits until a cluster has this many Pods.
    #[track_caller]
    pub fn hostnames(&self, cluster: &str, count: usize) -> Vec<String> {
        let read = || {
            self.api
                .list(Kind::POD, &format!("ray.io/cluster={cluster}"))
                .iter()
                .map(|pod| hostname(pod).to_owned())
                .collect()
        };
        until("the Pods", read, |names: &Vec<String>| names.len() == count)
    }

    /// Admits Ray Pods from before `trouble` until after it, and at least 1,000. Returns the failures.
    pub fn under_load(&self, trouble: impl FnOnce()) -> Vec<String> {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        let (is_over, admissions, api) = (AtomicBool::new(false), AtomicUsize::new(0), &self.api);
        std::thread::scope(|scope| {
            let attempts = std::iter::repeat_with(|| admit(api))
                .inspect(|_| _ = admissions.fetch_add(1, Relaxed));
            let load = scope.spawn(|| {
                attempts
                    .take_while(|_| !is_over.load(Relaxed))
                    .filter_map(Result::err)
                    .collect()
            });
            let stop = Stop(&is_over);
            until(
                "the load to start",
                || admissions.load(Relaxed),
                |count| *count > 0,
            );
            trouble();
            until(
                "1,000 admissions",
                || admissions.load(Relaxed),
                |count| *count >= 1000,
            );
            drop(stop);
            load.join().unwrap()
        })
    }
}

/// A dry run of creating a worker of `load`, which goes through the webhook like any other.
pub fn admit(api: &Api) -> Result<(), String> {
    let mut pod = manifest("examples/review.json")["request"]["object"].take();
    pod["spec"]["containers"][0]["image"] = "none".into();
    pod["metadata"]["labels"]["ray.io/cluster"] = "load".into();
    let owner = &mut pod["metadata"]["ownerReferences"][0];
    (owner["name"], owner["uid"]) = ("load".into(), "any".into());
    let admitted = api.call("POST", Kind::POD, "?dryRun=All", &pod)?;
    (text(&admitted["spec"]["subdomain"]) == "load-mesh")
        .then_some(())
        .ok_or("it was not patched".to_owned())
}

pub fn cluster(name: &str, workers: u32) -> Value {
    let mut cluster = manifest("examples/raycluster.yaml");
    cluster["metadata"]["name"] = name.into();
    cluster["spec"]["workerGroupSpecs"][0]["replicas"] = workers.into();
    // Without EnvoyFilters, a cluster that may grow to the example's size would get `l7`.
    cluster["spec"]["workerGroupSpecs"][0]["maxReplicas"] = workers.max(2).into();
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        cluster.pointer_mut(group).unwrap()["template"]["spec"]["nodeSelector"] =
            json!({"no-such": "node"});
    }
    cluster
}

pub fn path(from_root: &str) -> String {
    repository_file(from_root).to_str().unwrap().to_owned()
}
