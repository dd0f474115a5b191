//! The real operator creates 1,000 workers, through the real API server and the shipped webhook configurations.

use std::time::Duration;

use rig::generated::repository_file;
use rig::objects::yaml;
use rig::{
    Api, ControlPlane, Istio, Kind, KubeRay, Process, Raymesh, Request, Sandbox, pretend_running,
    until,
};
use serde_json::{Value, json};

use crate::capture::{cluster, with_sidecars};
use crate::figures::{Goal, Sample, goals, heading, in_turn, row};
use crate::servers::{Server, USUAL_LOG};

const WORKERS: usize = 1000;
const ROUNDS: usize = 3;

/// At its default of 100 requests a second, the operator would hide what any webhook costs.
const UNTHROTTLED: [&str; 2] = ["--qps=100000", "--burst=100000"];

/// For its first seconds raymesh cannot tell which names DNS may have cached, and has every Pod wait.
const SHORT_MEMORY: &str = "--dns-cache-seconds=1";
const SETTLING: Duration = Duration::from_secs(7);

#[derive(Default)]
struct Figures {
    seconds: Sample,
    slowing: Sample,
}

pub fn run(sandbox: &Sandbox) {
    let [mut on, mut off]: [[Figures; 2]; 2] = Default::default();
    for round in 0..ROUNDS {
        for (kuberay, figures) in [
            (KubeRay::V1_8, &mut on),
            (KubeRay::V1_8_UNINDEXED, &mut off),
        ] {
            for index in in_turn(2, round) {
                let sandbox = sandbox.inner(&format!("{round}-{}-{index}", kuberay.index_labels));
                let created = Stage::start(&sandbox, kuberay, index == 0, &cluster("big", 0))
                    .scale_up(|_| {});
                figures[index].seconds.add(span(&created));
                figures[index]
                    .slowing
                    .add(span(&created[WORKERS - 100..]) / span(&created[..100]));
            }
        }
    }
    heading(&["1,000 workers", "Seconds", "Last hundred, over the first"]);
    for (labels, figures) in [("on", &on), ("off", &off)] {
        for (webhook, Figures { seconds, slowing }) in ["raymesh", "floor"].into_iter().zip(figures)
        {
            row(
                &format!("{webhook}, index labels {labels}"),
                &[seconds, slowing],
            );
        }
    }
    goals(&[
        (
            "time over the floor's, index labels on",
            on[0].seconds.over(&on[1].seconds),
            Goal::AtMost(1.2),
        ),
        (
            "the same, index labels off",
            off[0].seconds.over(&off[1].seconds),
            Goal::AtMost(1.6),
        ),
        (
            "the last hundred over the first, index labels off",
            off[0].slowing.clone(),
            Goal::AtMost(1.5),
        ),
        (
            "writes a second, in the busiest 5 s",
            Sample::from_iter([write_rate(&sandbox.inner("writes"))]),
            Goal::AtMost(2.0),
        ),
    ]);
}

/// Here the Pods get addresses as they come, so that each is news for the EnvoyFilter and the status.
fn write_rate(sandbox: &Sandbox) -> f64 {
    const WINDOW: f64 = 5.0;
    let stage = Stage::start(
        sandbox,
        KubeRay::V1_8,
        true,
        &with_sidecars(cluster("big", 0)),
    );
    let mut addresses = (0..).map(|number| format!("10.245.{}.{}", number / 250, 1 + number % 250));
    let created = stage.scale_up(|api| {
        let pending = api
            .call(
                "GET",
                Kind::POD,
                "?fieldSelector=status.phase=Pending",
                &Value::Null,
            )
            .unwrap();
        for pod in pending["items"].as_array().unwrap() {
            pretend_running(api, pod, &addresses.next().unwrap());
        }
    });
    let mut writes = stage.plane.raymesh_requests();
    writes.retain(|request| {
        request.is_write() && request.namespace == "ml" && request.received > created[0].received
    });
    assert!(
        writes.iter().any(|write| write.resource == "envoyfilters"),
        "no chain was written"
    );
    let in_window = |first: usize| {
        (first..writes.len())
            .take_while(|&last| span(&writes[first..=last]) < WINDOW)
            .count()
    };
    (0..writes.len()).map(in_window).max().unwrap() as f64 / WINDOW
}

/// The seconds from the first request to the last.
fn span(requests: &[Request]) -> f64 {
    requests[requests.len() - 1]
        .received
        .duration_since(requests[0].received)
        .as_secs_f64()
}

/// A new control plane, with the cluster `big` and its head.
struct Stage<'a> {
    _programs: [Process; 2],
    plane: ControlPlane<'a>,
    api: Api,
    has_raymesh: bool,
}

impl<'a> Stage<'a> {
    fn start(sandbox: &'a Sandbox, kuberay: KubeRay, has_raymesh: bool, cluster: &Value) -> Self {
        let plane = ControlPlane::start(sandbox);
        kuberay.install_crds(&plane);
        let operator = kuberay.start_with(&plane, &UNTHROTTLED);
        Istio::install_crds(&plane);
        Raymesh::install_crd(&plane);
        let (origin, webhook) = if has_raymesh {
            let raymesh = Raymesh::start(&plane, "raymesh", &[USUAL_LOG, SHORT_MEMORY]);
            (raymesh.webhook_url, raymesh.process)
        } else {
            let floor = Server::floor(sandbox.folder(), &plane.pki);
            (floor.origin, floor.process)
        };
        register(&plane, &origin);
        let api = plane.mesh_namespace("ml");
        api.create(Kind::RAY_CLUSTER, cluster);
        until(
            "the head",
            || api.list(Kind::POD, "").len(),
            |count| *count == 1,
        );
        std::thread::sleep(SETTLING);
        Self {
            _programs: [operator, webhook],
            plane,
            api,
            has_raymesh,
        }
    }

    /// Returns the creations of the workers. `meanwhile` is called about once a second.
    fn scale_up(&self, mut meanwhile: impl FnMut(&Api)) -> Vec<Request> {
        let before = self.plane.pod_creations().len();
        let patch = json!([{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": WORKERS}]);
        self.api.patch(Kind::RAY_CLUSTER, "big", &patch);
        let count = || {
            std::thread::sleep(Duration::from_secs(1));
            meanwhile(&self.api);
            self.plane.pod_creations().len() - before
        };
        until("the workers", count, |count| *count >= WORKERS);

        let last = format!("raymesh.dev/hostname=cpu-{}", WORKERS - 1);
        until(
            "a name without a gap",
            || self.api.list(Kind::POD, &last).len(),
            |count| *count == usize::from(self.has_raymesh),
        );
        let created = self.plane.pod_creations().split_off(before);
        assert_eq!(created.len(), WORKERS, "a creation failed");
        created
    }
}

/// The shipped configurations, pointed at a process in place of a Service.
fn register(plane: &ControlPlane, origin: &str) {
    let text = std::fs::read_to_string(repository_file("webhook-config/webhooks.yaml")).unwrap();
    let documents = text
        .split("\n---\n")
        .filter(|document| document.contains("webhooks:"));
    for mut configuration in documents.map(yaml) {
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            let url = format!(
                "{origin}{}",
                webhook["clientConfig"]["service"]["path"].as_str().unwrap()
            );
            webhook["clientConfig"] = json!({"url": url, "caBundle": plane.pki.ca_bundle()});
        }
        plane.apply("default", &configuration.to_string());
    }
}
