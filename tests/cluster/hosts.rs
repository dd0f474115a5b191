//! A host in one of raymesh's Istio rules is the cluster's own.

use std::collections::BTreeSet;

use rig::objects::{condition, items, text, yaml};
use rig::{Api, Kind, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, await_pass, await_reason, chart, cluster, controlled_by, existing, ignored_by_kuberay,
    made_by, operator_pod, ray_service, run_pods, versions, with_sidecars,
};

/// The first label of every host in these DestinationRules and VirtualServices.
fn hosts_of(rules: &[Value]) -> Vec<String> {
    let mut hosts = BTreeSet::new();
    for spec in rules.iter().map(|rule| &rule["spec"]) {
        for host in items(&spec["hosts"]).iter().chain(spec.get("host")) {
            hosts.insert(text(host).split('.').next().unwrap().to_owned());
        }
    }
    hosts.into_iter().collect()
}

/// The hosts that have rules once the controller has been over the cluster `example`.
fn settled_hosts(api: &Api) -> Vec<String> {
    await_pass(api, "example");
    hosts_of(
        &[
            api.list(Kind::DESTINATION_RULE, ""),
            api.list(Kind::VIRTUAL_SERVICE, ""),
        ]
        .concat(),
    )
}

fn with_head_service(name: &str) -> Value {
    let mut manifest = with_sidecars(cluster("example", 0));
    manifest["spec"]["headGroupSpec"]["headService"] =
        json!({"metadata": {"name": name}, "spec": {"clusterIP": "None"}});
    manifest
}

fn database(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"clusterIP": "None", "selector": {"app": "postgres"}, "ports": [{"name": "http", "port": 8008}]},
    })
}

#[test]
fn no_rule_is_written_for_a_host_of_somebody_else() {
    Sandbox::test(|sandbox| {
        Scene::with_istio(sandbox, &["--enforcement=warn"]).side_by_side(&[
            ("wildcard", &a_wildcard),
            ("head-name-taken", &a_head_service_name_that_is_taken),
            ("mesh-name-taken", &a_mesh_service_name_that_is_taken),
            ("late", &a_head_service_that_comes_late),
        ]);
    });
}

fn a_wildcard(api: &Api) {
    api.create(Kind::RAY_CLUSTER, &with_head_service("*"));
    assert_eq!(settled_hosts(api), ["example-mesh"]);
}

fn a_head_service_name_that_is_taken(api: &Api) {
    let theirs = api.create(Kind::SERVICE, &database("postgres"));
    api.create(Kind::RAY_CLUSTER, &with_head_service("postgres"));
    assert_eq!(settled_hosts(api), ["example-mesh"]);
    assert_eq!(api.get(Kind::SERVICE, "postgres"), theirs);
}

fn a_mesh_service_name_that_is_taken(api: &Api) {
    api.create(Kind::SERVICE, &database("example-mesh"));
    api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 0)));
    await_reason(api, "example", "ServiceNameTaken");
    let hosts = settled_hosts(api);
    assert!(!hosts.contains(&"example-mesh".to_owned()), "{hosts:?}");
}

/// The test makes the head Service in KubeRay's place, so that it can look before there is one.
fn a_head_service_that_comes_late(api: &Api) {
    let stored = api.create(
        Kind::RAY_CLUSTER,
        &ignored_by_kuberay(with_sidecars(cluster("example", 0))),
    );
    assert_eq!(settled_hosts(api), ["example-mesh"]);

    let labels = json!({"ray.io/cluster": "example", "ray.io/node-type": "head"});
    let service = json!({
        "metadata": {"name": "example-head-svc", "labels": labels},
        "spec": {"clusterIP": "None", "selector": labels, "ports": [{"name": "dashboard", "port": 8265}]},
    });
    api.create(Kind::SERVICE, &service);
    assert_eq!(settled_hosts(api), ["example-mesh"]);

    let adoption = json!({"metadata": {"ownerReferences": [controlled_by(&stored)]}});
    api.patch(Kind::SERVICE, "example-head-svc", &adoption);
    existing(api, Kind::DESTINATION_RULE, "example-mesh-head");
    existing(api, Kind::VIRTUAL_SERVICE, "example-mesh-head");
    assert_eq!(settled_hosts(api), ["example-head-svc", "example-mesh"]);
}

#[test]
fn render_prints_no_rule_for_a_host_of_somebody_else() {
    let rendered_hosts = |manifests: &[Value]| {
        let rendered = Raymesh::run(&["render", "-"], json!(manifests).to_string().as_bytes());
        assert_eq!(rendered.status, 0, "{rendered:?}");
        let objects: Vec<Value> = rendered.stdout.split("\n---\n").skip(1).map(yaml).collect();
        hosts_of(&objects)
    };
    assert_eq!(
        rendered_hosts(&[with_head_service("postgres")]),
        ["example-mesh", "postgres"]
    );
    assert_eq!(
        rendered_hosts(&[with_head_service("postgres"), database("postgres")]),
        ["example-mesh"]
    );
    assert_eq!(rendered_hosts(&[with_head_service("*")]), ["example-mesh"]);
}

/// Starts the RayService `shop` beside an operator in `ray-system`. Returns the name of its head's
/// VirtualService, once that claims the head's address.
fn start_a_ray_service(scene: &Scene) -> String {
    let api = &scene.api;
    scene
        .plane
        .mesh_namespace("ray-system")
        .create(Kind::POD, &operator_pod());
    api.create(Kind::RAY_SERVICE, &ray_service("shop", 0));
    let generated = made_by(api, "shop");
    run_pods(api, &generated, 1);
    let route = format!("{generated}-mesh-head");
    let hosts = || api.get(Kind::VIRTUAL_SERVICE, &route)["spec"]["hosts"].take();
    let expected = json!([
        format!("{generated}-head-svc.ml.svc.cluster.local"),
        "10.0.0.1"
    ]);
    until("the head's address", hosts, |hosts| *hosts == expected);
    await_pass(api, &generated);
    route
}

#[test]
fn a_ray_services_head_address_is_exported_only_to_the_operators() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let route = start_a_ray_service(&scene);
        let exported_to =
            || scene.api.get(Kind::VIRTUAL_SERVICE, &route)["spec"]["exportTo"].take();
        assert_eq!(exported_to(), json!([".", "ray-system"]));

        scene
            .plane
            .mesh_namespace("operators")
            .create(Kind::POD, &operator_pod());
        until("a second operator", exported_to, |now| {
            *now == json!([".", "operators", "ray-system"])
        });
    });
}

/// Once nothing keeps the address current, it can pass to another tenant's Pod.
#[test]
fn uninstall_takes_the_head_address_away_and_nothing_else() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::with_istio(sandbox, &[]);
        let route = start_a_ray_service(&scene);
        scene.replicas.clear();
        let spec = || scene.api.get(Kind::VIRTUAL_SERVICE, &route)["spec"].take();
        let others = || {
            let mut versions = versions(&scene.api);
            versions.remove(&format!("VirtualService/{route}")).unwrap();
            versions
        };
        let (mut expected, before) = (spec(), others());
        expected["hosts"]
            .as_array_mut()
            .unwrap()
            .retain(|host| host != "10.0.0.1");

        let uninstalled = Raymesh::run(
            &["uninstall", "--kubeconfig", &as_the_hook(sandbox, &scene)],
            b"",
        );
        assert_eq!(uninstalled.status, 0, "{uninstalled:?}");
        assert_eq!(others(), before);
        assert_eq!(spec(), expected);
    });
}

/// KubeRay writes no status for a cluster that it finds invalid, so raymesh's condition is the whole status.
#[test]
fn the_condition_comes_off_a_cluster_that_kuberay_finds_invalid() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::with_istio(sandbox, &[]);
        let namespaces = [scene.plane.mesh_namespace("leaving"), scene.api.clone()];
        let ours = |api: &Api| {
            condition(&api.get(Kind::RAY_CLUSTER, "example"), "raymesh.dev/Ready").clone()
        };
        for api in &namespaces {
            api.create(
                Kind::RAY_CLUSTER,
                &ignored_by_kuberay(cluster("example", 0)),
            );
            until("the condition", || ours(api), Value::is_object);
        }
        let [leaving, staying] = &namespaces;
        let leaves = json!({"metadata": {"labels": {"istio-injection": null}}});
        leaving.patch(Kind::NAMESPACE, "leaving", &leaves);
        until("it to come off", || ours(leaving), Value::is_null);

        scene.replicas.clear();
        let uninstalled = Raymesh::run(
            &["uninstall", "--kubeconfig", &as_the_hook(sandbox, &scene)],
            b"",
        );
        assert_eq!(uninstalled.status, 0, "{uninstalled:?}");
        assert_eq!(ours(staying), Value::Null);
    });
}

/// The path of a kubeconfig with only the rights that the chart gives its uninstall Job.
fn as_the_hook(sandbox: &Sandbox, scene: &Scene) -> String {
    let plane = &scene.plane;
    plane.namespace("raymesh-system", json!({}));
    for object in chart(&["--show-only=templates/uninstall.yaml"]) {
        if object["kind"] != "Job" {
            plane.apply("raymesh-system", &object.to_string());
        }
    }
    let token = plane.kubectl(&[
        "create",
        "token",
        "raymesh-uninstall",
        "--namespace=raymesh-system",
    ]);
    let mut config = yaml(&std::fs::read_to_string(plane.kubeconfig("admin")).unwrap());
    config["users"][0]["user"]["token"] = token.trim().into();
    sandbox.write("uninstall.kubeconfig", config.to_string())
}
