//! This build takes over what the first release stored, with no write that would end a connection.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rig::generated::repository_file;
use rig::objects::{flags, items, label, name, text};
use rig::{Api, ControlPlane, Http, Istio, Kind, KubeRay, Process, Raymesh, Relay, Sandbox};
use rig::{eventually, pretend_running, until};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use crate::scene::{
    await_coverage, await_finding, await_pass, await_reason, chart, operator_pod, peer_authentication, peers,
    pods, scale, versions, written_since,
};

fn kind_of(object: &Value) -> Kind {
    match text(&object["kind"]) {
        "RayService" => Kind::RAY_SERVICE,
        "RayCluster" => Kind::RAY_CLUSTER,
        "Pod" => Kind::POD,
        "Service" => Kind::SERVICE,
        "DestinationRule" => Kind::DESTINATION_RULE,
        "VirtualService" => Kind::VIRTUAL_SERVICE,
        "EnvoyFilter" => Kind::ENVOY_FILTER,
        "RayMesh" => Kind::RAY_MESH,
        other => panic!("a fixture has the unknown kind {other}"),
    }
}

/// Stores the objects of one fixture, and returns the name of its RayCluster. The API server gives
/// each object a new uid, so the owner references are pointed at those.
fn load(api: &Api, fixture: &str) -> String {
    let path = repository_file(&format!("tests/released/v1/{fixture}.jsonl"));
    let mut uids: HashMap<String, Value> = HashMap::new();
    let mut cluster = None;
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let mut object: Value = serde_json::from_str(line).unwrap();
        let old_uid = object["metadata"]["uid"].take();
        if let Some(uid) = object.pointer_mut("/metadata/ownerReferences/0/uid") {
            *uid = uids[text(uid)].clone();
        }
        let is_ours = label(&object, "app.kubernetes.io/managed-by") == "raymesh";
        let query = if is_ours { "?fieldManager=raymesh" } else { "" };
        let stored = api.call("POST", kind_of(&object), query, &object).unwrap();
        uids.insert(text(&old_uid).to_owned(), stored["metadata"]["uid"].clone());

        // A kind with a status subresource drops the status that it is created with.
        if stored["status"] != object["status"] {
            let status = json!({"status": object["status"]});
            api.patch(kind_of(&object), &format!("{}/status", name(&object)), &status);
        }
        if object["kind"] == "RayCluster" {
            cluster = Some(name(&object).to_owned());
        }
    }
    cluster.unwrap()
}

/// Starts a control plane that holds every fixture in the namespace `ml`, as the first release left them.
/// Returns it with the names of the clusters.
fn as_released(sandbox: &Sandbox) -> (ControlPlane<'_>, [String; 3]) {
    let plane = KubeRay::V1_8.control_plane(sandbox);
    Istio::install_crds(&plane);
    Raymesh::install_crd(&plane);
    let api = plane.mesh_namespace("ml");
    api.create(Kind::PEER_AUTHENTICATION, &peer_authentication("STRICT"));
    plane.mesh_namespace("ray-system").create(Kind::POD, &operator_pod());
    let clusters = ["l7", "mtls", "rayservice"].map(|fixture| load(&api, fixture));
    (plane, clusters)
}

#[test]
fn the_only_write_narrows_the_export_of_a_ray_services_head_route() {
    Sandbox::test(|sandbox| {
        let (plane, clusters) = as_released(sandbox);
        let api = &plane.api.within("ml");
        let head_route = format!("{}-mesh-head", clusters[2]);
        let mut expected_route = api.get(Kind::VIRTUAL_SERVICE, &head_route)["spec"].take();
        expected_route["exportTo"] = json!([".", "ray-system"]);
        let others = || {
            let mut versions = versions(api);
            versions.remove(&format!("VirtualService/{head_route}")).unwrap();
            versions
        };
        let before = others();

        let _raymesh = Raymesh::start(&plane, "raymesh", &[]);
        for (cluster, level) in clusters.iter().zip(["l7", "mtls", "l7"]) {
            await_pass(api, cluster);
            await_reason(api, cluster, "InPlace");
            await_coverage(api, cluster, "PeerChains");
            let status = api.get(Kind::RAY_MESH, cluster)["status"].take();
            assert_eq!(status["level"], level);
            assert_eq!(items(&status["findings"]), &[] as &[Value]);
        }
        assert_eq!(others(), before);
        // The audit log also shows a write that changed nothing, or that was refused.
        let written = written_since(&plane, 0);
        for resource in ["pods", "services", "destinationrules", "envoyfilters"] {
            assert!(!written.contains(&resource.to_owned()), "{written:?}");
        }
        assert_eq!(api.get(Kind::VIRTUAL_SERVICE, &head_route)["spec"], expected_route);
    });
}

/// The first release's stamps do not name a transport, and its Pods hold theirs all the same.
#[test]
fn pods_of_the_first_release_keep_their_objects_when_injection_ends() {
    Sandbox::test(|sandbox| {
        let (plane, clusters) = as_released(sandbox);
        let api = &plane.api.within("ml");
        let _raymesh = Raymesh::start(&plane, "raymesh", &[]);
        for cluster in &clusters {
            await_pass(api, cluster);
        }
        let before = versions(api);

        api.patch(Kind::NAMESPACE, "ml", &json!({"metadata": {"labels": {"istio-injection": null}}}));
        for cluster in &clusters {
            await_pass(api, cluster);
        }
        assert_eq!(versions(api), before);
        for cluster in &clusters {
            await_reason(api, cluster, "NextPodLacksSidecar");
            await_coverage(api, cluster, "PeerChains");
        }
        assert_eq!(versions(api), before);
    });
}

#[test]
fn a_new_worker_matches_the_pods_of_the_first_release() {
    Sandbox::test(|sandbox| {
        let (plane, _) = as_released(sandbox);
        let api = &plane.api.within("ml");
        let raymesh = Raymesh::start(&plane, "raymesh", &[]);
        let _relay = Relay::install(&plane, &[&raymesh]);
        // Had it run while the fixtures were loaded, it would have made Pods and Services of its own.
        let _operator = KubeRay::V1_8.start(&plane);
        a_worker_joins_at_the_held_level(api, "l7", "mtls");
        a_worker_joins_at_the_held_level(api, "mtls", "l7");
    });
}

/// Each fixture's cluster is named after its level. It now asks for another, so that only the old
/// Pods can give the new worker theirs.
fn a_worker_joins_at_the_held_level(api: &Api, cluster: &str, asked: &str) {
    let is_worker = |pod: &&Value| label(pod, "ray.io/node-type") == "worker";
    let before = pods(api, cluster, 2);
    let old = before.iter().find(is_worker).unwrap();
    let annotation = json!({"metadata": {"annotations": {"raymesh.dev/level": asked}}});
    api.patch(Kind::RAY_CLUSTER, cluster, &annotation);
    await_finding(api, cluster, "RM063");

    scale(api, cluster, 2);
    let after = pods(api, cluster, 3);
    let new = after.iter().filter(is_worker).find(|pod| name(pod) != name(old)).unwrap();
    assert_eq!(label(new, "raymesh.dev/level"), cluster);
    let mut expected = flags(old);
    for value in expected.values_mut() {
        *value = value.replace("cpu-0", "cpu-1");
    }
    assert_eq!(flags(new), expected);

    pretend_running(api, new, "10.0.9.1");
    until("its chain", || peers(api, cluster), |now| now.len() == 3 && now[2] == "10.0.9.1");
}

/// A certificate and key in the format of the first release, made a month ago.
fn released_ca() -> (String, String) {
    let made = OffsetDateTime::now_utc() - Duration::days(30);
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, format!("raymesh-{}", made.unix_timestamp_nanos()));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params.not_before = made - Duration::hours(1);
    params.not_after = made + Duration::days(365);
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

/// With a new CA, the API server would stop trusting the old replicas in the middle of the roll-out.
#[test]
fn the_ca_of_the_first_release_is_kept() {
    Sandbox::test(|sandbox| the_ca_is_kept(sandbox, &ControlPlane::start(sandbox)));
}

fn the_ca_is_kept(sandbox: &Sandbox, plane: &ControlPlane) {
    KubeRay::V1_8.install_crds(plane);
    Raymesh::install_crd(plane);
    let (cert, key) = released_ca();
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "raymesh-ca"},
        "stringData": {"ca.crt": cert, "ca.key": key},
    });
    plane.apply("default", &secret.to_string());
    let kinds = [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS];
    for (kind, configuration) in kinds.into_iter().zip(chart(&["--show-only=templates/webhooks.yaml"])) {
        plane.api.create(kind, &configuration);
    }

    let mut serve = Raymesh::command(&["serve", "--listen=127.0.0.1:8443", "--admin-listen=127.0.0.1:8080"]);
    serve.args(["--kubeconfig", &plane.kubeconfig("raymesh")]);
    let mut replica = Process::start(sandbox.folder(), "raymesh-with-its-own-ca", &mut serve);
    eventually("it to be ready", || {
        replica.assert_running();
        match Http::new(None).send("GET", "http://127.0.0.1:8080/readyz", &[], b"")? {
            (200, _) => Ok(()),
            (_, why) => Err(why),
        }
    });
    for kind in kinds {
        for webhook in items(&plane.api.get(kind, "00-raymesh")["webhooks"]) {
            assert_eq!(webhook["clientConfig"]["caBundle"], STANDARD.encode(&cert));
        }
    }
    assert!(!written_since(plane, 0).contains(&"secrets".to_owned()));
}
