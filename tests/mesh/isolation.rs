//! `raymesh.dev/access`: who is refused, and that all of Ray's own work still passes.

use rig::objects::{condition, items, text};
use rig::{Api, Kind, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::parts::Checks;
use crate::scene::{
    Nodes, OPERATOR, RAY_WITH_TORCH, Scene, Setup, annotated, at_level, cluster, ip, on_ray,
    with_workers,
};
use crate::serving::{await_serving, start_upgrade};

#[test]
fn closed_clusters_work_at_mtls() {
    closed_clusters_work("mtls");
}

#[test]
fn closed_clusters_work_at_l7() {
    closed_clusters_work("l7");
}

/// The idle Pods from which a cluster is called.
struct Callers {
    /// In a namespace that nothing lets in.
    stranger: Value,
    /// In the cluster's namespace, under another ServiceAccount.
    neighbour: Value,
    guest: Value,
}

/// Runs everything twice: in a mesh without policies, and beside a default-deny policy with the ALLOW of the docs.
fn closed_clusters_work(level: &str) {
    Sandbox::node_test(|sandbox| {
        // Policies must not depend on the usual trust domain.
        let scene = Scene::start(
            sandbox,
            &Setup::with_istio(&["meshConfig.trustDomain=corp.example"]),
        );
        scene.install_raymesh(&[&format!("operators={{{OPERATOR}}}")]);
        scene.import_ray(RAY_WITH_TORCH);
        let (plane, api) = (&scene.node.plane, &scene.api);
        api.create(Kind::SERVICE_ACCOUNT, &json!({"metadata": {"name": "ray"}}));
        let client = |api: &Api| scene.client(api, "client", json!({}));
        let callers = Callers {
            stranger: client(&plane.mesh_namespace("other")),
            neighbour: client(api),
            guest: client(&plane.mesh_namespace("notebooks")),
        };
        Checks::together(|checks| {
            for has_default_deny in [false, true] {
                if has_default_deny {
                    let deny_all = json!({
                        "apiVersion": "security.istio.io/v1", "kind": "AuthorizationPolicy",
                        "metadata": {"name": "default-deny"}, "spec": {},
                    });
                    api.within("istio-system")
                        .create(Kind::AUTHORIZATION_POLICY, &deny_all);
                    scene.apply_example("allow-ray.yaml");
                }
                for access in ["namespace", "cluster"] {
                    let closed = |resource| {
                        let resource = annotated(at_level(level, resource), "access", access);
                        annotated(resource, "allow", "notebooks/default")
                    };
                    let mut run = |kind: &str, check: &dyn Fn()| {
                        checks.run(
                            &format!("{kind}, access {access}, default deny {has_default_deny}"),
                            || {
                                scene.remove_clusters();
                                check();
                            },
                        );
                    };
                    run("RayCluster", &|| {
                        a_ray_cluster_trains(&scene, &closed, &callers, access);
                    });
                    run("RayJob", &|| a_ray_job_succeeds(&scene, &closed));
                    run("RayService", &|| {
                        a_ray_service_is_upgraded(&scene, &closed, &callers.stranger);
                    });
                }
            }
        });
    });
}

fn a_ray_cluster_trains(
    scene: &Scene,
    closed: &dyn Fn(Value) -> Value,
    callers: &Callers,
    access: &str,
) {
    let nodes = scene.launch(&closed(as_ray(on_ray(
        RAY_WITH_TORCH,
        with_workers(cluster(), 2),
    ))));
    assert_isolated(scene, "demo");
    let status = scene.api.get(Kind::RAY_MESH, "demo");
    assert!(items(&status["status"]["findings"]).is_empty(), "{status}");
    only_the_invited_get_in(scene, &nodes, callers, access);
    scene.check(&nodes.head, &["work.tasks"]);
    scene.check(&nodes.head, &["train.ray_train", "120"]);
}

fn as_ray(mut cluster: Value) -> Value {
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        cluster.pointer_mut(group).unwrap()["template"]["spec"]["serviceAccountName"] =
            "ray".into();
    }
    cluster
}

fn only_the_invited_get_in(scene: &Scene, nodes: &Nodes, callers: &Callers, access: &str) {
    let worker = &nodes.workers[0];
    let (_server, random_port) = scene.serve_banner(worker, &["0"]);
    // A Service with a cluster IP gives every caller mTLS to that port, so that only a policy can refuse it.
    let selector =
        json!({"raymesh.dev/hostname": worker["metadata"]["labels"]["raymesh.dev/hostname"]});
    let port =
        json!({"name": "tcp", "port": 2525, "targetPort": random_port.parse::<u16>().unwrap()});
    let spec = json!({"selector": selector, "ports": [port]});
    scene.api.create(
        Kind::SERVICE,
        &json!({"metadata": {"name": "random"}, "spec": spec}),
    );
    scene.await_push(&[
        &callers.stranger,
        &callers.neighbour,
        &callers.guest,
        &nodes.head,
        worker,
    ]);

    let reached = |caller: &Value| {
        let answers = [
            (
                "dashboard",
                scene
                    .check(
                        caller,
                        &["net.get", "http://demo-head-svc.ml:8265/api/version"],
                    )
                    .starts_with("200"),
            ),
            (
                "client",
                scene.check(caller, &["net.grpc_answer", "demo-head-svc.ml:10001"]) == "answered",
            ),
            (
                "gcs",
                scene.check(caller, &["net.grpc_answer", "demo-head-svc.ml:6379"]) == "answered",
            ),
            (
                "random",
                scene.check(caller, &["net.echo", "random.ml", "2525"]) == "echoed",
            ),
        ];
        Vec::from_iter(
            answers
                .into_iter()
                .filter(|&(_, is_answered)| is_answered)
                .map(|(port, _)| port),
        )
    };
    let everything = ["dashboard", "client", "gcs", "random"];
    until(
        "a node to reach every port",
        || reached(&nodes.workers[1]),
        |ports| *ports == everything,
    );
    assert_eq!(
        reached(&callers.neighbour),
        if access == "namespace" {
            &everything[..]
        } else {
            &[]
        }
    );
    assert_eq!(reached(&callers.guest), ["dashboard", "client"]);

    let denials = || {
        nodes
            .all()
            .map(|pod| scene.sidecar(pod).policy_denials())
            .sum::<u64>()
    };
    let before = denials();
    assert_eq!(reached(&callers.stranger), [""; 0]);
    assert!(
        denials() >= before + 4,
        "something other than a policy refused the stranger"
    );
    assert_eq!(
        scene.check(&callers.stranger, &["net.echo", ip(worker), &random_port]),
        "refused"
    );

    scene.check(
        &callers.guest,
        &["work.submit_job", "http://demo-head-svc.ml:8265"],
    );
    scene.check(
        &callers.guest,
        &["work.through_ray_client", "ray://demo-head-svc.ml:10001"],
    );
    scene.api.delete(Kind::SERVICE, "random");
}

fn a_ray_job_succeeds(scene: &Scene, closed: &dyn Fn(Value) -> Value) {
    let submitter = json!({"name": "submitter", "image": "rayproject/ray:2.61.0"});
    let spec = json!({
        "entrypoint": "python /scripts/checks.py work.tasks",
        "rayClusterSpec": as_ray(cluster())["spec"],
        "submitterPodTemplate": {"spec": {"restartPolicy": "Never", "containers": [submitter], "serviceAccountName": "ray"}},
    });
    let job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "batch"}, "spec": spec});
    scene.api.create(Kind::RAY_JOB, &closed(job));
    let status = || scene.api.get(Kind::RAY_JOB, "batch")["status"].take();
    let ended = until("the job to end", status, |status| {
        status["endTime"].is_string()
    });
    assert_eq!(
        [&ended["jobDeploymentStatus"], &ended["jobStatus"]],
        ["Complete", "SUCCEEDED"]
    );
    assert_isolated(scene, text(&ended["rayClusterName"]));
    // `doctor` is given no flag, so it has to take `--operators` from the installed server.
    let doctor = Raymesh::run(
        &[
            "doctor",
            "--output=json",
            "--kubeconfig",
            &scene.node.plane.kubeconfig("admin"),
        ],
        b"",
    );
    assert!(doctor.findings().is_empty(), "{doctor:?}");
}

fn a_ray_service_is_upgraded(scene: &Scene, closed: &dyn Fn(Value) -> Value, stranger: &Value) {
    let spec = json!({
        "serveConfigV2": "applications: [{name: shop, import_path: 'shop:app'}]",
        "rayClusterConfig": as_ray(cluster())["spec"],
        "rayClusterDeletionDelaySeconds": 10,
    });
    let service = json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "shop"}, "spec": spec});
    scene.api.create(Kind::RAY_SERVICE, &closed(service));
    let old = await_serving(scene, "");
    let url = "http://shop-serve-svc.ml:8000/";
    until(
        "an answer",
        || scene.check(stranger, &["net.get", url]),
        |answer| answer.starts_with("200"),
    );
    let requests = scene.start_check(stranger, &["net.steady_requests", url]);

    start_upgrade(scene);
    let new = await_serving(scene, &old);
    until(
        "the old Pods to go",
        || {
            scene
                .api
                .list(Kind::POD, &format!("ray.io/cluster={old}"))
                .len()
        },
        |count| *count == 0,
    );
    assert_eq!(
        requests.stop().split(' ').count(),
        2,
        "both clusters answer, and no request fails"
    );
    assert_isolated(scene, &new);
    let dashboard = scene.check(
        stranger,
        &["net.get", "http://shop-head-svc.ml:8265/api/version"],
    );
    assert!(!dashboard.starts_with("200"), "{dashboard}");
}

#[track_caller]
fn assert_isolated(scene: &Scene, cluster: &str) {
    scene.await_reason(cluster, "InPlace");
    assert_eq!(
        condition(&scene.api.get(Kind::RAY_MESH, cluster), "Isolated")["status"],
        "True"
    );
}
