//! Connections to the API server that break, or die in silence.

use std::time::Duration;

use rig::objects::{hostname, named};
use rig::{Balancer, Fault, Istio, Kind, KubeRay, Proxy, Sandbox, pretend_running, until};
use serde_json::Value;

use crate::scene::{Scene, at_l7, at_level, await_pass, cluster, peers, pods, scale};

#[test]
fn a_dropped_watch_makes_no_later_cluster_wait_for_dns() {
    /// The second of `--dns-cache-seconds`, and the margin that raymesh adds.
    const LATELY: Duration = Duration::from_secs(6);

    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        let proxy = Proxy::install(&scene.plane);
        scene.install_raymesh_with(&["--dns-cache-seconds=1"]);
        let api = &scene.api;
        let waits = |name: &str| {
            api.create(Kind::RAY_CLUSTER, &at_l7(cluster(name, 1)));
            Vec::from_iter(pods(api, name, 2).iter().map(|pod| {
                assert!(["head", "cpu-0"].contains(&hostname(pod)), "{pod}");
                named(&pod["spec"]["initContainers"], "raymesh-dns-wait").is_object()
            }))
        };
        let await_watches = |are_broken: bool| {
            for replica in &scene.replicas {
                let lag = || replica.metric(&["raymesh_cache_stale_seconds", "\"pods\""]);
                until("the watch on Pods", lag, |&lag| (lag > 0.0) == are_broken);
            }
        };
        let watch = ["/pods?", "watch=true", "node-type"];
        std::thread::sleep(LATELY);

        proxy.inject(&watch, Fault::Refuse(503));
        await_watches(true);
        proxy.clear();
        await_watches(false);
        assert_eq!(waits("after"), [false; 2]);

        // While the watch is broken, any name may just have been released.
        proxy.inject(&watch, Fault::Refuse(503));
        await_watches(true);
        assert_eq!(waits("during"), [true; 2]);
    });
}

#[test]
fn connections_that_die_in_silence_are_replaced() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8_UNINDEXED);
        Istio::install_crds(&scene.plane);
        let balancer = Balancer::install(&scene.plane);
        scene.install_raymesh();
        let api = &scene.api;
        api.create(Kind::RAY_CLUSTER, &at_level("mtls", 2));
        let first = pods(api, "example", 3);
        let add_node = |pod: &Value, address: &str| {
            pretend_running(api, pod, address);
            let is_peer = |peers: &Vec<String>| peers.iter().any(|peer| peer == address);
            until("the new node", || peers(api, "example"), is_peer);
        };
        add_node(&first[0], "10.0.0.1");
        await_pass(api, "example");

        let before = scene.plane.raymesh_requests().len();
        balancer.fail_over();
        add_node(&first[1], "10.0.0.2");

        // A watch that is left to its own time limit ends after 90 s, which is time for 12 renewals.
        let requests = scene.plane.raymesh_requests().split_off(before);
        let renewals = requests
            .iter()
            .filter(|request| request.resource == "leases" && request.is_write());
        let renewals = renewals.count();
        assert!(renewals < 8, "the node waited for {renewals} renewals");

        // Without index labels, a worker gets a numbered name only if admission can read the API server.
        // Its connection is found dead on its own, which may be a moment later.
        scene.let_time_pass();
        scale(api, "example", 4);
        let all = pods(api, "example", 5);
        let mut hostnames = Vec::from_iter(all.iter().map(hostname));
        hostnames.sort_unstable();
        assert_eq!(hostnames, ["cpu-0", "cpu-1", "cpu-2", "cpu-3", "head"]);
    });
}
