//! `render` prints what admission and the controller would do, and no text that means something else.

use rig::objects::{protocols, yaml};
use rig::{Ran, Raymesh};
use serde_json::{Value, json};

use crate::golden;
use crate::manifests::{find, rendered};

#[test]
fn render_prints_the_mesh_service_that_running_pods_need() {
    const WITHOUT: [&str; 1] = ["--envoy-filters=false"];
    let ports = |manifests: &[Value]| {
        let objects = rendered(manifests, &WITHOUT);
        Vec::from_iter(protocols(find(&objects, "Service", "forms-mesh")).into_keys())
    };
    let mut new = golden::pod("headgroup");
    new["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "istio-proxy"}));
    let stamped = Raymesh::standalone(&[golden::cluster()])
        .mutate(&new)
        .object;
    assert!(stamped.to_string().contains("peer-matcher-only"));
    let mut unnamed = stamped.clone();
    unnamed["spec"]["hostname"].take();

    for pod in [stamped, unnamed] {
        assert_eq!(
            ports(&[golden::cluster(), pod]),
            [9, 8000, 8080, 8265, 10001]
        );
    }
    assert!(ports(&[golden::cluster(), new]).contains(&6380));
}
