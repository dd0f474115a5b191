//! What `kubectl apply` and `raymesh doctor` print.

use rig::objects::text;
use rig::verdicts::{self, codes};
use rig::{Istio, Kind, KubeRay, Raymesh, Sandbox, until};
use serde_json::json;

use crate::scene::{Scene, await_reason, cluster, pods, scale, with_sidecars};

#[test]
fn kubectl_prints_what_check_finds() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        Istio::install_crds(&scene.plane);
        let mut old = with_sidecars(cluster("old", 0));
        old["spec"]["workerGroupSpecs"][0]["rayStartParams"] =
            json!({"node-manager-port": "15001"});
        old["metadata"]["annotations"] = json!({"raymesh.dev/level": "l7"});
        scene.api.create(Kind::RAY_CLUSTER, &old);
        scene.install_raymesh();

        for (case, version) in verdicts::cases()
            .iter()
            .flat_map(|case| [(case, "ray.io/v1\""), (case, "ray.io/v1alpha1\"")])
        {
            let file = sandbox.write(
                "case.json",
                case.manifest.to_string().replace("ray.io/v1\"", version),
            );
            let applied = scene
                .plane
                .kubectl_command()
                .args([
                    "apply",
                    "-n",
                    "ml",
                    "--dry-run=server",
                    "--validate=false",
                    "-f",
                    &file,
                ])
                .output()
                .unwrap();
            let printed = String::from_utf8_lossy(&applied.stderr);
            let checked = Raymesh::run(&["check", "--output=json", &file], b"");
            assert_eq!(
                applied.status.success(),
                checked.status == 0,
                "{}: {printed}",
                case.name
            );
            assert_eq!(
                printed.matches("RM0").count(),
                checked.findings().len(),
                "{}: {printed}",
                case.name
            );
            for finding in checked.findings() {
                let line = ["code", "path", "message", "fix"]
                    .map(|field| text(&finding[field]).to_owned());
                assert!(
                    printed.contains(&format!("{} {}: {} {}", line[0], line[1], line[2], line[3])),
                    "{printed}"
                );
            }
        }

        // It was there first, so it is reported, and can still be scaled and removed.
        await_reason(&scene.api, "old", "Invalid");
        scale(&scene.api, "old", 1);
        pods(&scene.api, "old", 2);
        scene.api.patch(
            Kind::RAY_CLUSTER,
            "old",
            &json!({"spec": {"suspend": true}}),
        );
        scene.api.delete(Kind::RAY_CLUSTER, "old");
    });
}

#[test]
fn doctor_finds_each_fault() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        Istio::install_crds(&scene.plane);
        let kubeconfig = scene.plane.kubeconfig("admin");
        let doctor = |flags: &[&str]| {
            Raymesh::run(
                &[
                    &["doctor", "--output=json", "--kubeconfig", &kubeconfig],
                    flags,
                ]
                .concat(),
                b"",
            )
        };
        scene.api.create(Kind::RAY_CLUSTER, &cluster("old", 0));
        pods(&scene.api, "old", 1);
        let before = doctor(&[]);
        assert_eq!(
            (before.status, codes(&before.findings())),
            (1, vec!["RM070", "RM060"])
        );

        scene.install_raymesh();
        let root = scene.plane.namespace("istio-system", json!({}));
        let well = doctor(&["--namespace=istio-system"]);
        assert_eq!((well.status, well.findings().len()), (0, 0));

        let pod = |name: &str, labels, images: &[(&str, &str)]| {
            let containers: Vec<_> = images
                .iter()
                .map(|(name, image)| json!({"name": name, "image": image}))
                .collect();
            json!({"metadata": {"name": name, "labels": labels}, "spec": {"containers": containers}})
        };
        root.create(
            Kind::POD,
            &pod(
                "istiod",
                json!({"app": "istiod"}),
                &[("discovery", "istio/pilot:1.21.0-distroless")],
            ),
        );
        let labels = json!({"app.kubernetes.io/component": "kuberay-operator"});
        root.create(
            Kind::POD,
            &pod(
                "operator",
                labels,
                &[("manager", "operator"), ("istio-proxy", "proxy")],
            ),
        );
        scene
            .plane
            .apply("istio-system", include_str!("narrow-policies.yaml"));
        let spec = json!({"entrypoint": "true", "rayClusterSpec": cluster("", 0)["spec"]});
        scene.api.create(
            Kind::RAY_JOB,
            &json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "job"}, "spec": spec}),
        );
        until(
            "its head",
            || scene.api.list(Kind::POD, "ray.io/node-type=head").len(),
            |count| *count == 2,
        );
        assert_eq!(
            codes(&doctor(&["--namespace=ml"]).findings()),
            [
                "RM071", "RM062", "RM072", "RM073", "RM087", "RM074", "RM060"
            ]
        );

        let mended = "defaultConfig:\n  runtimeValues:\n    envoy.reloadable_features.sanitize_te: \"false\"";
        scene.plane.kubectl(&[
            "create",
            "configmap",
            "istio",
            "-n",
            "istio-system",
            &format!("--from-literal=mesh={mended}"),
        ]);
        assert!(!codes(&doctor(&[]).findings()).contains(&"RM071"));

        let elsewhere = doctor(&["--istio-namespace=istio-config"]).findings();
        assert_eq!(
            [&elsewhere[0]["code"], &elsewhere[0]["fix"]],
            ["RM093", "Give raymesh --istio-namespace=istio-system."]
        );
    });
}
