//! An API server that refuses some requests, or never answers them.

use std::time::{Duration, Instant};

use rig::objects::condition;
use rig::{ControlPlane, Fault, Kind, KubeRay, Process, Proxy, Raymesh, Sandbox, until};

use crate::scene::{await_reason, cluster, existing};

const WATCH: &str = "watch=true";

#[test]
fn a_watch_that_is_refused_or_never_accepted_is_stale() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Raymesh::install_crd(&plane);
        let proxy = Proxy::install(&plane);
        let replica = Raymesh::start(&plane, "raymesh", &[]);
        let api = plane.mesh_namespace("ml");
        api.create(Kind::RAY_CLUSTER, &cluster("example", 0));
        existing(&api, Kind::RAY_MESH, "example");

        let faults = [
            ("pods", Fault::Refuse(429)),
            ("services", Fault::Refuse(503)),
            ("rayjobs", Fault::Refuse(504)),
            ("namespaces", Fault::Hang),
        ];
        for (resource, fault) in faults {
            proxy.inject(&[&format!("/{resource}?"), WATCH], fault);
        }
        let injected = Instant::now();
        let lag = |resource: &str| {
            replica.metric(&["raymesh_cache_stale_seconds", &format!("\"{resource}\"")])
        };
        let lags = || faults.map(|(resource, _)| lag(resource));
        until("the metric to grow", lags, |lags| {
            lags.iter().all(|&lag| lag > 25.0)
        });
        // A refusal counts from its first answer, and a hanging request from its deadline.
        let uncounted = lags().map(|lag| injected.elapsed().as_secs_f64() - lag);
        assert!(
            uncounted[..3].iter().all(|&seconds| seconds < 5.0) && uncounted[3] < 15.0,
            "{uncounted:?}"
        );
        let names_all = |message: &String| {
            faults
                .iter()
                .all(|(resource, _)| message.contains(resource))
        };
        until(
            "the status to name them",
            || await_reason(&api, "example", "CacheStale"),
            names_all,
        );
        assert!(replica.log().contains("refused with 429"));

        // An accepted watch has outlived the deadline for its start.
        assert_eq!(
            (
                lag("rayclusters"),
                proxy.requests(&["/rayclusters?", WATCH]).len()
            ),
            (0.0, 1)
        );

        proxy.clear();
        until("the metric to recover", lags, |lags| *lags == [0.0; 4]);
        let reason = || condition(&api.get(Kind::RAY_MESH, "example"), "Ready")["reason"].clone();
        until("the status to recover", reason, |reason| {
            reason != "CacheStale"
        });
    });
}

#[test]
fn a_renewal_that_is_never_answered_is_repeated() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        let proxy = Proxy::install(&plane);
        let replica = Raymesh::start(&plane, "raymesh", &[]);
        until(
            "it to lead",
            || replica.metric(&["raymesh_leader"]),
            |leads| *leads > 0.0,
        );

        let renewal = ["PATCH ", "/leases/"];
        proxy.inject(&renewal, Fault::Hang);
        until(
            "a renewal to hang",
            || proxy.requests(&renewal),
            |faults| faults.last() == Some(&true),
        );
        let hung = Instant::now();
        proxy.clear();
        until(
            "another renewal",
            || proxy.requests(&renewal),
            |faults| faults.last() == Some(&false),
        );
        assert!(
            hung.elapsed() < Duration::from_secs(15),
            "{:?}",
            hung.elapsed()
        );
    });
}

#[test]
fn a_list_that_is_never_answered_ends_a_command_and_is_repeated_by_the_server() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        let proxy = Proxy::install(&plane);
        let kubeconfig = plane.kubeconfig("raymesh");
        let run = |command: &[&str]| {
            Raymesh::run(&[command, &["--kubeconfig", &kubeconfig]].concat(), b"")
        };

        // A refusal is retried, and then reported in the API server's words.
        proxy.inject(&["GET /version"], Fault::Refuse(429));
        let ran = run(&["uninstall"]);
        assert!(
            ran.status == 2 && ran.stderr.contains("refused with 429"),
            "{ran:?}"
        );
        assert_eq!(proxy.requests(&["GET /version"]).len(), 6);
        proxy.clear();

        proxy.inject(&["/pods?"], Fault::Hang);
        let ran = run(&["verify", "example", "--timeout=2"]);
        assert!(
            ran.status == 2 && ran.stderr.contains("no result within 2 s"),
            "{ran:?}"
        );
        proxy.clear();

        // The commands and the server wait for the deadline at the same time.
        proxy.inject(&["/rayclusters?"], Fault::Hang);
        std::thread::scope(|scope| {
            let commands =
                ["doctor", "uninstall"].map(|command| scope.spawn(move || run(&[command])));
            until(
                "both commands to hang",
                || proxy.requests(&["/rayclusters?"]),
                |all| all.len() == 2,
            );
            proxy.clear();

            proxy.inject(&["/services?"], Fault::HangInBody);
            scope.spawn(|| {
                until(
                    "a list to hang",
                    || proxy.requests(&["/services?"]),
                    |all| all.contains(&true),
                );
                proxy.clear();
            });
            // This returns once the replica is ready, which takes every list.
            Raymesh::start(&plane, "raymesh", &[]);

            for command in commands {
                let ran = command.join().unwrap();
                assert!(
                    ran.status == 2 && ran.stderr.ends_with("did not answer within 60 s\n"),
                    "{ran:?}"
                );
            }
        });
    });
}

#[test]
fn the_watch_on_the_ca_backs_off_and_recovers() {
    Sandbox::test(|sandbox| {
        let plane = ControlPlane::start(sandbox);
        plane.kubectl(&["create", "secret", "generic", "raymesh-ca"]);
        let proxy = Proxy::install(&plane);
        let watch = ["/secrets?", WATCH];
        proxy.inject(&watch, Fault::Refuse(503));
        let mut serve = Raymesh::command(&[
            "serve",
            "--listen=127.0.0.1:0",
            "--admin-listen=127.0.0.1:0",
        ]);
        serve.args(["--kubeconfig", &plane.kubeconfig("raymesh")]);
        let started = Instant::now();
        let _replica = Process::start(sandbox.folder(), "raymesh", &mut serve);

        // The first two delays are 1 s and 2 s.
        until(
            "three refusals",
            || proxy.requests(&watch),
            |all| all.len() >= 3,
        );
        assert!(
            started.elapsed() >= Duration::from_secs(3),
            "{:?}",
            started.elapsed()
        );
        proxy.clear();
        until(
            "a working watch",
            || proxy.requests(&watch),
            |faults| faults.contains(&false),
        );

        let ca = || plane.kubectl(&["get", "secret", "raymesh-ca", "--output=jsonpath={.data}"]);
        let first = until("a CA", ca, |ca| !ca.is_empty());
        plane.kubectl(&[
            "patch",
            "secret",
            "raymesh-ca",
            "--type=merge",
            "--patch",
            r#"{"data": null}"#,
        ]);
        until("a new CA", ca, |ca| !ca.is_empty() && *ca != first);
    });
}
