//! What a Pod gets for its sidecar's sake, where that depends on how the API server writes a review.

use rig::objects::{items, named, ray_container, text};
use rig::{Kind, KubeRay, Sandbox};
use serde_json::json;

use crate::scene::{Scene, cluster, pod_called, pods};

#[test]
fn kuberays_wait_moves_whole_for_a_classic_sidecar() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        let worker = |native_sidecar: &str| {
            let api = scene
                .plane
                .mesh_namespace(&format!("native-{native_sidecar}"));
            let mut cluster = cluster("stock", 1);
            cluster["spec"]["workerGroupSpecs"][0]["template"]["metadata"]["annotations"] =
                json!({"sidecar.istio.io/nativeSidecar": native_sidecar});
            api.create(Kind::RAY_CLUSTER, &cluster);
            pod_called(&pods(&api, "stock", 2), "cpu-0")
        };
        let (native, classic) = (worker("true"), worker("false"));

        let wait = named(&native["spec"]["initContainers"], "wait-gcs-ready");
        let script = text(&wait["args"][0]).replace("native-true", "native-false");
        assert!(
            script.contains("ray health-check --address stock-head-svc.native-false.svc"),
            "{script}"
        );
        assert!(named(&classic["spec"]["initContainers"], "wait-gcs-ready").is_null());
        let command = &ray_container(&classic)["command"];
        assert!(
            items(command)
                .iter()
                .any(|word| text(word).contains(&script)),
            "{command}"
        );
    });
}
