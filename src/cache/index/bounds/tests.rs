//! What the cache keeps of objects that are too large or undecodable, and what clusters make of it.

use serde_json::{Value, json};

use crate::cache::{Key, Kind, Object};
use crate::mesh::objects::{OwnedKind, OwnedRef};
use crate::model::k8s::Unread;
use crate::model::kuberay::OperatorLabel;
use crate::model::ray::Flag;
use crate::scenario::{OF_A_JOB, Scenario, neighbour, set_env, yaml};

const READY: &str = "True InPlace, True PeerChains";
const UNJUDGED: &str = "False Unjudged, False Unjudged";

fn object(kind: &str, namespace: &str, spec: &Value) -> Value {
    let api_version = match kind {
        "Service" | "Namespace" | "Pod" => "v1",
        "PeerAuthentication" | "AuthorizationPolicy" => "security.istio.io/v1",
        "RayMesh" => "raymesh.dev/v1alpha1",
        _ if kind.starts_with("Ray") => "ray.io/v1",
        _ => "networking.istio.io/v1",
    };
    let metadata = json!({"name": "theirs", "namespace": namespace});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn merged(mut value: Value, patch: &Value) -> Value {
    json_patch::merge(&mut value, patch);
    value
}

/// `count` texts, with a number in place of the pattern's `#`.
fn texts(pattern: &str, count: usize) -> Vec<String> {
    Vec::from_iter((0..count).map(|number| pattern.replace('#', &number.to_string())))
}

fn map(keys: &str, count: usize) -> Value {
    Value::from_iter(texts(keys, count).into_iter().map(|key| (key, "v")))
}

/// Decodes an object as a watch does.
fn decoded(object: &Value) -> (Kind, Object) {
    let text = |field: &str| object[field].as_str().unwrap();
    let kind = OperatorLabel::of(|key| object["metadata"]["labels"][key].as_str())
        .map(Kind::Operator)
        .or(Kind::of(text("apiVersion"), text("kind")))
        .unwrap();
    let json = object.to_string();
    let kept = kind
        .decode(&json)
        .or_else(|_| kind.decode_in_part(&json, Unread::Undecodable));
    (kind, kept.unwrap().unwrap())
}

fn kept_bytes(object: &Value) -> usize {
    crate::cache::index::bounds::cut::size(&decoded(object).1)
}

fn running() -> Scenario {
    let mut scenario = Scenario::new("");
    scenario.start();
    assert_eq!(scenario.conditions(), READY);
    scenario
}

fn running_beside(object: &Value) -> Scenario {
    let mut scenario = running();
    let text = |field: &str| object["metadata"][field].as_str().unwrap();
    let (kind, kept) = decoded(object);
    let key = Key::new(text("namespace"), text("name"));
    let change = scenario.index.set(kind, &key, Some(kept)).unwrap();
    let affected = scenario
        .index
        .affected_by(&key, &change, &scenario.settings);
    scenario.was_affected = affected.contains(&Key::new("ml", "ray"));
    scenario
}

fn kinds_written(scenario: &Scenario) -> Vec<OwnedKind> {
    let objects = scenario.desired().objects.unwrap();
    Vec::from_iter(objects.iter().map(|object| object.owned_ref.kind))
}

#[test]
fn no_metadata_makes_any_kind_large() {
    let owner = |number| json!({"kind": "k".repeat(1000), "name": "n", "uid": number});
    let owners = |count| Vec::from_iter(texts("#", count).into_iter().map(owner));
    let controller = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "ray", "uid": "u".repeat(1 << 20), "controller": true});
    for metadata in [
        json!({"annotations": {"example.istio.io/note": "x".repeat(250_000)}}),
        json!({"annotations": map("raymesh.dev/#", 9000)}),
        json!({"labels": map("k#", 9000)}),
        json!({"labels": map("k#", 11_000)}),
        json!({"ownerReferences": owners(1000)}),
        json!({"ownerReferences": owners(1001)}),
        json!({"ownerReferences": [controller]}),
    ] {
        for kind in Kind::ALL {
            let name = kind.to_string();
            // A Pod needs a spec to be kept at all, and a RayCluster has a limit of its own.
            if !["Pod", "RayCluster"].contains(&name.as_str()) {
                let metadata = merged(metadata.clone(), &json!({"name": "ray-mesh"}));
                let large = merged(
                    object(&name, "ml", &json!({})),
                    &json!({"metadata": metadata}),
                );
                let bytes = kept_bytes(&large);
                assert!(bytes < 16 << 10, "{name}: {bytes}");
            }
        }
    }
}

#[test]
fn no_spec_makes_any_kind_large() {
    let long = "x".repeat(1 << 20);
    let labels = map("k#", 9000);
    let ports = Vec::from_iter((1..9000).map(|port| json!({"name": "http", "port": port})));
    let chain = yaml("[{applyTo: FILTER_CHAIN, patch: {operation: ADD}}]");
    let flags = Value::from_iter(Flag::about_ports().map(|flag| (flag.name(), "$LONG")));
    let template = json!({"spec": {"containers": [{"env": [{"name": "LONG", "value": long}]}]}});
    let group = json!({"rayStartParams": flags, "template": template});
    for (kind, spec) in [
        (
            "AuthorizationPolicy",
            json!({"rules": [{"when": [{"key": "source.ip", "values": texts("#", 60_000)}]}]}),
        ),
        (
            "AuthorizationPolicy",
            json!({"rules": vec![json!({}); 200_000]}),
        ),
        ("AuthorizationPolicy", json!({"targetRef": {"name": long}})),
        (
            "PeerAuthentication",
            json!({"selector": {"matchLabels": {"a": long}}}),
        ),
        ("DestinationRule", json!({"host": long})),
        (
            "DestinationRule",
            json!({"host": "a", "exportTo": texts("n#", 60_000)}),
        ),
        (
            "DestinationRule",
            json!({"host": "a", "trafficPolicy": {"portLevelSettings": vec![json!({}); 9000]}}),
        ),
        (
            "VirtualService",
            json!({"hosts": texts("h#", 110_000), "gateways": ["public"]}),
        ),
        ("VirtualService", json!({"hosts": texts("*.h#.io", 60_000)})),
        (
            "VirtualService",
            json!({"hosts": ["a"], "gateways": texts("g#", 60_000)}),
        ),
        (
            "Sidecar",
            json!({"egress": [{"hosts": texts("n#/*", 60_000)}]}),
        ),
        (
            "EnvoyFilter",
            json!({"workloadSelector": {"labels": labels}, "configPatches": chain}),
        ),
        (
            "ServiceEntry",
            json!({"exportTo": texts("n#", 60_000), "ports": [{"number": 80, "protocol": "HTTP"}]}),
        ),
        ("Service", json!({"ports": ports, "selector": labels})),
        (
            "RayJob",
            json!({"submitterPodTemplate": {"metadata": {"labels": {"a": long}}, "spec": {"serviceAccountName": long}}}),
        ),
        (
            "RayService",
            json!({"serveService": {"spec": {"ports": ports}}}),
        ),
        ("RayCluster", json!({"workerGroupSpecs": [group]})),
    ] {
        let bytes = kept_bytes(&object(kind, "ml", &spec));
        assert!(bytes < 64 << 10, "{kind}: {bytes}");
    }

    let status = json!({"status": {"level": "mtls", "levelReason": long}});
    assert!(kept_bytes(&merged(object("RayMesh", "ml", &json!({})), &status)) < 1 << 10);
    let container = json!({"args": [format!("--watch-namespace={long}")], "env": [{"name": "CLUSTER_DOMAIN", "value": long}]});
    let operator = merged(
        object("Pod", "ml", &json!({"containers": [container]})),
        &json!({"metadata": {"labels": {"app.kubernetes.io/component": "kuberay-operator"}}}),
    );
    assert!(kept_bytes(&operator) < 2 << 10);
}

#[test]
fn a_cluster_at_the_limits_of_admission_is_kept_whole() {
    let labelled = |mut cluster: Value| {
        for group in cluster["spec"]["workerGroupSpecs"].as_array_mut().unwrap() {
            group["template"]["metadata"] = json!({"labels": map("k#", 90)});
        }
        cluster
    };
    let shapes = rig::shapes::ALL.map(|(_, shape)| shape(1000));
    for cluster in shapes
        .into_iter()
        .chain([labelled(rig::shapes::ALL[1].1(1000))])
    {
        let (_, Object::RayCluster(stored)) = decoded(&cluster) else {
            panic!("it is no RayCluster");
        };
        assert_eq!(stored.cluster.workers.len(), 1000);
    }
    assert!(kept_bytes(&rig::shapes::declared_ports(1000)) < 1 << 20);
}

#[test]
fn an_unread_policy_concerns_only_the_clusters_that_it_may_apply_to() {
    let rules = json!({"rules": [{"from": [{"source": {"ipBlocks": texts("#", 60_000)}}]}]});
    let with = |patch: &str| merged(rules.clone(), &yaml(patch));
    let egress = json!({"egress": [{"hosts": texts("n#/*", 60_000)}]});
    let bad_port =
        yaml("{host: '*.local', trafficPolicy: {portLevelSettings: [{port: {number: 70000}}]}}");
    for (kind, namespace, spec, applies) in [
        ("AuthorizationPolicy", "ml", with("{}"), true),
        ("AuthorizationPolicy", "ml", with("action: DENY"), true),
        ("AuthorizationPolicy", "istio-system", with("{}"), true),
        ("AuthorizationPolicy", "other", with("{}"), false),
        ("AuthorizationPolicy", "ml", with("action: AUDIT"), false),
        (
            "AuthorizationPolicy",
            "ml",
            with("targetRef: {name: gateway}"),
            false,
        ),
        (
            "AuthorizationPolicy",
            "istio-system",
            with("selector: {matchLabels: {app: web}}"),
            false,
        ),
        (
            "PeerAuthentication",
            "ml",
            yaml("{mtls: {mode: STRICT}, portLevelMtls: 1}"),
            true,
        ),
        (
            "PeerAuthentication",
            "ml",
            yaml("portLevelMtls: {'70000': {mode: DISABLE}}"),
            false,
        ),
        ("Sidecar", "ml", egress.clone(), true),
        ("Sidecar", "other", egress, false),
        (
            "Sidecar",
            "ml",
            json!({"egress": [{"hosts": texts("./h#.io", 60_000)}, {"hosts": ["./*"]}]}),
            false,
        ),
        ("DestinationRule", "ml", bad_port.clone(), true),
        ("DestinationRule", "other", bad_port.clone(), false),
        (
            "DestinationRule",
            "ml",
            merged(bad_port, &yaml("host: postgres")),
            false,
        ),
    ] {
        let scenario = running_beside(&object(kind, namespace, &spec));
        let row = format!("{kind} {namespace} {applies}");
        assert_eq!(
            scenario.conditions(),
            if applies { UNJUDGED } else { READY },
            "{row}"
        );
        if applies {
            let findings = scenario.status().findings;
            let name = format!("{kind} {namespace}/theirs ");
            assert!(
                findings
                    .iter()
                    .any(|finding| finding.code == "RM097" && finding.message.starts_with(&name)),
                "{row}"
            );
            assert!(scenario.was_affected, "{row}");
        }
        let written = kinds_written(&scenario);
        assert!(written.contains(&OwnedKind::EnvoyFilter), "{row}");
        let yields = applies && kind == "DestinationRule";
        assert_eq!(
            written.contains(&OwnedKind::DestinationRule),
            !yields,
            "{row}"
        );
    }
}

#[test]
fn an_unread_virtual_service_reaches_a_stranger_only_by_its_name() {
    for (namespace, last_host, applies) in [
        ("other", "*", false),
        ("other", "ray-mesh.ml.svc.cluster.local", true),
        ("ml", "ray-mesh", true),
    ] {
        let mut hosts = texts("h#.ml.svc.cluster.local", 40_000);
        hosts.push(last_host.to_owned());
        let scenario = running_beside(&object(
            "VirtualService",
            namespace,
            &json!({"hosts": hosts}),
        ));
        assert_eq!(scenario.conditions(), READY);
        assert_eq!(scenario.codes().contains("RM097"), applies, "{last_host}");
        assert_eq!(scenario.was_affected, applies, "{last_host}");
        assert_eq!(
            scenario.manifests() != running().manifests(),
            applies,
            "{last_host}"
        );
    }
}

#[test]
fn one_bad_value_hides_no_other_patch_or_port() {
    let patches = "configPatches: [{applyTo: LISTENER, patch: {value: {name: 1}}}, {applyTo: FILTER_CHAIN, patch: {operation: ADD}}]";
    let scenario = running_beside(&object("EnvoyFilter", "ml", &yaml(patches)));
    assert!(scenario.snapshot().outbound_filter().is_some());

    let ports = "ports: [{number: 70000, protocol: HTTP}, {number: 9090, protocol: HTTP}]";
    let scenario = running_beside(&object("ServiceEntry", "other", &yaml(ports)));
    assert!(scenario.snapshot().http_ports.all.contains(9090));
}

#[test]
fn a_cut_service_still_takes_all_of_its_ports() {
    let mut scenario = running();
    for last in [29_000, 29_001] {
        scenario.store(&neighbour("wide", 21_000..=last));
        assert!(scenario.was_affected);
        assert!(scenario.snapshot().http_ports.all.contains(last));
        assert!(!scenario.codes().contains("RM097"));
    }
    scenario
        .index
        .set(Kind::Service, &Key::new("other", "wide"), None);
    assert!(!scenario.snapshot().http_ports.all.contains(29_000));

    let selecting = yaml("{metadata: {namespace: ml}, spec: {selector: {ray.io/cluster: ray}}}");
    scenario.store(&merged(neighbour("wide", 21_000..=29_000), &selecting));
    assert!(scenario.conditions().starts_with("False"));
    assert!(scenario.codes().contains("RM097"));
}

#[test]
fn a_cut_mesh_service_is_still_compared_whole() {
    let entries = texts("2#=http", 9000).split_off(1000).join(",");
    let mut scenario = Scenario::new(&format!(
        "metadata: {{annotations: {{raymesh.dev/protocols: '{entries}'}}}}"
    ));
    let [_, service, ..] = OwnedRef::all_of("ray");
    let objects = scenario.start().desired().objects.unwrap();
    let wanted = objects
        .iter()
        .find(|object| object.owned_ref == service)
        .unwrap();
    assert!(wanted.field(&["spec", "ports"]).as_array().unwrap().len() >= 1024);
    scenario.store(&merged(
        wanted.manifest(),
        &json!({"metadata": {"labels": map("k#", 9000)}}),
    ));
    assert!(
        scenario
            .index
            .service("ml", "ray-mesh")
            .unwrap()
            .metadata
            .unread
            .is_some()
    );
    assert!(!scenario.codes().contains("RM097"));
    let stored = scenario.index.stored("ml", &service).unwrap();
    assert!(!stored.differs_at(&["spec", "ports"], wanted));
}

#[test]
fn a_cut_pod_is_named_and_is_still_a_peer() {
    let large: [fn(&mut Value); 2] = [
        |pod| {
            set_env(
                pod,
                "FQ_RAY_IP",
                &format!("a.b.svc.{}", "x".repeat(1 << 20)),
            );
        },
        |pod| json_patch::merge(&mut pod["metadata"]["labels"], &map("k#", 11_000)),
    ];
    for edit in large {
        let mut pod = Value::Null;
        running().run_pod("worker", |stored| pod = stored.clone());
        pod["metadata"]["namespace"] = "ml".into();
        let whole = running_beside(&pod);
        edit(&mut pod);
        assert!(kept_bytes(&pod) < 2 << 10);
        let cut = running_beside(&pod);
        assert_eq!(cut.conditions(), UNJUDGED);
        assert_eq!(cut.manifests(), whole.manifests());
    }
}

#[test]
fn a_cut_owner_or_namespace_keeps_its_settings() {
    let annotations = merged(
        map("raymesh.dev/a#", 9000),
        &json!({"raymesh.dev/access": "namespace"}),
    );
    for (kind, name) in [("RayJob", "batch"), ("Namespace", "ml")] {
        let labels = merged(map("a#", 100), &json!({"istio-injection": "enabled"}));
        let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
        let mut scenario = Scenario::new(OF_A_JOB);
        scenario.start().store(&merged(
            object(kind, "ml", &json!({})),
            &json!({"metadata": metadata}),
        ));
        assert_eq!(scenario.conditions(), UNJUDGED, "{kind}");
        assert!(
            kinds_written(&scenario).contains(&OwnedKind::AuthorizationPolicy),
            "{kind}"
        );
    }
}

#[test]
fn a_service_finds_a_cluster_with_too_many_labels_to_index() {
    let labels = map("k#", 100);
    let mut scenario = Scenario::new(&format!(
        "spec: {{headGroupSpec: {{template: {{metadata: {{labels: {labels}}}}}}}}}"
    ));
    for (value, is_selected) in [("other", false), ("v", true)] {
        scenario.store(&object(
            "Service",
            "ml",
            &json!({"selector": {"k99": value}}),
        ));
        assert_eq!(scenario.was_affected, is_selected);
    }
}
