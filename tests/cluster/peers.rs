//! The peers in a cluster's EnvoyFilter, and the condition that speaks for them. No istiod runs.

use rig::objects::{condition, flags, items, name, text};
use rig::{
    Api, Istio, Kind, KubeRay, Raymesh, Sandbox, pretend_running, pretend_running_on, until,
};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_coverage, await_finding, await_pass, await_reason, cluster,
    controlled_by, existing, peers, pod_called, pods, run_pods, scale, transport, versions,
};

fn listed_ports(api: &Api) -> Vec<u64> {
    let service = api.get(Kind::SERVICE, "example-mesh");
    items(&service["spec"]["ports"])
        .iter()
        .filter_map(|port| port["port"].as_u64())
        .collect()
}

#[test]
fn the_peers_follow_the_pods() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        let api = &scene.api;
        api.create(Kind::RAY_CLUSTER, &at_level("mtls", 0));
        await_coverage(api, "example", "EnvoyFiltersUnavailable");
        assert!(listed_ports(api).contains(&10101));
        pods(api, "example", 1);

        // A running Pod's ports stay listed, since dropping one would end its connections.
        Istio::install_crds(&scene.plane);
        await_coverage(api, "example", "PeerChains");
        assert!(listed_ports(api).contains(&10101));
        // The other replica can take a few seconds longer to notice the CRD.
        let replace_a_narrow_head = || {
            let head = pods(api, "example", 1).remove(0);
            let first_port = flags(&head).remove("min-worker-port").unwrap();
            if first_port == "10002" {
                api.delete(Kind::POD, name(&head));
            }
            first_port
        };
        until("a head with a wide range", replace_a_narrow_head, |port| {
            port == "15091"
        });
        let fixed = [9, 8000, 8080, 8265, 10001];
        until(
            "only the fixed ports",
            || listed_ports(api),
            |ports| *ports == fixed,
        );

        scale(api, "example", 2);
        let pods = pods(api, "example", 3);
        pretend_running(api, &pod_called(&pods, "head"), "10.0.0.1");
        pretend_running_on(api, &pod_called(&pods, "cpu-0"), &["10.0.0.2", "fd00::2"]);
        pretend_running(api, &pod_called(&pods, "cpu-1"), "10.0.0.1");
        until(
            "the addresses",
            || peers(api, "example"),
            |now| *now == ["10.0.0.1", "10.0.0.2", "fd00::2"],
        );

        // The finalizer keeps KubeRay from removing it, so only its phase can take its address away.
        let worker = pod_called(&pods, "cpu-0");
        api.patch(
            Kind::POD,
            name(&worker),
            &json!({"metadata": {"finalizers": ["example.com/keep"]}}),
        );
        let finished = json!({"status": {"phase": "Succeeded"}});
        api.patch(Kind::POD, &format!("{}/status", name(&worker)), &finished);
        until(
            "its address to go",
            || peers(api, "example"),
            |now| *now == ["10.0.0.1"],
        );
    });
}

#[test]
fn turning_envoy_filters_off_freezes_a_running_cluster_and_says_so() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api.clone();
        api.create(Kind::RAY_CLUSTER, &at_level("mtls", 1));
        let head = run_pods(api, "example", 2).remove(0);
        until(
            "the addresses",
            || peers(api, "example"),
            |now| now.len() == 2,
        );
        await_reason(api, "example", "InPlace");
        await_pass(api, "example");
        let before = versions(api);

        scene.restart_raymesh_with(&["--envoy-filters=false"]);
        await_reason(api, "example", "EnvoyFilterFrozen");
        await_finding(api, "example", "RM095");

        scale(api, "example", 2);
        for pod in run_pods(api, "example", 3) {
            assert_eq!(transport(&pod), "peer-matcher-only");
            assert_eq!(
                flags(&pod)["min-worker-port"],
                flags(&head)["min-worker-port"]
            );
        }
        await_pass(api, "example");
        assert_eq!(versions(api), before);

        // The next Pods start afresh.
        api.patch(
            Kind::RAY_CLUSTER,
            "example",
            &json!({"spec": {"suspend": true}}),
        );
        pods(api, "example", 0);
        until(
            "the worker ports",
            || listed_ports(api),
            |ports| ports.contains(&10101),
        );
    });
}

#[test]
fn without_envoy_filters_raymesh_never_asks_for_one() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        Istio::install_crds(&scene.plane);
        scene.install_raymesh_with(&["--envoy-filters=false"]);
        let api = &scene.api;
        let mut unpinned = at_level("mtls", 1);
        unpinned["spec"]["workerGroupSpecs"][0]["rayStartParams"] =
            json!({"node-manager-port": "$(pick-a-port)"});
        api.create(Kind::RAY_CLUSTER, &unpinned);
        assert!(await_coverage(api, "example", "EnvoyFiltersOff").contains("Ray Train"));
        let ready = || condition(&api.get(Kind::RAY_MESH, "example"), "Ready").clone();
        until("PortUndeclared", ready, |ready| {
            text(&ready["message"]).contains("a plain number")
        });
        assert!(listed_ports(api).contains(&10101));
        assert!(
            scene
                .plane
                .raymesh_requests()
                .iter()
                .all(|request| request.resource != "envoyfilters")
        );
    });
}

#[test]
fn the_largest_cluster_fits_in_etcd_and_the_newest_pods_are_left_out() {
    fits_in_etcd("peer-matcher-only", 10_240);
}

#[test]
fn so_does_the_largest_with_a_chain_for_each_peer() {
    fits_in_etcd("peer-chains", 2048);
}

/// With the longest names that Kubernetes allows, and two of the longest addresses a Pod, of which no two
/// are adjacent. The Pods are made here, since KubeRay would take minutes.
fn fits_in_etcd(transport: &str, most: usize) {
    const THREADS: usize = 4;

    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Istio::install_crds(&plane);
        Raymesh::install_crd(&plane);
        let (api, long) = (plane.mesh_namespace(&"n".repeat(63)), "c".repeat(58));
        let owner = controlled_by(&api.create(Kind::RAY_CLUSTER, &cluster(&long, 0)));
        let container = json!({"name": "ray", "image": "none", "env": [{"name": "KUBERAY_GEN_RAY_START_CMD", "value": "ray start"}]});
        let v6 = |number| {
            format!(
                "fd00:1111:2222:3333:4444:5555:6666:{:x}",
                0x1000 + 2 * number
            )
        };
        let add_pod = |number: usize| {
            let pod = api.create(Kind::POD, &json!({
                "metadata": {
                    "name": format!("pod-{number:05}"),
                    "labels": {"ray.io/node-type": "worker", "ray.io/group": "cpu", "raymesh.dev/level": "mtls"},
                    "annotations": {"raymesh.dev/stamp": json!({"transport": transport}).to_string()},
                    "ownerReferences": [owner],
                },
                "spec": {"containers": [container, {"name": "istio-proxy", "image": "none"}]},
            }));
            let v4 = format!("100.100.{}.{}", 100 + number / 70, 100 + 2 * (number % 70));
            pretend_running_on(&api, &pod, &[&v4, &v6(number)]);
        };
        std::thread::scope(|scope| {
            for first in 0..THREADS {
                scope.spawn(move || (first..most).step_by(THREADS).for_each(add_pod));
            }
        });
        (most..most + 2).for_each(add_pod);

        let _raymesh = Raymesh::start(&plane, "raymesh", &[]);
        existing(&api, Kind::ENVOY_FILTER, &format!("{long}-mesh"));
        let addresses = peers(&api, &long);
        assert_eq!(addresses.len(), 2 * most);
        assert!(addresses.contains(&v6(most - 1)) && !addresses.contains(&v6(most)));
        // A busy API server can be so slow with this many Pods that the first status says `CacheStale`.
        let is_judged =
            |status: &Value| condition(status, "UnpinnedPortsCovered")["reason"] == "TooManyNodes";
        let status = until("the status", || api.get(Kind::RAY_MESH, &long), is_judged);
        let left_out = format!("RM064: Pods pod-{most:05}, pod-{:05} ", most + 1);
        assert!(text(&condition(&status, "Ready")["message"]).starts_with(&left_out));
        let covered = condition(&status, "UnpinnedPortsCovered");
        assert!(
            text(&covered["message"]).starts_with("RM069: "),
            "{covered}"
        );

        // An edit has to fit too.
        api.delete(Kind::POD, "pod-00000");
        until(
            "the next Pod to take its place",
            || peers(&api, &long).contains(&v6(most)),
            |has| *has,
        );
    });
}
