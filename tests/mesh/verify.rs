//! `raymesh verify`, on healthy clusters and on broken ones.

use rig::objects::{items, name, text};
use rig::{Kind, Ran, Raymesh, eventually, until};
use serde_json::{Value, json};

use crate::scene::{
    Nodes, SHORT_DRAIN, Scene, Setup, annotated, at_l7, cluster, with_token, with_workers,
};

#[test]
fn a_healthy_cluster_is_verified_with_a_teams_own_rights() {
    Scene::run(|scene| {
        let closed = annotated(
            annotated(with_token(cluster()), "access", "namespace"),
            "allow",
            "gw/ingress",
        );
        let nodes = scene.launch(&with_workers(closed, 2));
        scene.await_reason("demo", "InPlace");
        let as_team = |rules: &str, arguments: &[&str]| {
            scene
                .node
                .plane
                .apply("ml", &include_str!("team.yaml").replace("RULES", rules));
            let kubeconfig = scene.node.plane.kubeconfig_of("ml", "team");
            Raymesh::run(
                &[
                    &[
                        "verify",
                        "demo",
                        "--namespace=ml",
                        "--kubeconfig",
                        &kubeconfig,
                    ],
                    arguments,
                ]
                .concat(),
                b"",
            )
        };
        let may = |subresources: &str| {
            format!(
                "[{{apiGroups: [''], resources: [pods, {subresources}], verbs: [get, list, create]}}]"
            )
        };
        let status = |ran: &Ran| (ran.status, ran.stdout.clone() + &ran.stderr);

        until(
            "no exec",
            || status(&as_team(&may("pods/proxy"), &[])),
            |(code, said)| *code == 2 && said.contains("cannot exec"),
        );
        until(
            "no proxy",
            || status(&as_team(&may("pods/exec"), &[])),
            |(code, said)| *code == 2 && said.contains("pods/proxy"),
        );
        let rights = may("pods/exec, pods/proxy");
        let (_, table) = until(
            "a verdict",
            || status(&as_team(&rights, &["--workers=1"])),
            |(code, _)| *code == 0,
        );
        println!("{table}");
        assert!(table.contains("a sample of 2 of its 3 nodes") && table.contains("Verified"));

        let ran = as_team(&rights, &["--output=json"]);
        let evidence: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!((ran.status, text(&evidence["verdict"])), (0, "verified"));
        let each = |list: &str, pointer: &str| {
            Vec::from_iter(
                items(&evidence[list])
                    .iter()
                    .map(|item| text(item.pointer(pointer).unwrap())),
            )
        };
        assert_eq!(
            each("nodes", "/certificate/identity"),
            ["spiffe://cluster.local/ns/ml/sa/default"; 3]
        );
        // The head calls two ports of each worker, and each worker three of the head.
        assert_eq!(each("connections", "/outcome"), ["mtls"; 10]);
        assert_eq!(each("servers", "/sourceAddress"), ["127.0.0.6"; 3]);
        assert_eq!(each("servers", "/lateServer"), ["held"; 3]);
        assert_eq!(each("plaintext", "/outcome"), ["refused"; 8]);
        let access = json!({"rayPorts": ["ml"], "dashboard": ["gw/ingress", "ml"], "policies": ["DENY ml/demo-mesh"]});
        assert_eq!(evidence["access"], access);

        await_the_probes_end(scene, &nodes);
        let missing = Raymesh::run(
            &[
                "verify",
                "other",
                "--kubeconfig",
                &scene.node.plane.kubeconfig("admin"),
            ],
            b"",
        );
        assert_eq!(
            status(&missing),
            (
                2,
                "raymesh: no head of a RayCluster other runs in namespace default\n".to_owned()
            )
        );
    });
}

fn await_the_probes_end(scene: &Scene, nodes: &Nodes) {
    for pod in nodes.all() {
        let processes = || {
            scene
                .node
                .exec(pod, "ray", &["sh", "-c", "cat /proc/[0-9]*/cmdline"])
                .unwrap_or_else(|partial| partial)
        };
        until(
            "the probe to end",
            || processes().contains("raymesh verify"),
            |is_left| !is_left,
        );
    }
}

#[test]
fn each_fault_is_named_at_l7() {
    each_fault_is_named(&at_l7(cluster()));
}

#[test]
fn each_fault_is_named_at_mtls() {
    each_fault_is_named(&cluster());
}

fn each_fault_is_named(cluster: &Value) {
    Scene::run_on(&Setup::with_istio(&[SHORT_DRAIN]), |scene| {
        let (plane, api) = (&scene.node.plane, &scene.api);
        let restart = || {
            plane.kubectl(&[
                "delete",
                "pods",
                "--namespace=ml",
                "--selector=ray.io/cluster=demo",
            ]);
            scene.nodes("demo", 1)
        };
        let mut nodes = scene.launch(cluster);
        await_verdict(scene, 0, "Verified");

        let hide = "{egress: [{hosts: [./*, ~ml/demo-mesh.ml.svc.cluster.local, istio-system/*, default/*]}]}";
        for (group, kind, spec, cause) in [
            (
                "security",
                "PeerAuthentication",
                "{mtls: {mode: PERMISSIVE}}",
                "accepts plaintext",
            ),
            (
                "security",
                "AuthorizationPolicy",
                "{action: DENY, rules: [{to: [{operation: {paths: [/api/jobs*]}}]}]}",
                "DENY ml/fault",
            ),
            (
                "networking",
                "DestinationRule",
                "{host: demo-mesh, trafficPolicy: {tls: {mode: DISABLE}}}",
                "which has no TLS",
            ),
            // raymesh takes its chain away here, so the cause comes from the status.
            ("networking", "Sidecar", hide, "Sidecar ml/fault excludes"),
        ] {
            plane.apply("ml", &format!("{{apiVersion: {group}.istio.io/v1, kind: {kind}, metadata: {{name: fault}}, spec: {spec}}}"));
            let table = await_verdict(scene, 1, cause);
            assert!(
                kind != "PeerAuthentication" || !table.contains("refused"),
                "{table}"
            );
            plane.kubectl(&["delete", kind, "fault", "--namespace=ml"]);
            if kind != "PeerAuthentication" {
                nodes = restart();
            }
            await_verdict(scene, 0, "Verified");
        }

        // istiod reads no object that is labelled for another revision, and raymesh keeps a label that others add.
        api.patch(
            Kind::ENVOY_FILTER,
            "demo-mesh",
            &json!({"metadata": {"labels": {"istio.io/rev": "other"}}}),
        );
        assert_fails_because(scene, &nodes, "istiod ignores it");
        api.patch(
            Kind::ENVOY_FILTER,
            "demo-mesh",
            &json!({"metadata": {"labels": {"istio.io/rev": null}}}),
        );
        nodes = restart();
        await_verdict(scene, 0, "Verified");

        let eds = "PILOT_ENABLE_EDS_FOR_HEADLESS_SERVICES";
        plane.kubectl(&[
            "set",
            "env",
            "deployment/istiod",
            "--namespace=istio-system",
            &format!("{eds}=true"),
        ]);
        assert_fails_because(scene, &nodes, eds);
        let kubeconfig = plane.kubeconfig("admin");
        let doctor = || {
            Raymesh::run(
                &["doctor", "--output=json", "--kubeconfig", &kubeconfig],
                b"",
            )
            .stdout
        };
        until("doctor to name the setting too", doctor, |report| {
            report.contains(eds)
        });
    });
}

/// Runs a command of the CLI on the namespace `ml`.
pub fn raymesh(scene: &Scene, arguments: &[&str]) -> Ran {
    let kubeconfig = scene.node.plane.kubeconfig("admin");
    let place = ["--namespace=ml", "--kubeconfig", &kubeconfig];
    Raymesh::run(&[arguments, &place].concat(), b"")
}

/// Returns the table.
#[track_caller]
pub fn await_verdict(scene: &Scene, status: i32, words: &str) -> String {
    eventually(words, || {
        let ran = raymesh(scene, &["verify", "demo"]);
        if ran.status == status && ran.stdout.contains(words) {
            Ok(ran.stdout)
        } else {
            Err(ran.stdout + &ran.stderr)
        }
    })
}

#[track_caller]
fn assert_fails_because(scene: &Scene, nodes: &Nodes, cause: &str) {
    let table = await_verdict(scene, 1, cause);
    println!("{table}");
    assert!(table.contains(name(&nodes.head)) && table.contains("FAILED"));
}
