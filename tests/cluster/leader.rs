//! A leader that is paused, or whose Lease is deleted or cannot be renewed.

use std::time::{Duration, Instant};

use rig::rights::forbid;
use rig::{Api, Fault, Kind, KubeRay, Process, Proxy, Raymesh, Sandbox, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::{Scene, at_level, await_pass, cluster, existing, peers, pods, run_pods};

#[test]
fn a_leader_that_resumes_writes_nothing() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        api.create(Kind::RAY_CLUSTER, &at_level("mtls", 9));
        let all = pods(api, "example", 10);
        let former = until(
            "a leader",
            || scene.replicas.iter().position(leads),
            Option::is_some,
        );
        let (former, next) = (
            &scene.replicas[former.unwrap()],
            &scene.replicas[1 - former.unwrap()],
        );
        await_pass(api, "example");

        // The second address comes within the pause after the first one's write, so a pass is pending.
        pretend_running(api, &all[0], "10.0.1.1");
        until(
            "the first address",
            || peers(api, "example"),
            |now| *now == ["10.0.1.1"],
        );
        pretend_running(api, &all[1], "10.0.1.3");
        former.process.signal("STOP");
        until(
            "the other replica to take over",
            || leads(next),
            |leads| *leads,
        );
        run_pods(api, "example", 10);
        until(
            "every address",
            || peers(api, "example"),
            |now| now.len() == 10 && now[0] == "10.0.0.1",
        );
        await_pass(api, "example");

        let version =
            || api.get(Kind::ENVOY_FILTER, "example-mesh")["metadata"]["resourceVersion"].take();
        let writes = || {
            Vec::from_iter(
                former
                    .process
                    .log_lines()
                    .into_iter()
                    .filter(|line| line["message"] == "writing"),
            )
        };
        let (version_before, writes_before) = (version(), writes());
        former.process.signal("CONT");
        until(
            "it to learn that it does not lead",
            || leads(former),
            |leads| !leads,
        );
        scene.let_time_pass();
        assert_eq!(
            (version(), writes().len()),
            (version_before, writes_before.len())
        );
        assert_eq!(
            writes_before[0]["span"],
            json!({"name": "pass", "namespace": "ml", "cluster": "example"})
        );
    });
}

#[test]
fn a_deleted_lease_is_created_again_and_writes_go_on() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Raymesh::install_crd(&plane);
        let api = plane.mesh_namespace("ml");
        let mut replicas = Vec::from(["a", "b"].map(|name| Raymesh::start(&plane, name, &[])));
        let holder = || plane.api.get(Kind::LEASE, "raymesh")["spec"]["holderIdentity"].take();
        let leader = until(
            "a leader",
            || replicas.iter().position(leads),
            Option::is_some,
        )
        .unwrap();
        let (leader, follower) = (replicas.remove(leader), replicas.remove(0));
        let first_holder = holder();

        // The follower leaves the new Lease to the leader, so that two never write at once.
        plane.api.delete(Kind::LEASE, "raymesh");
        let deleted = Instant::now();
        let holder_while_following = || {
            assert!(!leads(&follower));
            holder()
        };
        assert_eq!(
            until("a new Lease", holder_while_following, Value::is_string),
            first_holder
        );
        assert!(
            deleted.elapsed() < Duration::from_secs(15),
            "{:?}",
            deleted.elapsed()
        );
        api.create(Kind::RAY_CLUSTER, &cluster("first", 0));
        await_pass(&api, "first");
        until(
            "the leader alone to lead",
            || [leads(&leader), leads(&follower)],
            |now| *now == [true, false],
        );

        drop(leader);
        plane.api.delete(Kind::LEASE, "raymesh");
        until("the follower to lead", || leads(&follower), |leads| *leads);
        assert!(holder().is_string() && holder() != first_holder);
        api.create(Kind::RAY_CLUSTER, &cluster("second", 0));
        await_pass(&api, "second");
    });
}

#[test]
fn a_replica_whose_renewals_are_refused_says_so_and_recovers() {
    stops_leading_and_recovers(
        &["cannot read or write the Lease", "refused with 500"],
        |_, proxy| {
            proxy.inject(&["PATCH ", "/leases/"], Fault::Refuse(500));
        },
    );
}

#[test]
fn a_replica_whose_lease_requests_get_no_answer_says_so_and_recovers() {
    stops_leading_and_recovers(
        &["cannot read or write the Lease", "did not answer"],
        |_, proxy| {
            proxy.inject(&["/leases/"], Fault::Hang);
        },
    );
}

/// The new Lease is held back, since it would follow too soon for a scrape to see the gap.
#[test]
fn a_replica_whose_lease_is_deleted_says_so_and_recovers() {
    stops_leading_and_recovers(&["the Lease was deleted"], |api, proxy| {
        proxy.inject(&["POST ", "/leases"], Fault::Refuse(500));
        api.delete(Kind::LEASE, "raymesh");
    });
}

/// Checks that under a fault the only replica logs all of `words` and stops exporting that it leads, and
/// that it works again afterwards.
fn stops_leading_and_recovers(words: &[&str], start_fault: impl FnOnce(&Api, &Proxy)) {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Raymesh::install_crd(&plane);
        let proxy = Proxy::install(&plane);
        let replica = Raymesh::start(&plane, "raymesh", &[]);
        until("it to lead", || leads(&replica), |leads| *leads);

        start_fault(&plane.api, &proxy);
        until("it to stop leading", || leads(&replica), |leads| !leads);
        until(
            "the cause in the log",
            || replica.log(),
            |log| words.iter().all(|word| log.contains(word)),
        );
        let api = plane.mesh_namespace("ml");
        api.create(Kind::RAY_CLUSTER, &cluster("example", 0));

        proxy.clear();
        until("it to lead again", || leads(&replica), |leads| *leads);
        existing(&api, Kind::RAY_MESH, "example");
    });
}

#[test]
fn a_replica_that_cannot_fill_its_cache_leaves_the_lease_to_others() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        let mut serve = Raymesh::command(&[
            "serve",
            "--listen=127.0.0.1:0",
            "--admin-listen=127.0.0.1:0",
        ]);
        serve.args(["--kubeconfig", &plane.kubeconfig("raymesh")]);
        forbid(&plane, "ray.io", "rayjobs", true);
        let replica = Process::start(sandbox.folder(), "raymesh", &mut serve);
        until(
            "a warning",
            || replica.log(),
            |log| log.contains("rayjobs.ray.io is forbidden"),
        );
        assert_eq!(plane.api.get(Kind::LEASE, "raymesh"), Value::Null);

        forbid(&plane, "ray.io", "rayjobs", false);
        existing(&plane.api, Kind::LEASE, "raymesh");
    });
}

fn leads(replica: &Raymesh) -> bool {
    replica.metric(&["raymesh_leader"]) > 0.0
}
