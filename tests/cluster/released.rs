//! The released variables and flags of the commands that need a cluster. Every other scenario gives `serve`
//! its flags.

use std::net::TcpStream;

use rig::objects::text;
use rig::verdicts::codes;
use rig::{Http, Kind, KubeRay, Process, Ran, Raymesh, Sandbox, eventually, until};
use serde_json::{Value, json};

use crate::scene::{Scene, await_reason, cluster, with_sidecars};

#[test]
fn serve_takes_each_released_variable() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Raymesh::install_crd(&plane);
        plane.mesh_namespace("ml");
        let start = |name: &str, variables: &[(&str, &str)]| {
            let mut serve = Raymesh::command(&["serve"]);
            serve.envs([
                ("RAYMESH_TLS_CERT", &plane.pki.cert),
                ("RAYMESH_TLS_KEY", &plane.pki.key),
            ]);
            Process::start(
                sandbox.folder(),
                name,
                serve.envs(variables.iter().copied()),
            )
        };
        let http = Http::new(Some(&plane.pki));
        let await_readiness = |port: u16, status: u16| {
            let ask = || http.send("GET", &format!("http://127.0.0.1:{port}/readyz"), &[], b"");
            until(
                "its readiness",
                ask,
                |answer| matches!(answer, Ok((now, _)) if *now == status),
            )
            .unwrap();
        };
        let mut broken = cluster("example", 0);
        broken["spec"]["headGroupSpec"]["rayStartParams"] = json!({"node-manager-port": "15001"});
        let kind = json!({"group": "ray.io", "version": "v1", "kind": "RayCluster"});
        let request = json!({"uid": "1", "kind": kind, "namespace": "ml", "operation": "CREATE", "object": broken});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let validate = |port: u16| {
            let url = format!("https://127.0.0.1:{port}/validate");
            let (_, answer) = http.send("POST", &url, &[], review.to_string().as_bytes())?;
            Ok::<_, String>(serde_json::from_str::<Value>(&answer).unwrap()["response"].take())
        };

        let live = start(
            "live",
            &[
                ("RAYMESH_KUBECONFIG", &plane.kubeconfig("raymesh")),
                ("RAYMESH_LISTEN", "127.0.0.1:9443"),
                ("RAYMESH_ADMIN_LISTEN", "127.0.0.1:9080"),
                ("RAYMESH_ENFORCEMENT", "warn"),
                ("RAYMESH_SHUTDOWN_DELAY_SECONDS", "0"),
                ("RAYMESH_LOG_LEVEL", "off"),
            ],
        );
        await_readiness(9080, 200);
        let lenient = validate(9443).unwrap();
        assert!(
            lenient["allowed"] == true && text(&lenient["warnings"][0]).starts_with("RM001"),
            "{lenient}"
        );
        assert_eq!(live.log(), "");

        // This one has the default addresses.
        let facts = sandbox.write("facts.json", broken.to_string());
        let _guarded = start(
            "guarded",
            &[
                ("RAYMESH_STANDALONE", &facts),
                ("RAYMESH_CLIENT_CA", &plane.pki.ca),
            ],
        );
        await_readiness(8080, 200);
        assert!(TcpStream::connect("127.0.0.1:8443").is_ok() && validate(8443).is_err());

        // The default delay would keep it serving for five seconds.
        let asked = std::time::Instant::now();
        live.signal("TERM");
        eventually("it to stop", || {
            validate(9443).err().ok_or("it answers".to_owned())
        });
        assert!(asked.elapsed().as_secs() < 5);
    });
}

#[test]
fn doctor_verify_and_uninstall_take_each_released_flag_and_variable() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::with_istio(sandbox, &[]);
        let mut misspelt = with_sidecars(cluster("example", 0));
        misspelt["metadata"]["annotations"] = json!({"raymesh.dev/levle": "l7"});
        scene.api.create(Kind::RAY_CLUSTER, &misspelt);
        await_reason(&scene.api, "example", "HeadNotReady");

        let kubeconfig = scene.plane.kubeconfig("admin");
        let run = |arguments: &[&str], variables: &[(&str, &str)]| -> Ran {
            let mut command = Raymesh::command(arguments);
            command
                .env("RAYMESH_KUBECONFIG", &kubeconfig)
                .envs(variables.iter().copied());
            command.output().unwrap().into()
        };
        let plain = run(&["doctor"], &[]);
        assert!(
            plain.status == 0 && plain.stdout.contains("warning[RM023]"),
            "{plain:?}"
        );
        for (flag, variable, value, status, words) in [
            (
                "--fail-on=warning",
                "RAYMESH_FAIL_ON",
                "warning",
                1,
                "RM023",
            ),
            (
                "--require-ready",
                "RAYMESH_REQUIRE_READY",
                "true",
                1,
                "RM023",
            ),
            ("-ndefault", "RAYMESH_NAMESPACE", "default", 0, "0 warnings"),
            (
                "-osarif",
                "RAYMESH_OUTPUT",
                "sarif",
                0,
                r#""ruleId": "RM023""#,
            ),
        ] {
            for ran in [
                run(&["doctor", flag], &[]),
                run(&["doctor"], &[(variable, value)]),
            ] {
                assert!(
                    ran.status == status && ran.stdout.contains(words),
                    "{flag}: {ran:?}"
                );
            }
        }
        let isolating = run(
            &["doctor", "-ojson"],
            &[("RAYMESH_DEFAULT_ACCESS", "cluster")],
        );
        assert!(
            codes(&isolating.findings()).contains(&"RM090"),
            "{isolating:?}"
        );

        // No container runs here, so `verify` gets only as far as the cluster's Pods.
        let verify = [
            "verify",
            "example",
            "--output=json",
            "--workers=1",
            "--timeout=30",
        ];
        let elsewhere = run(&verify, &[]);
        for found in [
            run(&[&verify[..], &["-n", "ml"]].concat(), &[]),
            run(&verify, &[("RAYMESH_NAMESPACE", "ml")]),
        ] {
            assert!(
                elsewhere.stderr.contains("default") && !found.stderr.contains("default"),
                "{elsewhere:?} {found:?}"
            );
        }

        scene.replicas.clear();
        assert_eq!(run(&["uninstall"], &[]).status, 0);
        assert_eq!(scene.api.get(Kind::RAY_MESH, "example"), Value::Null);
    });
}
