//! What KubeRay 1.8's own resources and fields mean for a cluster.

use rig::objects::label;
use rig::{Api, Kind, Sandbox};
use serde_json::{Value, json};

use crate::scene::{
    Scene, await_finding, await_pass, await_reason, cluster, made_by, names, pods, ray_service,
    with_sidecars,
};

#[test]
fn each_resource_and_field_is_read_as_the_operator_reads_it() {
    Sandbox::test(|sandbox| {
        Scene::with_istio(sandbox, &["--prefer-l7"]).side_by_side(&[
            ("job", &|api| {
                is_warned_at_l7(
                    api,
                    Kind::RAY_JOB,
                    &job("python train_lightgbm.py"),
                    "LightGBM",
                );
            }),
            ("service", &a_serve_config_names_vllm),
            ("cron", &a_cron_job_is_checked),
            ("idle", &an_idle_cluster_is_suspended),
            ("elsewhere", &a_cluster_that_runs_elsewhere_gets_nothing),
        ]);
    });
}

fn job(entrypoint: &str) -> Value {
    let spec =
        json!({"entrypoint": entrypoint, "rayClusterSpec": with_sidecars(cluster("", 1))["spec"]});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "owner"}, "spec": spec})
}

/// The RayCluster that KubeRay makes of the `owner` does not name the software, which chooses no level.
fn is_warned_at_l7(api: &Api, kind: Kind, owner: &Value, software: &str) {
    api.create(kind, owner);
    let name = made_by(api, "owner");
    for pod in pods(api, &name, 2) {
        assert_eq!(label(&pod, "raymesh.dev/level"), "l7");
    }
    await_finding(api, &name, "RM024");
    assert!(
        api.get(Kind::RAY_MESH, &name)["status"]["findings"]
            .to_string()
            .contains(software)
    );
}

fn a_serve_config_names_vllm(api: &Api) {
    let mut service = ray_service("owner", 1);
    service["spec"]["serveConfigV2"] =
        "applications: [{import_path: 'app:model', runtime_env: {pip: [vllm]}}]".into();
    is_warned_at_l7(api, Kind::RAY_SERVICE, &service, "vLLM");
}

fn a_cron_job_is_checked(api: &Api) {
    let apply = |port: &str| {
        let mut spec = job("true")["spec"].take();
        spec["rayClusterSpec"]["headGroupSpec"]["rayStartParams"] =
            json!({"node-manager-port": port});
        let spec = json!({"schedule": "0 * * * *", "jobTemplate": {"spec": spec}});
        let cron_job = json!({"apiVersion": "ray.io/v1", "kind": "RayCronJob", "metadata": {"name": "a"}, "spec": spec});
        api.call("POST", Kind::RAY_CRON_JOB, "?dryRun=All", &cron_job)
    };
    apply("7000").unwrap();
    assert!(
        apply("15001")
            .unwrap_err()
            .contains("RM001 spec.jobTemplate.spec.rayClusterSpec.headGroupSpec")
    );
}

fn an_idle_cluster_is_suspended(api: &Api) {
    let mut manifest = cluster("example", 1);
    manifest["spec"]["idleSuspend"] = true.into();
    api.create(Kind::RAY_CLUSTER, &manifest);
    await_reason(api, "example", "Suspended");
}

fn a_cluster_that_runs_elsewhere_gets_nothing(api: &Api) {
    let mut manifest = cluster("remote", 1);
    manifest["spec"]["managedBy"] = "kueue.x-k8s.io/multikueue".into();
    api.create(Kind::RAY_CLUSTER, &manifest);
    // The controller comes to this later cluster after the first.
    api.create(Kind::RAY_CLUSTER, &cluster("local", 0));
    await_pass(api, "local");
    assert_eq!(names(api, Kind::RAY_MESH), ["local"]);
    assert_eq!(names(api, Kind::SERVICE), ["local-head-svc", "local-mesh"]);
}
