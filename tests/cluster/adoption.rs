//! What raymesh adopts, and what it leaves alone.

use rig::objects::{condition, flags, hostname, label, name, protocols, text};
use rig::{Api, Istio, Kind, KubeRay, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, await_finding, await_pass, await_reason, cluster, existing, pods, scale, with_sidecars,
};

fn assert_untouched(api: &Api, cluster: &str, count: usize) {
    for pod in pods(api, cluster, count) {
        assert!(
            !pod.to_string().contains("raymesh") && !pod.to_string().contains("POD_IP"),
            "{pod}"
        );
        assert_eq!(hostname(&pod), "");
    }
    let head_service = existing(api, Kind::SERVICE, &format!("{cluster}-head-svc"));
    assert!(
        protocols(&head_service)
            .values()
            .all(|protocol| protocol == "tcp"),
        "{head_service}"
    );
    assert_eq!(
        api.get(Kind::SERVICE, &format!("{cluster}-mesh")),
        Value::Null
    );
}

#[test]
fn a_namespace_outside_the_mesh() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        let outside = scene.plane.namespace("outside", json!({}));
        outside.create(Kind::RAY_CLUSTER, &cluster("example", 2));
        pods(&outside, "example", 3);

        // Once a later cluster has its status, the controller has had its chance with this one.
        scene.api.create(Kind::RAY_CLUSTER, &cluster("example", 0));
        existing(&scene.api, Kind::RAY_MESH, "example");
        assert_untouched(&outside, "example", 3);
        let requests = scene.plane.raymesh_requests();
        assert!(
            requests
                .iter()
                .any(|request| request.is_write() && request.namespace == "ml")
        );
        assert!(
            !requests
                .iter()
                .any(|request| request.is_write() && request.namespace == "outside")
        );
    });
}

/// The shipped webhooks never see a Pod in `kube-system`, so a level there could never be reached.
#[test]
fn an_excluded_namespace_whatever_it_asks_for() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        let excluded = scene.api.within("kube-system");
        let mut asking = cluster("example", 1);
        asking["metadata"]["annotations"] = json!({"raymesh.dev/level": "mtls"});
        excluded.create(Kind::RAY_CLUSTER, &asking);
        pods(&excluded, "example", 2);

        // Once a later cluster has its Service, the controller has had its chance with this one.
        scene.api.create(Kind::RAY_CLUSTER, &asking);
        existing(&scene.api, Kind::SERVICE, "example-mesh");
        assert_untouched(&excluded, "example", 2);
    });
}

#[test]
fn adoption_writes_only_raymeshs_own_objects() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_5);
        Istio::install_crds(&scene.plane);
        let api = scene.api.clone();
        let mut declining = with_sidecars(cluster("declining", 1));
        declining["metadata"]["annotations"] = json!({"raymesh.dev/level": "off"});
        for manifest in [with_sidecars(cluster("running", 1)), declining] {
            api.create(Kind::RAY_CLUSTER, &manifest);
            pods(&api, name(&manifest), 2);
        }
        let outside = scene.plane.namespace("outside", json!({}));
        outside.create(Kind::RAY_CLUSTER, &cluster("apart", 0));
        pods(&outside, "apart", 1);
        let head_service = existing(&api, Kind::SERVICE, "running-head-svc");
        let kubeconfig = scene.plane.kubeconfig("admin");
        let forecast = Raymesh::run(&["doctor", "--kubeconfig", &kubeconfig], b"").stderr;
        for line in [
            "ml/running: An install would adopt",
            "ml/declining: An install would leave it as it is",
            "outside/apart: An install would leave it as it is",
        ] {
            assert!(forecast.contains(line), "{forecast}");
        }

        scene.install_raymesh();
        let filter = || api.get(Kind::ENVOY_FILTER, "running-mesh")["spec"].take();
        until("a filter for every Pod", filter, |filter| {
            filter["workloadSelector"]["labels"] == json!({"ray.io/cluster": "running"})
        });
        await_pass(&api, "running");
        await_pass(&api, "declining");
        assert_untouched(&api, "declining", 2);
        assert_eq!(api.get(Kind::SERVICE, "running-head-svc"), head_service);
        let requests = scene.plane.raymesh_requests();
        let mut writes = requests.iter().filter(|request| request.is_write());
        assert!(writes.all(|request| request.resource != "pods"));

        let mesh_service = || api.get(Kind::SERVICE, "running-mesh")["metadata"].take();
        assert_eq!(mesh_service()["annotations"]["raymesh.dev/adopted"], "true");
        let leaving = Raymesh::run(&["uninstall", "--kubeconfig", &kubeconfig], b"").stdout;
        assert!(
            leaving.contains("ml/running runs at level mtls"),
            "{leaving}"
        );
        for pod in pods(&api, "running", 2) {
            api.delete(Kind::POD, name(&pod));
        }
        until("the adoption to end", mesh_service, |metadata| {
            metadata["annotations"]["raymesh.dev/adopted"].is_null()
        });
    });
}

#[test]
fn a_cluster_without_sidecars_on_kuberay_1_5() {
    Sandbox::test(|sandbox| a_cluster_without_sidecars(sandbox, KubeRay::V1_5));
}

#[test]
fn a_cluster_without_sidecars_on_kuberay_1_8() {
    Sandbox::test(|sandbox| a_cluster_without_sidecars(sandbox, KubeRay::V1_8));
}

fn a_cluster_without_sidecars(sandbox: &Sandbox, kuberay: KubeRay) {
    let mut scene = Scene::without_raymesh(sandbox, kuberay);
    let api = scene.api.clone();
    for name in ["replaced", "annotated"] {
        api.create(Kind::RAY_CLUSTER, &cluster(name, 1));
        pods(&api, name, 2);
    }
    scene.install_raymesh();

    let mesh = existing(&api, Kind::RAY_MESH, "replaced");
    assert_eq!(mesh["status"]["level"], "off");
    assert_eq!(condition(&mesh, "Ready")["reason"], "NotAdopted");
    assert!(
        text(&condition(&mesh, "Ready")["message"])
            .ends_with("kubectl -n ml delete pods -l ray.io/cluster=replaced")
    );
    scale(&api, "replaced", 2);
    assert_untouched(&api, "replaced", 3);

    let old = pods(&api, "replaced", 3);
    api.delete(
        Kind::POD,
        name(
            old.iter()
                .find(|pod| label(pod, "ray.io/node-type") == "head")
                .unwrap(),
        ),
    );
    assert_managed(&api, "replaced");
    let head = &api.list(Kind::POD, "ray.io/cluster=replaced,ray.io/node-type=head")[0];
    assert_eq!(
        [
            label(head, "raymesh.dev/level"),
            &flags(head)["node-manager-port"]
        ],
        ["mtls", "6380"]
    );

    // No annotation takes over a running cluster that cannot be adopted.
    api.patch(
        Kind::NAMESPACE,
        "ml",
        &json!({"metadata": {"annotations": {"raymesh.dev/level": "l7"}}}),
    );
    await_finding(&api, "replaced", "RM063");
    api.patch(
        Kind::RAY_CLUSTER,
        "annotated",
        &json!({"metadata": {"annotations": {"raymesh.dev/level": "l7"}}}),
    );
    await_pass(&api, "annotated");
    await_reason(&api, "annotated", "NotAdopted");
    assert_untouched(&api, "annotated", 2);
}

/// Its old Pods are reported, and the Service from before raymesh gets its protocols.
fn assert_managed(api: &Api, cluster: &str) {
    existing(api, Kind::SERVICE, &format!("{cluster}-mesh"));
    let head_service = || protocols(&api.get(Kind::SERVICE, &format!("{cluster}-head-svc")));
    until("the old Service's protocols", head_service, |ports| {
        ports[&8000] == "http" && ports[&10001] == "grpc"
    });
    await_finding(api, cluster, "RM061");
}
