//! Callers that are idle or slow, and the budget for the bodies of requests.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Barrier;
use std::time::Instant;

use rig::{Caller, Http, Pki, Process, Raymesh, eventually};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::golden;

const MIB: usize = 1 << 20;

/// The longest body that counts as small.
const SMALL: usize = 128 << 10;

/// The review of an object's creation.
fn review(object: &Value) -> Vec<u8> {
    let request = json!({
        "uid": "the-uid",
        "kind": {"group": "", "version": "v1", "kind": object["kind"]},
        "namespace": object["metadata"]["namespace"].as_str().unwrap_or("ml"),
        "operation": "CREATE",
        "object": object,
    });
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    review.to_string().into_bytes()
}

/// The review of a Pod, filled with spaces to this length.
fn padded_review(length: usize) -> Vec<u8> {
    let mut body = review(&golden::pod("generated"));
    body.resize(length, b' ');
    body
}

#[test]
fn idle_and_stalled_callers_starve_nobody() {
    let folder = tempfile::tempdir().unwrap();
    let pki = Pki::new(folder.path(), &["127.0.0.1"]);
    let raymesh = Raymesh::standalone_with(&[], &["--tls-cert", &pki.cert, "--tls-key", &pki.key]);
    let connect = || Caller::connect(&raymesh.webhook_url, &pki);
    let mut idle: Vec<Caller> = (0..300).map(|_| connect()).collect();
    for caller in &mut idle {
        caller.send(b"POST /mutate HTTP/1.1\r\n");
    }

    // The two bodies take the whole budget for large ones. Had the Pod waited for either, the first
    // would have timed out. A busy machine can time it out too, which only costs another attempt.
    let body = padded_review(MIB);
    let (start, rest) = body.split_at(SMALL + 1);
    eventually("a Pod to overtake stalled bodies", || {
        let (mut first, mut second) = (connect(), connect());
        first.announce(body.len());
        first.expect(100)?;
        first.send(start);
        second.announce(7 * MIB);
        second.expect(100)?;
        second.send(start);
        assert!(
            raymesh
                .mutate(&golden::pod("generated"))
                .response
                .get("patch")
                .is_some()
        );
        first.send(rest);
        first.expect(200)?;
        second.expect(408)
    });
    assert!(raymesh.metric(&["raymesh_admissions_total", "outcome=\"over_limit\""]) >= 1.0);
}

#[test]
fn a_body_that_is_declared_and_not_sent_delays_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let pki = Pki::new(folder.path(), &["127.0.0.1"]);
    let raymesh = Raymesh::standalone_with(&[], &["--tls-cert", &pki.cert, "--tls-key", &pki.key]);
    let connect = || Caller::connect(&raymesh.webhook_url, &pki);

    // The stalled callers declare more than the budget. Had anybody waited for their share, the first would have
    // timed out. A busy machine can time it out too, which only costs another attempt.
    for (length, callers, sent) in [(SMALL, 80, 0), (SMALL, 80, 1), (MIB, 10, 0), (MIB, 10, 1)] {
        let body = padded_review(length);
        let (start, rest) = body.split_at(sent);
        eventually("a Pod to overtake bodies that do not come", || {
            let mut stalled = Vec::from_iter((0..callers).map(|_| connect()));
            let mut pod = connect();
            for caller in &mut stalled {
                caller.announce(length);
            }
            for caller in &mut stalled {
                caller.expect(100)?;
                caller.send(start);
            }
            pod.announce(length);
            pod.expect(100)?;
            pod.send(&body);
            pod.expect(200)?;
            stalled[0].send(rest);
            stalled[0].expect(200)
        });
    }
}

#[test]
fn partly_read_bodies_that_exceed_the_budget_together_are_all_answered() {
    let folder = tempfile::tempdir().unwrap();
    let pki = Pki::new(folder.path(), &["127.0.0.1"]);
    let raymesh = Raymesh::standalone_with(&[], &["--tls-cert", &pki.cert, "--tls-key", &pki.key]);

    // A body of spaces gets 400 once it has been read. A busy machine can time a body out, which only costs another attempt.
    let body = vec![b' '; 3 * MIB];
    let (start, rest) = body.split_at(SMALL + 1);
    eventually("every body to be read", || {
        let halfway = Barrier::new(3);
        let call = || {
            let mut caller = Caller::connect(&raymesh.webhook_url, &pki);
            caller.announce(body.len());
            let started = caller.expect(100);
            caller.send(start);
            halfway.wait();
            caller.send(rest);
            started.and(caller.expect(400))
        };
        std::thread::scope(|scope| {
            let callers = [(); 3].map(|()| scope.spawn(call));
            callers
                .into_iter()
                .try_for_each(|caller| caller.join().unwrap())
        })
    });
}

#[test]
fn more_idle_callers_than_there_are_files_lock_nobody_out() {
    const CALLERS: usize = 1100;

    let files = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    )
    .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let pki = Pki::new(folder.path(), &["127.0.0.1"]);
    let raymesh = Raymesh::standalone_with_file_limit(
        1024,
        &["--tls-cert", &pki.cert, "--tls-key", &pki.key],
    );
    let admin = raymesh.admin_url.trim_start_matches("http://");
    let started = Instant::now();
    let _idle = Vec::from_iter((0..CALLERS).map(|_| {
        (
            Caller::connect(&raymesh.webhook_url, &pki),
            TcpStream::connect(admin).unwrap(),
        )
    }));

    // Each of these opens a connection of its own.
    let send = |method, url: String, body: &[u8]| {
        Http::new(Some(&pki)).send(method, &url, &[], body).unwrap()
    };
    let (status, answer) = send(
        "POST",
        format!("{}/mutate", raymesh.webhook_url),
        &review(&golden::pod("generated")),
    );
    assert!(status == 200 && answer.contains("patch"), "{answer}");
    for probe in ["healthz", "readyz"] {
        assert_eq!(
            send("GET", format!("{}/{probe}", raymesh.admin_url), b"").0,
            200
        );
    }
    let open = std::fs::read_dir(format!("/proc/{}/fd", raymesh.process.id()))
        .unwrap()
        .count();
    assert!(open < 600, "{open} files are open");
    // Each port warns at most once a minute, and a busy machine takes longer than that to connect.
    let warnings = raymesh.log().matches("too many connections").count() as u64;
    let most = 2 * (1 + started.elapsed().as_secs() / 60);
    assert!((2..=most).contains(&warnings), "{warnings} warnings");
}

#[test]
fn without_facts_a_pod_is_postponed_and_a_body_that_finds_no_room_gets_503() {
    let folder = tempfile::tempdir().unwrap();
    let pki = Pki::new(folder.path(), &["127.0.0.1"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut replica = replica_without_facts(folder.path(), &pki, &silent);
    let url = webhook_url(&mut replica);

    let answer = |object: &Value| {
        let (status, text) = Http::new(Some(&pki))
            .send("POST", &format!("{url}/mutate"), &[], &review(object))
            .unwrap();
        assert_eq!(status, 200, "{text}");
        serde_json::from_str::<Value>(&text).unwrap()["response"].take()
    };
    let pod = answer(&golden::pod("generated"));
    assert!(
        pod["allowed"] == false && pod["status"]["code"] == 503,
        "{pod}"
    );
    // The controller can set a Service's protocols later, so that need not wait.
    let service = answer(&golden::head_service());
    assert!(
        service["allowed"] == true && service.get("patch").is_none(),
        "{service}"
    );

    // A review keeps its share while it waits for facts, which is longer than the next may wait for room.
    let body = padded_review(MIB + MIB / 4);
    eventually("a caller to be turned away", || {
        let (mut holder, mut next) = (Caller::connect(&url, &pki), Caller::connect(&url, &pki));
        holder.announce(body.len());
        holder.expect(100)?;
        holder.send(&body);
        next.announce(7 * MIB);
        next.expect(100)?;
        next.send(&body[..=SMALL]);
        next.expect(503)?;
        holder.expect(200)
    });
}

#[test]
fn reviews_that_wait_for_facts_delay_no_other_namespace() {
    const WAITING: usize = 4;

    let folder = tempfile::tempdir().unwrap();
    let pki = Pki::new(folder.path(), &["127.0.0.1"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut replica = replica_without_facts(folder.path(), &pki, &silent);
    let url = webhook_url(&mut replica);
    let send = |object: &Value| {
        let (mut caller, body) = (Caller::connect(&url, &pki), review(object));
        caller.announce(body.len());
        caller.expect(100)?;
        caller.send(&body);
        Ok::<_, String>(caller)
    };
    let timeouts = || {
        replica
            .log()
            .matches("could not plan for an object")
            .count()
    };

    // KubeRay's Service needs facts, and a Service with no owner needs none. On a busy machine the wait for
    // facts can time out first, which only costs another attempt.
    let needs_facts = golden::head_service();
    let needs_none = json!({"kind": "Service", "metadata": {"namespace": "other"}});
    eventually("a Service to overtake those that wait", || {
        let before = timeouts();
        let waiting = (0..WAITING)
            .map(|_| send(&needs_facts))
            .collect::<Result<Vec<_>, _>>()?;
        send(&needs_none)?.expect(200)?;
        let ended_first = timeouts() - before;
        for mut caller in waiting {
            caller.expect(200)?;
        }
        match (ended_first, timeouts() - before) {
            (0, WAITING) => Ok(()),
            (first, all) => Err(format!(
                "{all} waited for facts, and {first} of them were answered first"
            )),
        }
    });
}

/// Starts a replica whose API server is a socket that never answers, so it never fills its caches.
fn replica_without_facts(folder: &Path, pki: &Pki, silent: &TcpListener) -> Process {
    let kubeconfig = folder.join("kubeconfig");
    let cluster = json!({
        "server": format!("https://{}", silent.local_addr().unwrap()),
        "certificate-authority": pki.ca,
    });
    let config = json!({
        "current-context": "silent",
        "contexts": [{"name": "silent", "context": {"cluster": "silent", "user": "nobody"}}],
        "clusters": [{"name": "silent", "cluster": cluster}],
        "users": [{"name": "nobody", "user": {}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut serve = Raymesh::command(&[
        "serve",
        "--listen=127.0.0.1:0",
        "--admin-listen=127.0.0.1:0",
    ]);
    serve
        .args(["--tls-cert", &pki.cert, "--tls-key", &pki.key])
        .arg("--kubeconfig")
        .arg(&kubeconfig);
    Process::start(folder, "raymesh", &mut serve)
}

/// The rig's own start waits for readiness, which this replica never reaches.
fn webhook_url(replica: &mut Process) -> String {
    let serving = eventually("raymesh to listen", || {
        replica.assert_running();
        replica
            .log_lines()
            .into_iter()
            .find(|line| line["message"] == "serving")
            .ok_or_else(|| replica.log())
    });
    format!("https://{}", serving["listen"].as_str().unwrap())
}
