//! Stable names, with Pods admitted by two replicas in turn.

use std::collections::BTreeSet;

use rig::objects::{flags, hostname, name, named};
use rig::{Api, Kind, KubeRay, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{Scene, at_l7, cluster, existing, pod_called, pods, scale};

#[test]
fn kuberay_1_5() {
    Sandbox::test(|sandbox| names_are_stable(&Scene::start(sandbox, KubeRay::V1_5)));
}

#[test]
fn kuberay_1_8_without_index_labels() {
    Sandbox::test(|sandbox| names_are_stable(&Scene::start(sandbox, KubeRay::V1_8_UNINDEXED)));
}

#[test]
fn kuberay_1_8() {
    Sandbox::test(|sandbox| names_are_stable(&Scene::start(sandbox, KubeRay::V1_8)));
}

fn names_are_stable(scene: &Scene) {
    let api = &scene.api;
    api.create(Kind::RAY_CLUSTER, &at_l7(cluster("big", 20)));
    let first = pods(api, "big", 21);
    assert_eq!(hostnames(&first), head_and_workers(20));
    for pod in &first {
        assert_eq!(pod["spec"]["subdomain"], "big-mesh");
        assert_eq!(
            flags(pod)["node-ip-address"],
            format!("{}.big-mesh.ml.svc.cluster.local", hostname(pod))
        );
    }
    for replica in &scene.replicas {
        assert!(
            replica.metric(&["raymesh_admissions_total", "Pod", "patched"]) >= 10.0,
            "a replica sat idle"
        );
    }

    for victim in ["cpu-7", "head"] {
        let old = pod_called(&first, victim);
        api.delete(Kind::POD, name(&old));
        let replacement = newcomer(api, "big", &first, victim);
        assert_ne!(replacement["metadata"]["uid"], old["metadata"]["uid"]);
    }
    assert_eq!(hostnames(&pods(api, "big", 21)), head_and_workers(20));

    a_terminating_pod_keeps_its_name(api);
    multi_host_pods_are_named_by_replica_and_host(api);
}

fn a_terminating_pod_keeps_its_name(api: &Api) {
    let before = pods(api, "big", 21);
    let dying = pod_called(&before, "cpu-3");
    api.patch(
        Kind::POD,
        name(&dying),
        &json!({"metadata": {"finalizers": ["example.com/linger"]}}),
    );
    api.delete(Kind::POD, name(&dying));
    scale(api, "big", 22);
    let grown = until(
        "new workers",
        || api.list(Kind::POD, "ray.io/cluster=big"),
        |pods| pods.len() >= 23,
    );
    assert_eq!(
        hostnames(&grown).len(),
        grown.len(),
        "a name was given twice"
    );
    assert_eq!(
        pod_called(&grown, "cpu-3")["metadata"]["uid"],
        dying["metadata"]["uid"]
    );
}

fn multi_host_pods_are_named_by_replica_and_host(api: &Api) {
    let mut slices = cluster("slices", 2);
    slices["spec"]["workerGroupSpecs"][0]["numOfHosts"] = 3.into();
    api.create(Kind::RAY_CLUSTER, &slices);
    let expected = [
        "cpu-0-0", "cpu-0-1", "cpu-0-2", "cpu-1-0", "cpu-1-1", "cpu-1-2", "head",
    ];
    assert_eq!(Vec::from_iter(hostnames(&pods(api, "slices", 7))), expected);
    // KubeRay would skip this Service if ours had its label.
    existing(api, Kind::SERVICE, "slices-headless");
}

/// Past the size at which admission stops reading every name. The replicas admit in turn.
#[test]
fn a_large_cluster_has_no_gap() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8_UNINDEXED);
        scene.api.create(Kind::RAY_CLUSTER, &cluster("large", 100));
        let before = pods(&scene.api, "large", 101);
        assert_eq!(hostnames(&before), head_and_workers(100));

        scene
            .api
            .delete(Kind::POD, name(&pod_called(&before, "cpu-7")));
        newcomer(&scene.api, "large", &before, "cpu-7");
        assert_eq!(
            hostnames(&pods(&scene.api, "large", 101)),
            head_and_workers(100)
        );
    });
}

/// Such a list costs time for every Pod of the namespace, which would make a scale-up quadratic.
#[test]
fn a_large_cluster_grows_without_a_list_for_each_pod() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8_UNINDEXED);
        scene.api.create(Kind::RAY_CLUSTER, &cluster("large", 65));
        pods(&scene.api, "large", 66);

        let before = scene.plane.raymesh_requests().len();
        scale(&scene.api, "large", 100);
        assert_eq!(
            hostnames(&pods(&scene.api, "large", 101)),
            head_and_workers(100)
        );
        let mut lists = scene.plane.raymesh_requests().split_off(before);
        lists.retain(|request| {
            request.verb == "list" && request.resource == "pods" && request.name.is_empty()
        });
        // A write to any other object, just before a Pod's admission, still costs that Pod a list.
        assert!(lists.len() < 35, "{} lists for 35 Pods", lists.len());
    });
}

#[test]
fn only_a_pod_without_an_index_costs_a_read() {
    reads_of_a_scale_up(KubeRay::V1_8_UNINDEXED, |reads| {
        assert_eq!(reads, ["list pods"; 5]);
    });
}

#[test]
fn an_indexed_pod_costs_no_read() {
    reads_of_a_scale_up(KubeRay::V1_8, |reads| assert_eq!(reads, [""; 0]));
}

/// Adds five workers to a cluster that the caches know, and judges what raymesh read meanwhile.
fn reads_of_a_scale_up(kuberay: KubeRay, judge: impl FnOnce(Vec<String>)) {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, kuberay);
        scene.api.create(Kind::RAY_CLUSTER, &cluster("warm", 1));
        pods(&scene.api, "warm", 2);
        existing(&scene.api, Kind::RAY_MESH, "warm");

        let before = scene.plane.raymesh_requests().len();
        scale(&scene.api, "warm", 6);
        pods(&scene.api, "warm", 7);
        // The watches and the Lease have requests of their own, none of them in this namespace.
        let requests = scene.plane.raymesh_requests().split_off(before).into_iter();
        let reads = requests.filter(|request| !request.is_write() && request.namespace == "ml");
        judge(
            reads
                .map(|request| format!("{} {}", request.verb, request.resource))
                .collect(),
        );
    });
}

/// Waits for a Pod with this host name that is not among `old`.
fn newcomer(api: &Api, cluster: &str, old: &[Value], wanted: &str) -> Value {
    let is_new = |pod: &Value| {
        old.iter()
            .all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"])
    };
    let read = || {
        api.list(Kind::POD, &format!("ray.io/cluster={cluster}"))
            .into_iter()
            .filter(is_new)
            .collect::<Vec<_>>()
    };
    until(
        "a replacement",
        || hostnames(&read()),
        |names| names.contains(wanted),
    );
    pod_called(&read(), wanted)
}

fn hostnames(pods: &[Value]) -> BTreeSet<String> {
    pods.iter().map(|pod| hostname(pod).to_owned()).collect()
}

fn head_and_workers(count: u32) -> BTreeSet<String> {
    (0..count)
        .map(|number| format!("cpu-{number}"))
        .chain(["head".to_owned()])
        .collect()
}

#[test]
fn only_a_name_that_may_be_cached_waits() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8_UNINDEXED);
        scene.install_raymesh_with(&["--dns-cache-seconds=1"]);
        let api = &scene.api;
        let waits =
            |pod: &Value| named(&pod["spec"]["initContainers"], "raymesh-dns-wait").is_object();
        api.create(Kind::RAY_CLUSTER, &at_l7(cluster("quiet", 0)));
        pods(api, "quiet", 1);

        scene.let_time_pass();
        scale(api, "quiet", 1);
        let before = pods(api, "quiet", 2);
        assert!(!waits(&pod_called(&before, "cpu-0")));
        // KubeRay replaces a Pod at once only if it has seen it, and a late replacement need not wait.
        scene.let_time_pass();
        api.delete(Kind::POD, name(&pod_called(&before, "cpu-0")));
        assert!(waits(&newcomer(api, "quiet", &before, "cpu-0")));
    });
}
