//! `raymesh doctor` and the controller judge a cluster alike, and `doctor` reads what the controller may not.

use std::collections::BTreeSet;

use rig::verdicts::codes;
use rig::{Istio, Kind, KubeRay, Ran, Raymesh, Sandbox, until};
use serde_json::json;

use crate::scene::{
    Scene, at_level, await_coverage, await_event, await_finding, await_reason, chart, cluster,
    finding_codes, made_by, operator_pod, peer_authentication, pods, ray_service, run_pods,
    with_sidecars,
};

#[test]
fn without_the_envoy_filter_crd_it_reports_what_the_status_does() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        Istio::install_crds(&scene.plane);
        scene
            .plane
            .kubectl(&["delete", "crd", "envoyfilters.networking.istio.io"]);
        scene.install_raymesh();
        let api = &scene.api;

        // Each of these settings needs a peer chain.
        let mut manifest = at_level("mtls", 1);
        let workers = &mut manifest["spec"]["workerGroupSpecs"][0];
        workers["maxReplicas"] = 2.into();
        workers["rayStartParams"] = json!({"node-manager-port": "0"});
        let ray = &mut workers["template"]["spec"]["containers"][0];
        ray["resources"]["limits"]["nvidia.com/gpu"] = "1".into();
        ray["env"] = json!([{"name": "RAY_SERVE_THROUGHPUT_OPTIMIZED", "value": "1"}]);
        api.create(Kind::RAY_CLUSTER, &manifest);
        run_pods(api, "example", 2);
        await_coverage(api, "example", "EnvoyFiltersUnavailable");
        for code in ["RM044", "RM046", "RM064"] {
            await_finding(api, "example", code);
        }

        let kubeconfig = scene.plane.kubeconfig("admin");
        let reported = Raymesh::run(
            &["doctor", "--output=json", "--kubeconfig", &kubeconfig],
            b"",
        )
        .findings();
        let in_the_status = finding_codes(api, "example");
        assert_eq!(
            BTreeSet::from_iter(codes(&reported)),
            in_the_status
                .iter()
                .map(String::as_str)
                .collect::<BTreeSet<_>>()
        );
    });
}

#[test]
fn it_fails_for_a_cluster_that_admission_only_warned_of() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        let mut bypassing = with_sidecars(cluster("example", 0));
        bypassing["spec"]["headGroupSpec"]["template"]["metadata"] =
            json!({"annotations": {"traffic.sidecar.istio.io/excludeInboundPorts": "6379"}});
        api.create(Kind::RAY_CLUSTER, &bypassing);
        run_pods(api, "example", 1);
        await_reason(api, "example", "SidecarBypassed");
        assert_eq!(
            api.get(Kind::RAY_MESH, "example")["status"]["findings"][0]["severity"],
            "error"
        );

        let ran = doctor(&scene.plane.kubeconfig("admin"), &[]);
        let findings = ran.findings();
        assert!(
            ran.status == 1 && codes(&findings).iter().all(|code| *code == "RM035"),
            "{ran:?}"
        );
    });
}

#[test]
fn it_finds_a_relabelled_operator_and_reads_its_config() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        api.create(Kind::PEER_AUTHENTICATION, &peer_authentication("STRICT"));
        api.create(Kind::RAY_SERVICE, &ray_service("shop", 0));
        let cluster = made_by(api, "shop");
        let kubeconfig = scene.plane.kubeconfig("admin");
        let doctor = || {
            Raymesh::run(
                &["doctor", "--output=json", "--kubeconfig", &kubeconfig],
                b"",
            )
        };
        assert!(doctor().stderr.contains("no Pod has its labels"));

        let system = scene.plane.mesh_namespace("ray-system");
        let mut operator = operator_pod();
        operator["metadata"]["labels"] = json!({"app.kubernetes.io/name": "kuberay-operator", "app.kubernetes.io/component": "ray-controller"});
        operator["spec"]["containers"][0]["args"] = json!(["--use-kubernetes-proxy"]);
        system.create(Kind::POD, &operator);
        await_reason(api, &cluster, "OperatorOutsideMesh");
        system.delete(Kind::POD, "operator");
        await_reason(api, &cluster, "HeadNotReady");

        operator["metadata"]["name"] = "configured".into();
        operator["spec"]["volumes"] =
            json!([{"name": "config", "configMap": {"name": "operator"}}]);
        let manager = &mut operator["spec"]["containers"][0];
        manager["args"] = json!(["--config", "/etc/kuberay/config.yaml"]);
        manager["volumeMounts"] = json!([{"name": "config", "mountPath": "/etc/kuberay"}]);
        system.create(Kind::POD, &operator);
        let without_config = doctor();
        assert!(
            without_config.findings().is_empty()
                && without_config.stderr.contains("the --config of")
        );

        let data = json!({"config.yaml": "kind: Configuration\nuseKubernetesProxy: true"});
        system.create(
            Kind::CONFIG_MAP,
            &json!({"metadata": {"name": "operator"}, "data": data}),
        );
        assert_eq!(codes(&doctor().findings()), ["RM065"]);
    });
}

/// Gives the ServiceAccount `ml/team` Kubernetes' `view` role and KubeRay's resources in `ml`, and returns its kubeconfig.
fn team_kubeconfig(scene: &Scene) -> String {
    for command in [
        "create serviceaccount team",
        "create role ray --verb=get,list --resource=rayclusters,rayjobs,rayservices",
        "create rolebinding ray --role=ray --serviceaccount=ml:team",
        "create rolebinding view --clusterrole=view --serviceaccount=ml:team",
    ] {
        scene.plane.kubectl(&Vec::from_iter(
            command.split(' ').chain(["--namespace=ml"]),
        ));
    }
    let kubeconfig = scene.plane.kubeconfig_of("ml", "team");
    scene.plane.kubectl(&[
        "--kubeconfig",
        &kubeconfig,
        "config",
        "set-context",
        "--current",
        "--namespace=ml",
    ]);
    kubeconfig
}

/// Runs `doctor`, which must never print the `Debug` form of an error.
#[track_caller]
fn doctor(kubeconfig: &str, flags: &[&str]) -> Ran {
    let ran = Raymesh::run(
        &[
            &["doctor", "--output=json", "--kubeconfig", kubeconfig],
            flags,
        ]
        .concat(),
        b"",
    );
    assert!(
        !ran.stderr.contains(['{', '}']) && !ran.stdout.contains("Some("),
        "{ran:?}"
    );
    ran
}

#[test]
fn a_team_can_use_it_with_permissions_in_one_namespace() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        Istio::install_crds(&scene.plane);
        let (admin, team) = (scene.plane.kubeconfig("admin"), team_kubeconfig(&scene));
        scene.api.create(Kind::RAY_CLUSTER, &cluster("old", 0));
        pods(&scene.api, "old", 1);
        until(
            "the team's permissions",
            || doctor(&team, &[]),
            |ran| ran.status != 2,
        );
        for kubeconfig in [&admin, &team] {
            let findings = doctor(kubeconfig, &[]).findings();
            assert!(
                findings[0]["message"]
                    .as_str()
                    .unwrap()
                    .starts_with("raymesh is not installed"),
                "{findings:?}"
            );
        }

        scene.install_raymesh();
        let api = &scene.api;
        let roles = chart(&["--show-only=templates/rbac.yaml"]);
        let viewer = roles
            .iter()
            .find(|object| object["metadata"]["name"] == "raymesh-view")
            .unwrap();
        scene.plane.apply("ml", &viewer.to_string());
        await_reason(api, "old", "NotAdopted");
        // This Event is on a RayMesh that the same reconcile created.
        await_event(&scene, "ml", "raymesh/old", "NotAdopted");
        api.patch(
            Kind::RAY_CLUSTER,
            "old",
            &json!({"spec": {"suspend": true}}),
        );
        await_reason(api, "old", "Suspended");

        api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
        await_reason(api, "example", "HeadNotReady");
        let strictly = || doctor(&team, &["--require-ready"]);
        let starting = until("the status", strictly, |ran| {
            ran.stderr
                .contains("ml/example is not Ready (HeadNotReady)")
        });
        assert_eq!(
            (starting.status, doctor(&team, &[]).status),
            (1, 0),
            "{starting:?}"
        );
        run_pods(api, "example", 1);
        for kubeconfig in [&admin, &team] {
            until(
                "every cluster to be Ready",
                || doctor(kubeconfig, &["--require-ready"]),
                |ran| ran.status == 0,
            );
        }

        // The team cannot read this policy, so only the controller's status can tell it of the fault.
        let root = scene.plane.namespace("istio-system", json!({}));
        root.create(Kind::PEER_AUTHENTICATION, &peer_authentication("DISABLE"));
        until("the finding", strictly, |ran| {
            ran.status == 1 && codes(&ran.findings()).contains(&"RM066")
        });

        for (kubeconfig, namespace, cause) in [
            (&team, "default", "cannot list resource \"rayclusters\""),
            (&admin, "misspelt", "\"misspelt\" not found"),
        ] {
            let refused = doctor(kubeconfig, &["--namespace", namespace]);
            assert!(
                refused.status == 2 && refused.stderr.contains(cause),
                "{refused:?}"
            );
        }
    });
}
