//! A tenant's large objects: what they cost a replica, and what the clusters that they may affect are told.

use rig::objects::{condition, yaml};
use rig::{Api, Istio, Kind, KubeRay, Raymesh, Sandbox, shapes, until};
use serde_json::{Value, json};

use crate::scene::{
    Scene, await_pass, await_peers, await_reason, cluster, controlled_by, existing, finding_codes,
    ignored_by_kuberay, peers, ready_cluster, run_pods, scale, versions, with_sidecars,
};

/// Half of the chart's limit, less the 17 MiB of an idle release build. A debug build's code takes more
/// memory, so only the growth counts.
const HALF_THE_LIMIT: f64 = 111.0;

/// One kind of costly object.
struct Row {
    /// What ends each object's name.
    name: &'static str,
    kind: Kind,
    object: fn() -> Value,
    /// How many the test creates by default.
    few: usize,
    /// How many must fit in half of the chart's limit, together with every other row.
    full: usize,
}

const ROWS: [Row; 7] = [
    Row {
        name: "policy",
        kind: Kind::AUTHORIZATION_POLICY,
        object: address_blocks,
        few: 2,
        full: 20,
    },
    Row {
        name: "route",
        kind: Kind::VIRTUAL_SERVICE,
        object: gateway_hosts,
        few: 2,
        full: 45,
    },
    Row {
        name: "note",
        kind: Kind::SERVICE,
        object: || annotated("example.istio.io/note"),
        few: 120,
        full: 1000,
    },
    Row {
        name: "export",
        kind: Kind::SERVICE,
        object: || annotated("networking.istio.io/exportTo"),
        few: 120,
        full: 1000,
    },
    Row {
        name: "mesh",
        kind: Kind::SERVICE,
        object: || annotated("note"),
        few: 120,
        full: 1000,
    },
    Row {
        name: "job",
        kind: Kind::RAY_JOB,
        object: long_job,
        few: 2,
        full: 100,
    },
    Row {
        name: "cluster",
        kind: Kind::RAY_CLUSTER,
        object: wide_cluster,
        few: 1,
        full: 60,
    },
];

fn address_blocks() -> Value {
    let blocks = (0..60_000).map(|number| format!("10.{}.{}.0/24", number / 256, number % 256));
    json!({
        "apiVersion": "security.istio.io/v1",
        "kind": "AuthorizationPolicy",
        "metadata": {"name": "blocks"},
        "spec": {"action": "DENY", "rules": [{"from": [{"source": {"ipBlocks": Vec::from_iter(blocks)}}]}]},
    })
}

fn gateway_hosts() -> Value {
    let hosts = (0..110_000).map(|number| format!("h{number}.io"));
    json!({
        "apiVersion": "networking.istio.io/v1",
        "kind": "VirtualService",
        "spec": {"gateways": ["public"], "hosts": Vec::from_iter(hosts)},
    })
}

fn annotated(key: &str) -> Value {
    json!({
        "metadata": {"annotations": {key: "x".repeat(250_000)}},
        "spec": {"clusterIP": "None", "ports": [{"name": "http", "port": 80}]},
    })
}

fn long_job() -> Value {
    let spec =
        json!({"entrypoint": "x".repeat(1_400_000), "clusterSelector": {"ray.io/cluster": "none"}});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "spec": spec})
}

fn wide_cluster() -> Value {
    let mut cluster = shapes::declared_ports(1000);
    cluster["spec"]["suspend"] = true.into();
    cluster
}

fn create_all(api: &Api, kind: Kind, mut object: Value, suffix: &str, count: usize) {
    object["metadata"]["namespace"] = api.namespace.clone().into();
    for number in 0..count {
        object["metadata"]["name"] = format!("n{number}-{suffix}").into();
        api.create(kind, &object);
    }
}

/// Waits until the replica has used no CPU for a second, by which time its watches have caught up.
fn await_idle(replica: &Raymesh) {
    let used_in_a_second = || {
        let before = replica.process.cpu_seconds();
        std::thread::sleep(std::time::Duration::from_secs(1));
        replica.process.cpu_seconds() - before
    };
    until("the replica to be idle", used_in_a_second, |&used| {
        used < 0.03
    });
}

/// `RAYMESH_FULL_ROWS=all`, or a list such as `job,cluster`, creates those rows in full, which takes minutes.
#[test]
fn a_tenants_objects_take_bounded_memory() {
    Sandbox::test(|sandbox| {
        let full_rows = std::env::var("RAYMESH_FULL_ROWS").unwrap_or_default();
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Istio::install_crds(&plane);
        Raymesh::install_crd(&plane);
        let api = plane.namespace("tenant", json!({}));
        let replica = Raymesh::start(&plane, "raymesh", &[]);
        let idle = replica.process.memory_mib("VmHWM");
        for row in &ROWS {
            let is_full = full_rows
                .split(',')
                .any(|name| ["all", row.name].contains(&name));
            let count = if is_full { row.full } else { row.few };
            create_all(&api, row.kind, (row.object)(), row.name, count);
        }

        let bound = if full_rows.is_empty() {
            60.0
        } else {
            HALF_THE_LIMIT
        };
        let assert_bounded = |replica: &Raymesh| {
            await_idle(replica);
            let peak = replica.process.memory_mib("VmHWM");
            println!("{idle:.0} MiB when idle, and {peak:.0} at the peak");
            assert!(peak - idle < bound, "from {idle:.0} to {peak:.0} MiB");
        };
        assert_bounded(&replica);
        drop(replica);
        assert_bounded(&Raymesh::start(&plane, "restarted", &[]));
    });
}

/// For a worker whose head the cache lacks, admission lists the Pods that have a head's labels.
#[test]
fn small_pods_that_make_admission_read_large_objects_take_bounded_memory() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        ready_cluster(api, 1);
        let mut worker = scene.relay.as_ref().unwrap().created("Pod").pop().unwrap();
        let headless = ignored_by_kuberay(with_sidecars(cluster("headless", 0)));
        let headless = api.create(Kind::RAY_CLUSTER, &headless);
        for name in ["first", "second"] {
            let labels = json!({"ray.io/cluster": "headless", "ray.io/node-type": "head"});
            let container = json!({"name": "c", "image": "none", "args": ["x".repeat(1_400_000)]});
            let large = json!({"metadata": {"name": name, "labels": labels}, "spec": {"containers": [container]}});
            api.create(Kind::POD, &large);
        }
        worker["metadata"]["labels"]["ray.io/cluster"] = "headless".into();
        worker["metadata"]["ownerReferences"] = json!([controlled_by(&headless)]);
        let review = scene.relay.as_ref().unwrap().reviews("Pod").pop().unwrap();
        let mut review = yaml(&review);
        review["request"]["object"] = worker;

        let (replica, review) = (&scene.replicas[0], review.to_string());
        await_pass(api, "headless");
        let before = replica.process.memory_mib("VmHWM");
        std::thread::scope(|scope| {
            for _ in 0..200 {
                scope.spawn(|| replica.post("/mutate", review.as_bytes()));
            }
        });
        let growth = replica.process.memory_mib("VmHWM") - before;
        println!("the peak grew by {growth:.0} MiB");
        assert!(growth < 60.0, "{growth} MiB");
        assert!(
            replica
                .post("/mutate", review.as_bytes())
                .1
                .contains("JSONPatch")
        );
    });
}

/// A policy that is just small enough to be kept whole, and that selects no Ray Pod.
fn largest_whole_policy() -> Value {
    let mut policy = address_blocks();
    let blocks = policy.pointer_mut("/spec/rules/0/from/0/source/ipBlocks");
    blocks.unwrap().as_array_mut().unwrap().truncate(4000);
    policy["spec"]["selector"] = json!({"matchLabels": {"app": "web"}});
    policy
}

#[test]
fn a_tenant_that_overflows_the_cache_stops_only_its_own_clusters() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::with_istio(sandbox, &[]);
        let (api, stranger) = (scene.api.clone(), scene.plane.mesh_namespace("stranger"));
        for api in [&api, &stranger] {
            ready_cluster(api, 1);
            existing(api, Kind::VIRTUAL_SERVICE, "example-mesh-head");
            await_pass(api, "example");
        }
        let (objects, idle) = (
            versions(&api),
            scene.replicas[0].process.memory_mib("VmHWM"),
        );
        // The cache would keep over 256 MiB of these.
        create_all(
            &api,
            Kind::AUTHORIZATION_POLICY,
            largest_whole_policy(),
            "policy",
            1700,
        );

        let assert_confined = |scene: &Scene, strangers_workers: u32| {
            for replica in &scene.replicas {
                await_idle(replica);
                let peak = replica.process.memory_mib("VmHWM");
                println!("{idle:.0} MiB when idle, and {peak:.0} at the peak");
                assert!(
                    peak - idle < HALF_THE_LIMIT,
                    "from {idle:.0} to {peak:.0} MiB"
                );
                assert!(replica.metric(&["raymesh_cache_left_out_objects", "\"ml\""]) > 500.0);
            }
            await_pass(&api, "example");
            assert!(await_reason(&api, "example", "CacheFull").contains("in namespace ml"));
            assert_eq!(versions(&api), objects);

            scale(&stranger, "example", strangers_workers);
            run_pods(&stranger, "example", strangers_workers as usize + 1);
            await_peers(&stranger, strangers_workers as usize + 1);
            await_reason(&stranger, "example", "InPlace");
        };
        assert_confined(&scene, 2);
        scene.restart_raymesh_with(&[]);
        assert_confined(&scene, 3);

        scale(&api, "example", 2);
        let failure =
            || condition(&api.get(Kind::RAY_CLUSTER, "example"), "ReplicaFailure").to_string();
        until("the new Pod to be postponed", failure, |failure| {
            failure.contains("no room")
        });
        // This cluster is larger than a policy, so it is left out, and must get a status all the same.
        api.create(Kind::RAY_CLUSTER, &wide_cluster());
        await_reason(&api, "wide", "CacheFull");

        // The last policy in a list's order stays. Nothing writes to it, so only a list can bring it back.
        let others = "?fieldSelector=metadata.name!%3Dn999-policy";
        api.call("DELETE", Kind::AUTHORIZATION_POLICY, others, &Value::Null)
            .unwrap();
        await_reason(&api, "wide", "Suspended");
        run_pods(&api, "example", 3);
        await_peers(&api, 3);
        await_reason(&api, "example", "InPlace");
    });
}

#[test]
fn what_cannot_be_judged_is_named_by_the_clusters_that_it_may_affect() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::with_istio(sandbox, &[]);
        let (api, stranger) = (scene.api.clone(), scene.plane.mesh_namespace("stranger"));
        for api in [&api, &stranger] {
            api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("example", 1)));
            run_pods(api, "example", 2);
            await_reason(api, "example", "InPlace");
            existing(api, Kind::VIRTUAL_SERVICE, "example-mesh-head");
            await_pass(api, "example");
        }
        let strangers_objects = versions(&stranger);

        api.create(Kind::AUTHORIZATION_POLICY, &address_blocks());
        let message = await_reason(&api, "example", "Unjudged");
        assert!(
            message.contains("AuthorizationPolicy ml/blocks is too large"),
            "{message}"
        );
        scale(&api, "example", 2);
        run_pods(&api, "example", 3);
        until(
            "the new node to be a peer",
            || peers(&api, "example"),
            |peers| peers.len() == 3,
        );
        api.delete(Kind::AUTHORIZATION_POLICY, "blocks");
        await_reason(&api, "example", "InPlace");

        // Istio's schema allows this port. raymesh's rule would override the user's, so it must go.
        let ports = json!([{"port": {"number": 70000}, "tls": {"mode": "DISABLE"}}]);
        let rule = json!({
            "apiVersion": "networking.istio.io/v1",
            "kind": "DestinationRule",
            "metadata": {"name": "theirs"},
            "spec": {"host": "*.local", "trafficPolicy": {"portLevelSettings": ports}},
        });
        api.create(Kind::DESTINATION_RULE, &rule);
        let message = await_reason(&api, "example", "Unjudged");
        assert!(
            message.contains("DestinationRule ml/theirs has a field"),
            "{message}"
        );
        until(
            "raymesh's rule to go",
            || api.get(Kind::DESTINATION_RULE, "example-mesh"),
            Value::is_null,
        );

        // A replica that never saw an earlier version comes to the same.
        scene.restart_raymesh_with(&[]);
        await_pass(&api, "example");
        await_reason(&api, "example", "Unjudged");
        assert!(api.get(Kind::DESTINATION_RULE, "example-mesh").is_null());

        await_pass(&stranger, "example");
        await_reason(&stranger, "example", "InPlace");
        assert!(!finding_codes(&stranger, "example").contains(&"RM097".to_owned()));
        assert_eq!(versions(&stranger), strangers_objects);

        a_repair_keeps_an_annotation_that_the_cache_lacks(&stranger);
    });
}

fn a_repair_keeps_an_annotation_that_the_cache_lacks(api: &Api) {
    let note = "x".repeat(250_000);
    let only_theirs =
        json!([{"op": "replace", "path": "/metadata/annotations", "value": {"note": note}}]);
    api.patch(Kind::SERVICE, "example-mesh", &only_theirs);
    let annotations = || api.get(Kind::SERVICE, "example-mesh")["metadata"]["annotations"].take();
    until(
        "the repair",
        || annotations()["networking.istio.io/exportTo"].take(),
        |list| list == ".",
    );
    assert!(annotations()["note"] == note);
}
