//! What the real operator's configuration adds to Pods, and no template shows.

use rig::objects::{flags, label, protocols, text};
use rig::{Api, Kind, KubeRay, Sandbox, until};
use serde_json::json;

use crate::scene::{
    Scene, await_reason, cluster, existing, is_stamped, peers, run_pods, with_sidecars,
};

fn unlabel(api: &Api) {
    api.patch(
        Kind::NAMESPACE,
        &api.namespace,
        &json!({"metadata": {"labels": {"istio-injection": null}}}),
    );
}

#[test]
fn default_labels_and_variables_decide_membership_and_the_level() {
    const CONFIG: &str = "defaultPodLabels: {sidecar.istio.io/inject: 'true'}\n\
        defaultContainerEnvs: [{name: RAY_USE_TLS, value: '1'}]";
    Sandbox::test(|sandbox| {
        let scene =
            Scene::with_istio_and(sandbox, KubeRay::V1_8.with_config(CONFIG), &["--prefer-l7"]);
        let api = &scene.plane.namespace("unlabelled", json!({}));
        api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 2)));
        for pod in run_pods(api, "example", 3) {
            assert_eq!(label(&pod, "raymesh.dev/level"), "mtls");
            assert!(
                text(&pod["metadata"]["annotations"]["raymesh.dev/stamp"])
                    .contains("sidecar-label")
            );
        }
        await_reason(api, "example", "InPlace");
        assert!(
            text(&api.get(Kind::RAY_MESH, "example")["status"]["levelReason"])
                .contains("Ray's own TLS")
        );
        until(
            "the address of each Pod",
            || peers(api, "example"),
            |peers| peers.len() == 3,
        );
        // Ray Client is opaque under TLS, and the mesh Service lists no TCP port.
        assert!(!protocols(&existing(api, Kind::SERVICE, "example-mesh")).contains_key(&10001));
    });
}

#[test]
fn a_default_annotation_that_opts_out_is_named_and_a_groups_labels_outrank_it() {
    const CONFIG: &str = "defaultPodAnnotations: {sidecar.istio.io/inject: 'false'}\n\
        headSidecarContainers: [{name: collector, image: collector}]";
    Sandbox::test(|sandbox| {
        Scene::with_istio_and(sandbox, KubeRay::V1_8.with_config(CONFIG), &["--prefer-l7"])
            .side_by_side(&[
                ("opted-out", &the_annotation_is_named),
                ("group-labels", &the_groups_labels_win),
            ]);
    });
}

fn the_annotation_is_named(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &cluster("example", 1));
    assert!(!run_pods(api, "example", 2).iter().any(is_stamped));
    assert!(
        await_reason(api, "example", "NoSidecar")
            .contains("the annotation sidecar.istio.io/inject")
    );
}

/// The head also gets KubeRay's history collector, which chooses no level.
fn the_groups_labels_win(api: &Api) {
    unlabel(api);
    let mut manifest = with_sidecars(cluster("example", 3));
    for group in ["/spec/headGroupSpec", "/spec/workerGroupSpecs/0"] {
        manifest.pointer_mut(group).unwrap()["labels"] = json!({"sidecar.istio.io/inject": "true"});
    }
    api.create(Kind::RAY_CLUSTER, &manifest);
    for pod in run_pods(api, "example", 4) {
        assert!(
            label(&pod, "raymesh.dev/level") == "l7" && flags(&pod).contains_key("node-ip-address"),
            "{pod}"
        );
    }
    await_reason(api, "example", "InPlace");
}
