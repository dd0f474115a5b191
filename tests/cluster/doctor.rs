//! `raymesh doctor` and the controller judge a cluster alike, and `doctor` reads what the controller may not.

use std::collections::BTreeSet;

use rig::verdicts::codes;
use rig::{Istio, Kind, KubeRay, Raymesh, Sandbox};
use serde_json::json;

use crate::scene::{
    Scene, at_level, await_coverage, await_finding, await_reason, finding_codes, made_by, operator_pod,
    peer_authentication, ray_service, run_pods,
};

#[test]
fn without_the_envoy_filter_crd_it_reports_what_the_status_does() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        Istio::install_crds(&scene.plane);
        scene.plane.kubectl(&["delete", "crd", "envoyfilters.networking.istio.io"]);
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
        let reported =
            Raymesh::run(&["doctor", "--output=json", "--kubeconfig", &kubeconfig], b"").findings();
        let in_the_status = finding_codes(api, "example");
        assert_eq!(
            BTreeSet::from_iter(codes(&reported)),
            in_the_status.iter().map(String::as_str).collect::<BTreeSet<_>>()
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
        let doctor = || Raymesh::run(&["doctor", "--output=json", "--kubeconfig", &kubeconfig], b"");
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
        operator["spec"]["volumes"] = json!([{"name": "config", "configMap": {"name": "operator"}}]);
        let manager = &mut operator["spec"]["containers"][0];
        manager["args"] = json!(["--config", "/etc/kuberay/config.yaml"]);
        manager["volumeMounts"] = json!([{"name": "config", "mountPath": "/etc/kuberay"}]);
        system.create(Kind::POD, &operator);
        let without_config = doctor();
        assert!(without_config.findings().is_empty() && without_config.stderr.contains("the --config of"));

        let data = json!({"config.yaml": "kind: Configuration\nuseKubernetesProxy: true"});
        system.create(Kind::CONFIG_MAP, &json!({"metadata": {"name": "operator"}, "data": data}));
        assert_eq!(codes(&doctor().findings()), ["RM065"]);
    });
}
