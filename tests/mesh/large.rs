//! Clusters whose mesh Service lists no TCP port, so that only the matcher makes a node reachable.

use std::time::{Duration, Instant};

use rig::objects::{flags, name, protocols, text};
use rig::{Chart, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::encryption::assert_all_mtls;
use crate::ghosts::{Ghosts, keep_off_the_node, with_ghosts};
use crate::scene::{Nodes, Scene, Setup, annotated, cluster, ip, large, named, with_workers};

/// How long Ray lets a node be unreachable, unless the head is told otherwise.
const RAYS_PATIENCE: Duration = Duration::from_secs(17);

fn at_mtls(workers: u32) -> Value {
    annotated(large(with_workers(cluster(), workers)), "level", "mtls")
}

fn ready(scene: &Scene, selector: &str) -> Value {
    scene.node.ready_pods(&scene.api, &format!("ray.io/cluster=demo,{selector}"), 1).remove(0)
}

#[test]
fn a_worker_joins_500_nodes_and_runs_a_task() {
    Scene::run(|scene| {
        let head = scene.launch(&at_mtls(0)).head;
        scene.await_push(&[&head]);
        let listeners = scene.sidecar(&head).listeners();

        let groups = with_ghosts(at_mtls(0), 499)["spec"]["workerGroupSpecs"].take();
        scene.api.patch(Kind::RAY_CLUSTER, "demo", &json!({"spec": {"workerGroupSpecs": groups}}));
        Ghosts::of(scene).appear(500, &[&head]);
        until("every address", || scene.sidecar(&head).peer_addresses().len(), |count| *count == 500);

        scene.scale("demo", 1);
        let worker = ready(scene, "ray.io/group=cpu");
        assert_eq!(scene.check(&head, &["work.tasks"]), ip(&worker));
        // The markers of `await_push` share one listener, which the first has made.
        assert_eq!(scene.sidecar(&head).listeners().len(), listeners.len());
        assert_eq!(scene.sidecar(&head).rejected_listener_updates(), 0);
    });
}

/// Each of the neighbours gives the nodes a listener that would take some of Ray's calls from the matcher.
#[test]
fn it_works_beside_a_cluster_at_l7_and_services_on_its_ports() {
    Scene::run(|scene| {
        let mut neighbour = named("other", with_workers(cluster(), 0));
        keep_off_the_node(&mut neighbour["spec"]["headGroupSpec"]);
        scene.api.create(Kind::RAY_CLUSTER, &neighbour);
        scene.await_reason("other", "HeadNotReady");
        let tracing =
            json!({"metadata": {"name": "tracing"}, "spec": {"ports": [{"name": "grpc", "port": 15092}]}});
        scene.api.within("default").create(Kind::SERVICE, &tracing);

        // With a cluster IP, the head Service gives the head's own address no listener either.
        let mut manifest = at_mtls(1);
        manifest["spec"]["headGroupSpec"]["serviceType"] = "NodePort".into();
        let nodes = scene.launch(&manifest);
        let Nodes { head, workers } = &nodes;
        scene.await_reason("demo", "InPlace");
        scene.await_condition("demo", "UnpinnedPortsCovered", "PeerChains");
        let listed = protocols(&scene.api.get(Kind::SERVICE, "demo-mesh"));
        assert!(listed.values().all(|protocol| ["http", "grpc"].contains(&protocol.as_str())), "{listed:?}");
        assert_eq!(flags(&workers[0])["min-worker-port"], "15093");

        scene.check(head, &["work.tasks"]);
        scene.check(head, &["work.large_objects"]);
        let get = |from, url: String| scene.check(from, &["net.get", &url]);
        assert!(get(&workers[0], format!("http://{}:8265/api/version", ip(head))).starts_with("200 "));
        assert!(
            get(head, format!("http://{}:52365/api/local_raylet_healthz", ip(&workers[0])))
                .starts_with("200 ")
        );

        let scraper = scene.client(&scene.api, "scraper", json!({}));
        assert!(get(&scraper, "http://cpu-0.demo-mesh:8080/metrics".to_owned()).starts_with("200 "));
        assert_all_mtls(scene, &nodes);
    });
}

/// Nobody can lead until the test ends the dead leader's Lease, so the worker is surely unreachable for
/// longer than Ray would allow.
#[test]
fn a_worker_that_joins_as_the_leader_is_killed_lives() {
    Scene::run(|scene| {
        let mut manifest = at_mtls(1);
        manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["nodeSelector"] = json!({"join": "now"});
        scene.api.create(Kind::RAY_CLUSTER, &manifest);
        let head = ready(scene, "ray.io/node-type=head");
        until("the head's own address", || scene.sidecar(&head).peer_addresses(), |now| *now == [ip(&head)]);

        let home = scene.api.within(Chart::NAMESPACE);
        let set_lease_seconds = |seconds: u32| {
            home.patch(Kind::LEASE, "raymesh", &json!({"spec": {"leaseDurationSeconds": seconds}}));
        };
        let renewed = || home.get(Kind::LEASE, "raymesh")["spec"]["renewTime"].take();
        let (leader, before) = (Chart::replicas(&scene.node, 1).remove(0), renewed());
        until("a renewal, after which the next is seconds away", renewed, |now| *now != before);
        set_lease_seconds(3600);
        Chart::kill(&leader);
        scene.api.patch(Kind::NODE, "rig", &json!({"metadata": {"labels": {"join": "now"}}}));

        let has_registered = || {
            let workers = scene.api.list(Kind::POD, "ray.io/group=cpu");
            workers.iter().any(|pod| scene.node.logs(pod, "ray").contains("Ray runtime started"))
        };
        until("the worker to register", has_registered, |has| *has);
        let (registered, worker) = (Instant::now(), scene.api.list(Kind::POD, "ray.io/group=cpu").remove(0));
        until("Ray's patience to pass", || registered.elapsed(), |passed| *passed > RAYS_PATIENCE * 3 / 2);
        assert_eq!(scene.sidecar(&head).peer_addresses(), [ip(&head)]);

        set_lease_seconds(15);
        // A replica that saw the long Lease sleeps until its end.
        Chart::kill(&Chart::replicas(&scene.node, 1).remove(0));
        until("the worker's address", || scene.sidecar(&head).peer_addresses().len(), |count| *count == 2);
        assert_eq!(scene.check(&head, &["work.tasks"]), ip(&worker));
        let now = ready(scene, "ray.io/group=cpu");
        assert_eq!(
            (name(&now), &now["status"]["containerStatuses"][0]["restartCount"]),
            (name(&worker), &json!(0))
        );
    });
}

/// The worker has another identity than the head, which sidecars learn of without any edit to the EnvoyFilter.
#[test]
fn with_pod_networks_a_worker_joins_with_no_write_to_istio() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup::default());
        scene.install_raymesh(&["podNetworks={10.244.0.0/16,fd00::/48}"]);
        scene.api.create(Kind::SERVICE_ACCOUNT, &json!({"metadata": {"name": "worker"}}));
        let mut manifest = annotated(with_workers(cluster(), 0), "level", "mtls");
        manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["serviceAccountName"] = "worker".into();
        let head = scene.launch(&manifest).head;
        scene.await_reason("demo", "InPlace");
        let versions = || {
            let kinds = [Kind::ENVOY_FILTER, Kind::DESTINATION_RULE, Kind::VIRTUAL_SERVICE];
            let objects = kinds.into_iter().flat_map(|kind| scene.api.list(kind, ""));
            Vec::from_iter(objects.map(|object| text(&object["metadata"]["resourceVersion"]).to_owned()))
        };
        let before = versions();

        scene.scale("demo", 1);
        let nodes = scene.nodes("demo", 1);
        assert_eq!(scene.check(&head, &["work.tasks"]), ip(&nodes.workers[0]));
        assert_eq!(scene.sidecar(&head).peer_addresses(), ["10.244.0.0/16", "fd00::/48"]);
        assert_eq!(versions(), before);
        assert_all_mtls(&scene, &nodes);
    });
}
