//! What the server needs of the API server, and what it tells it.

use std::time::Duration;

use rig::objects::{condition, manifest};
use rig::{Fault, Kind, KubeRay, Process, Proxy, Raymesh, Sandbox, until};
use serde_json::json;

use crate::scene::{
    Scene, await_event, await_pass, await_reason, cluster, run_pods, with_sidecars, written_since,
};

#[test]
fn the_rayclusters_condition_names_the_generation_that_was_judged() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
        run_pods(api, "example", 1);
        await_reason(api, "example", "InPlace");
        await_event(&scene, "ml", "raycluster/example", "InPlace");
        let ready =
            || condition(&api.get(Kind::RAY_CLUSTER, "example"), "raymesh.dev/Ready").clone();
        let events = || {
            scene.plane.kubectl(&[
                "get",
                "events",
                "--namespace=ml",
                "--field-selector=reason=InPlace",
                "--output=name",
            ])
        };
        let (mut expected, first_events) = (ready(), events());
        assert_eq!(expected["observedGeneration"], 1);

        // raymesh reads nothing of this field.
        let edit = json!([{"op": "add", "path": "/spec/headGroupSpec/template/spec/terminationGracePeriodSeconds", "value": 7}]);
        api.patch(Kind::RAY_CLUSTER, "example", &edit);
        expected["observedGeneration"] = 2.into();
        until("the new generation", ready, |ready| *ready == expected);

        // An earlier release wrote no generation.
        let stored = api.get(Kind::RAY_CLUSTER, "example");
        let mut conditions = stored["status"]["conditions"].as_array().unwrap().iter();
        let position = conditions.position(|found| *found == expected).unwrap();
        let removal = json!([{"op": "remove", "path": format!("/status/conditions/{position}/observedGeneration")}]);
        api.patch(Kind::RAY_CLUSTER, "example/status", &removal);
        until("the generation to return", ready, |ready| {
            *ready == expected
        });

        await_pass(api, "example");
        assert!(
            !api.get(Kind::RAY_MESH, "example")
                .to_string()
                .contains("observedGeneration")
        );
        for (object, condition) in [
            ("raymesh/example", "Ready"),
            ("raycluster/example", "raymesh.dev/Ready"),
        ] {
            scene.plane.kubectl(&[
                "wait",
                object,
                "--namespace=ml",
                &format!("--for=condition={condition}"),
            ]);
        }
        let requests = scene.plane.raymesh_requests().len();
        scene.let_time_pass();
        assert_eq!(written_since(&scene.plane, requests), [""; 0]);
        assert_eq!(events(), first_events);
    });
}

#[test]
fn the_server_needs_permission_to_list_rayjobs_and_doctor_does_not() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        let proxy = Proxy::install(&plane);
        proxy.inject(&["/rayjobs?"], Fault::Refuse(403));
        let kubeconfig = plane.kubeconfig("raymesh");
        let mut serve = Raymesh::command(&[
            "serve",
            "--listen=127.0.0.1:0",
            "--admin-listen=127.0.0.1:0",
        ]);
        let replica = Process::start(
            sandbox.folder(),
            "raymesh",
            serve.args(["--kubeconfig", &kubeconfig]),
        );
        let first_report = || {
            replica
                .log_lines()
                .into_iter()
                .find(|line| line["kind"] == "RayJob")
        };
        let report = until("a log line about RayJobs", first_report, Option::is_some).unwrap();
        assert_eq!(report["message"], "a watch broke; retrying");

        let ran = Raymesh::run(&["doctor", "--kubeconfig", &kubeconfig], b"");
        assert!(ran.status != 2 && ran.stderr.contains("rayjobs"), "{ran:?}");
    });
}

/// Each small body decodes to megabytes, and names a Namespace that only the API server could know.
#[test]
fn requests_that_wait_for_the_api_server_take_bounded_memory() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        let proxy = Proxy::install(&plane);
        let replica = Raymesh::start(&plane, "raymesh", &[]);
        let mut pod = manifest("examples/review.json");
        pod["request"]["namespace"] = "unknown-NUMBER".into();
        let mut groups = pod.clone();
        pod["request"]["object"]["spec"]["initContainers"] =
            json!([{"env": vec![json!({}); 38_000]}]);
        groups["request"]["kind"] = json!({"group": "ray.io", "kind": "RayCluster"});
        let group = json!({"template": {"spec": {"containers": [{}]}}});
        groups["request"]["object"] = json!({"spec": {"workerGroupSpecs": vec![group; 1000]}});

        let before = replica.process.memory_mib("VmHWM");
        for (route, review) in [("/mutate", pod), ("/validate", groups)] {
            let (read, body) = (["/namespaces/unknown"], review.to_string());
            let earlier = proxy.requests(&read).len();
            proxy.inject(&read, Fault::Hang);
            std::thread::scope(|scope| {
                // Each has a namespace of its own, since those of one would take turns.
                for number in 0..60 {
                    let (replica, body) = (&replica, body.replace("NUMBER", &number.to_string()));
                    scope.spawn(move || replica.post(route, body.as_bytes()));
                }
                until(
                    "a read to hang",
                    || proxy.requests(&read).len(),
                    |&count| count > earlier,
                );
                // This is time for the other requests to pile up.
                std::thread::sleep(Duration::from_secs(3));
                proxy.clear();
            });
            // These are the main thread, one each for admission, the watches and the controller, and the lane's two.
            let threads = replica.process.threads();
            assert!(threads <= 6, "{route}: {threads} threads");
            let growth = replica.process.memory_mib("VmHWM") - before;
            assert!(growth < 96.0, "{route}: {growth} MiB");
        }
    });
}
