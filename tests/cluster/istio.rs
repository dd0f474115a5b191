//! The Istio objects, and the status that depends on Istio's. Its CRDs are real; no istiod runs.

use rig::objects::{items, name, text};
use rig::{Istio, Kind, KubeRay, Sandbox, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, at_level, await_finding, await_pass, await_reason, cluster, existing, names,
    peer_authentication, pods, with_sidecars, written_since,
};

#[test]
fn the_objects_are_kept_and_yield_to_the_users() {
    Sandbox::test(|sandbox| {
        let scene = Scene::start(sandbox, KubeRay::V1_8);
        let api = &scene.api;
        api.create(Kind::RAY_CLUSTER, &at_level("l7", 0));
        pretend_running(api, &pods(api, "example", 1)[0], "10.244.0.10");
        Istio::install_crds(&scene.plane);
        let both = ["example-mesh", "example-mesh-head"];
        until(
            "the rules",
            || names(api, Kind::DESTINATION_RULE),
            |names| *names == both,
        );
        until(
            "the routes",
            || names(api, Kind::VIRTUAL_SERVICE),
            |names| *names == both,
        );
        await_reason(api, "example", "InPlace");

        for kind in [
            Kind::DESTINATION_RULE,
            Kind::VIRTUAL_SERVICE,
            Kind::ENVOY_FILTER,
        ] {
            let right = existing(api, kind, "example-mesh")["spec"].take();
            let edit = json!({"spec": {"exportTo": ["*"], "configPatches": null}, "metadata": {"labels": null}});
            assert_ne!(api.patch(kind, "example-mesh", &edit)["spec"], right);
            until(
                "it to be restored",
                || api.get(kind, "example-mesh")["spec"].take(),
                |now| *now == right,
            );
        }
        let routes = existing(api, Kind::VIRTUAL_SERVICE, "example-mesh")["spec"]["http"].take();
        assert!(
            items(&routes).len() > 100
                && items(&routes)
                    .iter()
                    .all(|route| route["retries"]["attempts"] == 0)
        );

        // Whole passes over the settled cluster write nothing but the status that `await_pass` spoils.
        await_pass(api, "example");
        let before = scene.plane.raymesh_requests().len();
        api.patch(
            Kind::NAMESPACE,
            "ml",
            &json!({"metadata": {"labels": {"unrelated": "change"}}}),
        );
        await_pass(api, "example");
        assert_eq!(written_since(&scene.plane, before), ["raymeshes"]);

        let root = scene.plane.namespace("istio-system", json!({}));
        let rule = json!({"apiVersion": "networking.istio.io/v1", "kind": "DestinationRule", "metadata": {"name": "all"}, "spec": {"host": "*.local"}});
        root.create(Kind::DESTINATION_RULE, &rule);
        until(
            "ours to go",
            || names(api, Kind::DESTINATION_RULE),
            Vec::is_empty,
        );
        await_finding(api, "example", "RM067");
        root.patch(
            Kind::DESTINATION_RULE,
            "all",
            &json!({"spec": {"trafficPolicy": {"tls": {"mode": "DISABLE"}}}}),
        );
        assert!(
            await_reason(api, "example", "MtlsTurnedOff")
                .contains("DestinationRule istio-system/all")
        );
        root.delete(Kind::DESTINATION_RULE, "all");
        until(
            "ours to return",
            || names(api, Kind::DESTINATION_RULE),
            |names| *names == both,
        );

        api.create(Kind::PEER_AUTHENTICATION, &peer_authentication("DISABLE"));
        until(
            "ours to go",
            || names(api, Kind::DESTINATION_RULE),
            Vec::is_empty,
        );
        assert!(
            await_reason(api, "example", "MtlsTurnedOff").contains("PeerAuthentication ml/default")
        );

        // There it would reach every namespace.
        root.patch(
            Kind::NAMESPACE,
            "istio-system",
            &json!({"metadata": {"labels": {"istio-injection": "enabled"}}}),
        );
        root.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("rooted", 0)));
        existing(&root, Kind::DESTINATION_RULE, "rooted-mesh-head");
        existing(&root, Kind::RAY_MESH, "rooted");
        assert_eq!(names(&root, Kind::ENVOY_FILTER), [""; 0]);
    });
}

#[test]
fn ready_is_false_with_the_reason_and_the_remedy() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::without_raymesh(sandbox, KubeRay::V1_8);
        let api = scene.api.clone();
        Istio::install_crds(&scene.plane);
        // The old worker cannot be adopted, since calls to this port skip its sidecar.
        let mut old = with_sidecars(cluster("old", 1));
        let excluded = json!({"traffic.sidecar.istio.io/excludeInboundPorts": "7000"});
        old["spec"]["workerGroupSpecs"][0]["template"]["metadata"]["annotations"] = excluded;
        api.create(Kind::RAY_CLUSTER, &old);
        pods(&api, "old", 2);
        scene.install_raymesh();

        api.delete(
            Kind::POD,
            name(&api.list(Kind::POD, "ray.io/node-type=head")[0]),
        );
        let worker = api.list(Kind::POD, "ray.io/node-type=worker").remove(0);
        assert!(
            await_reason(&api, "old", "PodNotAdmitted")
                .ends_with(&format!("kubectl -n ml delete pods {}", name(&worker)))
        );

        api.create(Kind::RAY_CLUSTER, &cluster("bare", 0));
        assert!(await_reason(&api, "bare", "NoSidecar").contains("kubectl -n ml delete pods"));
        until(
            "its head to stay reachable",
            || api.get(Kind::DESTINATION_RULE, "bare-mesh-head"),
            Value::is_null,
        );

        let mut plain = with_sidecars(cluster("plain", 1));
        plain["metadata"]["annotations"] = json!({"raymesh.dev/level": "plain"});
        api.create(Kind::RAY_CLUSTER, &plain);
        assert!(await_reason(&api, "plain", "PortUndeclared").contains("use level mtls or l7"));

        let operator = |name, containers: &[&str]| {
            let containers: Vec<_> = containers
                .iter()
                .map(|name| json!({"name": name, "image": "none"}))
                .collect();
            json!({"metadata": {"name": name, "labels": {"app.kubernetes.io/component": "kuberay-operator"}}, "spec": {"containers": containers}})
        };
        api.create(Kind::POD, &operator("outside", &["operator"]));
        let spec = json!({"entrypoint": "true", "submissionMode": "InteractiveMode", "rayClusterSpec": with_sidecars(cluster("", 0))["spec"]});
        api.create(
            Kind::RAY_JOB,
            &json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "job"}, "spec": spec}),
        );
        let generated = until(
            "its cluster",
            || api.get(Kind::RAY_JOB, "job")["status"]["rayClusterName"].take(),
            Value::is_string,
        );
        let generated = text(&generated);
        pretend_running(&api, &pods(&api, generated, 1)[0], "10.244.0.10");
        await_reason(&api, generated, "InPlace");
        api.create(Kind::PEER_AUTHENTICATION, &peer_authentication("STRICT"));
        assert!(
            await_reason(&api, generated, "OperatorOutsideMesh")
                .contains("Give the operator a sidecar")
        );
        api.create(Kind::POD, &operator("inside", &["operator", "istio-proxy"]));
        await_reason(&api, generated, "InPlace");
    });
}
