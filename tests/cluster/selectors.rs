//! The chart's webhook configurations bring raymesh every object that it would change.

use rig::generated::repository_file;
use rig::objects::{items, label, name, named, protocols, text};
use rig::{Api, ControlPlane, Kind, KubeRay, Raymesh, Sandbox, eventually, until};
use serde_json::{Map, Value, json};

use crate::scene::{Scene, chart, cluster, existing, is_stamped, made_by, pods, run_pods};

/// Label keys, each with the values to try. Every label is also tried absent.
type Choices = [(&'static str, &'static [&'static str])];

const NAMESPACE_LABELS: &Choices = &[
    ("istio-injection", &["enabled", "disabled"]),
    ("istio.io/rev", &["canary"]),
    ("istio.io/dataplane-mode", &["ambient"]),
];

const POD_LABELS: &Choices = &[
    ("sidecar.istio.io/inject", &["true", "false"]),
    ("istio.io/rev", &["canary"]),
    ("istio.io/dataplane-mode", &["ambient", "none"]),
];

fn combinations(choices: &Choices) -> Vec<Map<String, Value>> {
    let mut all = vec![Map::new()];
    for &(key, values) in choices {
        for without in all.clone() {
            for &value in values {
                let mut with = without.clone();
                with.insert(key.to_owned(), value.into());
                all.push(with);
            }
        }
    }
    all
}

/// Installs the chart's two configurations, changed only to call this replica by its URL.
fn install_shipped_webhooks(plane: &ControlPlane, replica: &Raymesh) {
    let kinds = [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS];
    for mut configuration in chart(&["--show-only=templates/webhooks.yaml"]) {
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            let url = format!(
                "{}{}",
                replica.webhook_url,
                text(&webhook["clientConfig"]["service"]["path"])
            );
            webhook["clientConfig"] = json!({"url": url, "caBundle": plane.pki.ca_bundle()});
        }
        let is_validating = configuration["kind"] == "ValidatingWebhookConfiguration";
        plane
            .api
            .create(kinds[usize::from(is_validating)], &configuration);
    }
    let probe = json!({
        "metadata": {"name": "probe", "labels": {"ray.io/node-type": "head"}},
        "spec": {"clusterIP": "None"},
    });
    eventually("the API server to use the webhooks", || {
        plane
            .api
            .call("POST", Kind::SERVICE, "?dryRun=All", &probe)?;
        let calls = replica.metric(&["raymesh_admissions_total", "mutate", "Service"]);
        if calls > 0.0 {
            Ok(())
        } else {
            Err("raymesh was not called".to_owned())
        }
    });
}

/// A worker as the real operator sends it, with further labels.
fn worker(namespace: &str, labels: &Map<String, Value>) -> Value {
    let captured =
        std::fs::read_to_string(repository_file("tests/golden/kuberay-1.8.0.jsonl")).unwrap();
    let mut objects = captured
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut pod = objects
        .find(|object| label(object, "ray.io/group") == "generated")
        .unwrap();
    pod["metadata"]["namespace"] = namespace.into();
    pod["metadata"]["labels"]
        .as_object_mut()
        .unwrap()
        .extend(labels.clone());
    pod
}

/// The flag by which the chart tells raymesh which namespaces its webhooks leave out.
fn exclusion_flag() -> Option<String> {
    let server = chart(&["--show-only=templates/server.yaml"]);
    let deployment = server
        .iter()
        .find(|object| object["kind"] == "Deployment")
        .unwrap();
    let arguments = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
    arguments
        .iter()
        .map(text)
        .find(|flag| flag.starts_with("--excluded-namespaces="))
        .map(str::to_owned)
}

/// Makes two namespaces for each combination of labels, `auto-N` and `asked-N`, and the two that the
/// chart leaves out. All but `auto-N` ask for a level.
fn make_namespaces(plane: &ControlPlane) -> Vec<Value> {
    let level = json!({"raymesh.dev/level": "mtls"});
    let mut names = vec!["kube-system".to_owned(), "raymesh-system".to_owned()];
    let asking = json!({"labels": {"istio-injection": "enabled"}, "annotations": level});
    plane
        .api
        .patch(Kind::NAMESPACE, "kube-system", &json!({"metadata": asking}));
    plane.namespace("raymesh-system", asking);
    for (number, labels) in combinations(NAMESPACE_LABELS).iter().enumerate() {
        let (auto, asked) = (format!("auto-{number}"), format!("asked-{number}"));
        plane.namespace(&auto, json!({"labels": labels}));
        plane.namespace(&asked, json!({"labels": labels, "annotations": level}));
        names.extend([auto, asked]);
    }
    names
        .iter()
        .map(|name| plane.api.get(Kind::NAMESPACE, name))
        .collect()
}

/// raymesh's own answer is the judge. It runs standalone, where it takes each Pod for a sample of its
/// whole cluster, so that no case needs a RayCluster.
#[test]
fn every_managed_pod_reaches_raymesh_and_only_those_with_sidecars_fail_closed() {
    struct Case {
        pod: Value,
        description: String,
        has_sidecar: bool,
    }

    Sandbox::test(|sandbox| {
        let plane = ControlPlane::start(sandbox);
        let namespaces = make_namespaces(&plane);
        let exclusion = exclusion_flag();
        let mut flags = vec!["--tls-cert", &plane.pki.cert, "--tls-key", &plane.pki.key];
        flags.extend(exclusion.as_deref());
        let raymesh = Raymesh::standalone_with(&namespaces, &flags);
        install_shipped_webhooks(&plane, &raymesh);
        let create = |pod: &Value| {
            let api = plane.api.within(text(&pod["metadata"]["namespace"]));
            api.call("POST", Kind::POD, "?dryRun=All", pod)
        };

        let mut cases = Vec::new();
        let mut faults = Vec::new();
        let mut managed = 0;
        for namespace in &namespaces {
            for labels in combinations(POD_LABELS) {
                let pod = worker(name(namespace), &labels);
                let description =
                    format!("{} in {}", json!(labels), namespace["metadata"]["labels"]);
                let is_managed = is_stamped(&raymesh.mutate(&pod).object);
                managed += usize::from(is_managed);
                if is_stamped(&create(&pod).unwrap()) != is_managed {
                    faults.push(format!("never reaches raymesh: {description}"));
                }
                // With no level asked for, a Pod gets `plain` in ambient mode, and more only with a sidecar.
                let twin = worker(&name(namespace).replace("asked", "auto"), &labels);
                let has_sidecar = ["mtls", "l7"]
                    .contains(&label(&raymesh.mutate(&twin).object, "raymesh.dev/level"));
                cases.push(Case {
                    pod,
                    description,
                    has_sidecar,
                });
            }
        }
        let injected = cases.iter().filter(|case| case.has_sidecar).count();
        assert!(
            0 < injected && injected < managed && managed < cases.len(),
            "{injected} and {managed}"
        );

        drop(raymesh);
        for Case {
            pod,
            description,
            has_sidecar,
        } in cases
        {
            match create(&pod) {
                Ok(_) if has_sidecar => faults.push(format!("fails open: {description}")),
                Err(error) if !has_sidecar || !error.contains("failed calling webhook") => {
                    faults.push(format!("is refused: {description}: {error}"));
                }
                _ => {}
            }
        }
        assert!(
            faults.is_empty(),
            "{} faults:\n{}",
            faults.len(),
            faults.join("\n")
        );
    });
}

/// The objects come from the real operator, so a label that KubeRay drops would show here.
#[test]
fn kuberays_jobs_helpers_and_services_reach_raymesh_and_fail_open() {
    Sandbox::test(|sandbox| {
        let scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        let api = &scene.api;
        Raymesh::install_crd(&scene.plane);
        let raymesh = Raymesh::start(&scene.plane, "raymesh", &[]);
        install_shipped_webhooks(&scene.plane, &raymesh);

        let mut reached = services(api);
        reached.extend(submitter(api));
        reached.push((Kind::JOB, clean_up_job(api)));
        for (_, object) in &reached {
            let answer = raymesh.mutate(object).response;
            assert_eq!(answer.get("patch"), None, "{} lacks a patch", name(object));
        }

        drop(raymesh);
        for (kind, object) in &reached {
            api.call("POST", *kind, "?dryRun=All", &copy_of(object))
                .unwrap();
        }
    });
}

fn services(api: &Api) -> Vec<(Kind, Value)> {
    let mut serving = cluster("serving", 0);
    serving["metadata"]["annotations"] = json!({"ray.io/enable-serve-service": "true"});
    api.create(Kind::RAY_CLUSTER, &serving);
    let admitted = |name| {
        let service = existing(api, Kind::SERVICE, name);
        assert_eq!(protocols(&service)[&8000], "http", "{name}");
        // The controller would also set the protocols, and would then be among the managers.
        let managers = items(&service["metadata"]["managedFields"]);
        assert!(
            managers.iter().all(|entry| entry["manager"] != "raymesh"),
            "{name} missed the webhook"
        );
        (Kind::SERVICE, service)
    };
    vec![admitted("serving-head-svc"), admitted("serving-serve-svc")]
}

/// A RayJob's submitter Job, and its Pod, which has a classic sidecar.
fn submitter(api: &Api) -> [(Kind, Value); 2] {
    let containers =
        json!([{"name": "submit", "image": "ray"}, {"name": "istio-proxy", "image": "proxy"}]);
    let spec = json!({
        "entrypoint": "true",
        "rayClusterSpec": cluster("", 0)["spec"],
        "submitterPodTemplate": {"spec": {"restartPolicy": "Never", "containers": containers}},
    });
    let ray_job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "job"}, "spec": spec});
    api.create(Kind::RAY_JOB, &ray_job);
    run_pods(api, &made_by(api, "job"), 1);

    let job = existing(api, Kind::JOB, "job");
    assert_eq!(
        label(&job["spec"]["template"], "raymesh.dev/helper"),
        "true"
    );
    let helpers = until(
        "the submitter",
        || api.list(Kind::POD, "job-name=job"),
        |pods| !pods.is_empty(),
    );
    let helper = api.get(Kind::POD, name(&helpers[0]));
    let command = named(&helper["spec"]["containers"], "submit")["command"].to_string();
    assert!(command.contains("quitquitquit"), "{command}");
    [(Kind::JOB, job), (Kind::POD, helper)]
}

/// The Job that empties Redis once a fault-tolerant cluster is deleted.
fn clean_up_job(api: &Api) -> Value {
    let mut tolerant = cluster("tolerant", 0);
    tolerant["spec"]["gcsFaultToleranceOptions"] = json!({"redisAddress": "redis:6379"});
    api.create(Kind::RAY_CLUSTER, &tolerant);
    pods(api, "tolerant", 1);
    api.delete(Kind::RAY_CLUSTER, "tolerant");
    let job = existing(api, Kind::JOB, "tolerant-redis-cleanup");
    assert_eq!(
        label(&job["spec"]["template"], "raymesh.dev/helper"),
        "true"
    );
    job
}

/// An object with the same labels, without what the API server assigned to the original.
fn copy_of(object: &Value) -> Value {
    let mut spec = object["spec"].clone();
    let fields = spec.as_object_mut().unwrap();
    fields.remove("clusterIP");
    fields.remove("clusterIPs");
    if object["kind"] == "Job" {
        spec["manualSelector"] = true.into();
    }
    json!({"metadata": {"name": "copy", "labels": object["metadata"]["labels"]}, "spec": spec})
}
