//! `raymesh doctor` and the controller judge a cluster alike.

use std::collections::BTreeSet;

use rig::verdicts::codes;
use rig::{Istio, Kind, KubeRay, Raymesh, Sandbox};
use serde_json::json;

use crate::scene::{Scene, at_level, await_coverage, await_finding, finding_codes, run_pods};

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
