//! This build takes over what the releases stored, with no write that would end a connection.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rig::generated::repository_file;
use rig::objects::{flags, items, label, name, named, text};
use rig::{Api, ControlPlane, Http, Istio, Kind, KubeRay, Process, Raymesh, Relay, Sandbox};
use rig::{eventually, pretend_running, until};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use crate::scene::{
    await_coverage, await_finding, await_pass, await_reason, chart, finding_codes, grpc_service,
    operator_pod, peer_authentication, peers, pods, scale, transport, written_since,
};

/// Each fixture, with the level and the transport of its Pods. The first release's stamps name no transport.
const FIXTURES: [(&str, &str, &str); 10] = [
    ("v1/l7", "l7", "peer-chains"),
    ("v1/mtls", "mtls", "peer-chains"),
    ("v1/rayservice", "l7", "peer-chains"),
    ("v2/l7", "l7", "peer-matcher"),
    ("v2/access", "l7", "peer-matcher-only"),
    ("v2/peer-matcher", "mtls", "peer-matcher"),
    ("v2/peer-matcher-only", "mtls", "peer-matcher-only"),
    ("v2/peer-chains", "mtls", "peer-chains"),
    ("v2/listed-ports", "mtls", "listed-ports"),
    ("v2/retries", "mtls", "peer-matcher"),
];

/// A running cluster that a release left.
struct Released {
    api: Api,
    name: String,
    level: &'static str,
    transport: &'static str,
}

fn kind_of(object: &Value) -> Kind {
    match text(&object["kind"]) {
        "RayService" => Kind::RAY_SERVICE,
        "RayCluster" => Kind::RAY_CLUSTER,
        "Pod" => Kind::POD,
        "Service" => Kind::SERVICE,
        "DestinationRule" => Kind::DESTINATION_RULE,
        "VirtualService" => Kind::VIRTUAL_SERVICE,
        "EnvoyFilter" => Kind::ENVOY_FILTER,
        "PeerAuthentication" => Kind::PEER_AUTHENTICATION,
        "AuthorizationPolicy" => Kind::AUTHORIZATION_POLICY,
        "RayMesh" => Kind::RAY_MESH,
        other => panic!("a fixture has the unknown kind {other}"),
    }
}

/// Stores the objects of one fixture, and returns the name of its RayCluster. The API server gives
/// each object a new uid, so the owner references are pointed at those.
fn load(api: &Api, fixture: &str) -> String {
    let path = repository_file(&format!("tests/released/{fixture}.jsonl"));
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
            api.patch(
                kind_of(&object),
                &format!("{}/status", name(&object)),
                &status,
            );
        }
        if object["kind"] == "RayCluster" {
            cluster = Some(name(&object).to_owned());
        }
    }
    cluster.unwrap()
}

/// Starts a control plane that holds every fixture. The first release's share the namespace `ml`.
fn as_released(sandbox: &Sandbox) -> (ControlPlane<'_>, [Released; FIXTURES.len()]) {
    let plane = KubeRay::V1_8.control_plane(sandbox);
    Istio::install_crds(&plane);
    Raymesh::install_crd(&plane);
    let shared = plane.mesh_namespace("ml");
    shared.create(Kind::PEER_AUTHENTICATION, &peer_authentication("STRICT"));
    plane
        .mesh_namespace("ray-system")
        .create(Kind::POD, &operator_pod());
    let clusters = FIXTURES.map(|(fixture, level, transport)| {
        let api = fixture
            .strip_prefix("v2/")
            .map_or_else(|| shared.clone(), |name| plane.mesh_namespace(name));
        Released {
            name: load(&api, fixture),
            api,
            level,
            transport,
        }
    });
    (plane, clusters)
}

impl Released {
    /// Returns the cluster's EnvoyFilter as each of its Pods' sidecars gets it, by the Pod's name. Istio leaves
    /// out a patch that matches metadata which the sidecar lacks.
    fn filter_by_pod(&self) -> BTreeMap<String, Value> {
        let spec = self
            .api
            .get(Kind::ENVOY_FILTER, &format!("{}-mesh", self.name))["spec"]
            .take();
        let mut filters = BTreeMap::new();
        for pod in self
            .api
            .list(Kind::POD, &format!("ray.io/cluster={}", self.name))
        {
            let env = &named(&pod["spec"]["containers"], "istio-proxy")["env"];
            let reaches_it = |patch: &Value| {
                let mut wanted = patch["match"]["proxy"]["metadata"]
                    .as_object()
                    .into_iter()
                    .flatten();
                wanted
                    .all(|(key, value)| named(env, &format!("ISTIO_META_{key}"))["value"] == *value)
            };
            let mut filter = spec.clone();
            if let Some(Value::Array(patches)) = filter.get_mut("configPatches") {
                patches.retain(reaches_it);
            }
            filters.insert(name(&pod).to_owned(), filter);
        }
        filters
    }

    /// Returns what istiod reads of the namespace's objects, but for the EnvoyFilters, which new sidecars need
    /// more of. The generation also shows an edit of an Istio object that was undone.
    fn contents(&self) -> BTreeMap<String, Value> {
        let mut contents = BTreeMap::new();
        for kind in [
            Kind::SERVICE,
            Kind::DESTINATION_RULE,
            Kind::VIRTUAL_SERVICE,
            Kind::AUTHORIZATION_POLICY,
        ] {
            for object in self.api.list(kind, "") {
                let key = format!("{}/{}", text(&object["kind"]), name(&object));
                let meta = &object["metadata"];
                let export = &meta["annotations"]["networking.istio.io/exportTo"];
                contents.insert(
                    key,
                    json!([
                        meta["uid"],
                        meta["generation"],
                        meta["labels"],
                        export,
                        object["spec"]
                    ]),
                );
            }
        }
        contents
    }
}

#[test]
fn running_sidecars_see_no_change_but_the_narrower_export_of_a_ray_services_head_route() {
    Sandbox::test(|sandbox| {
        let (plane, clusters) = as_released(sandbox);
        let Released {
            api: shared,
            name: of_the_service,
            ..
        } = &clusters[2];
        let head_route = format!("{of_the_service}-mesh-head");
        let mut expected_route = shared.get(Kind::VIRTUAL_SERVICE, &head_route)["spec"].take();
        expected_route["exportTo"] = json!([".", "ray-system"]);
        let state = |cluster: &Released| {
            let mut contents = cluster.contents();
            contents.remove(&format!("VirtualService/{head_route}"));
            (contents, cluster.filter_by_pod())
        };
        let before = clusters.each_ref().map(state);

        let _raymesh = Raymesh::start(&plane, "raymesh", &[]);
        for Released {
            api,
            name,
            level,
            transport,
        } in &clusters
        {
            await_pass(api, name);
            await_reason(api, name, "InPlace");
            if *transport != "listed-ports" {
                await_coverage(api, name, "PeerChains");
            }
            assert_eq!(api.get(Kind::RAY_MESH, name)["status"]["level"], *level);
            assert_eq!(finding_codes(api, name), [""; 0], "{name}");
        }
        for (cluster, before) in clusters.iter().zip(&before) {
            assert_eq!(state(cluster), *before, "{}", cluster.name);
        }
        // Each object is written once, for the annotation by which it is known after a restore.
        let mut writes = plane.raymesh_requests();
        writes.retain(|request| {
            let resources = [
                "pods",
                "services",
                "destinationrules",
                "authorizationpolicies",
            ];
            request.is_write() && resources.contains(&request.resource.as_str())
        });
        let written = BTreeSet::from_iter(
            writes
                .iter()
                .map(|write| (&write.resource, &write.namespace, &write.name)),
        );
        assert_eq!(written.len(), writes.len(), "{writes:?}");
        assert!(
            writes
                .iter()
                .all(|write| write.verb == "patch" && write.name.contains("-mesh")),
            "{writes:?}"
        );
        for Released { api, name, .. } in &clusters {
            let service = api.get(Kind::SERVICE, &format!("{name}-mesh"));
            assert!(
                text(&service["metadata"]["annotations"]["raymesh.dev/made-for"]).starts_with(name)
            );
        }
        assert_eq!(
            shared.get(Kind::VIRTUAL_SERVICE, &head_route)["spec"],
            expected_route
        );

        // The releases would list these ports as TCP, which adds a listener for each Pod.
        plane
            .mesh_namespace("neighbour")
            .create(Kind::SERVICE, &grpc_service("late", [16686, 50052]));
        for (cluster, before) in clusters.iter().zip(&before) {
            await_pass(&cluster.api, &cluster.name);
            assert_eq!(state(cluster), *before, "{}", cluster.name);
        }
    });
}

#[test]
fn released_pods_keep_their_objects_when_injection_ends() {
    Sandbox::test(|sandbox| {
        let (plane, clusters) = as_released(sandbox);
        let _raymesh = Raymesh::start(&plane, "raymesh", &[]);
        let settled = || {
            for cluster in &clusters {
                await_pass(&cluster.api, &cluster.name);
            }
            clusters
                .each_ref()
                .map(|cluster| (cluster.contents(), cluster.filter_by_pod()))
        };
        let before = settled();

        let unlabelled = json!({"metadata": {"labels": {"istio-injection": null}}});
        for Released { api, name, .. } in &clusters {
            api.patch(Kind::NAMESPACE, &api.namespace, &unlabelled);
            await_reason(api, name, "NextPodLacksSidecar");
        }
        assert_eq!(settled(), before);
    });
}

#[test]
fn a_new_worker_matches_the_released_pods() {
    Sandbox::test(|sandbox| {
        let (plane, clusters) = as_released(sandbox);
        let raymesh = Raymesh::start(&plane, "raymesh", &[]);
        let _relay = Relay::install(&plane, &[&raymesh]);
        // Had it run while the fixtures were loaded, it would have made Pods and Services of its own.
        let _operator = KubeRay::V1_8.start(&plane);
        std::thread::scope(|scope| {
            for cluster in &clusters {
                // KubeRay scales a RayService's cluster only by way of the RayService.
                if cluster.api.get(Kind::RAY_CLUSTER, &cluster.name)["metadata"]["ownerReferences"]
                    .is_null()
                {
                    scope.spawn(|| a_worker_joins(cluster));
                }
            }
        });
    });
}

/// The cluster now asks for another level, so that only the old Pods can give the new worker theirs.
fn a_worker_joins(released: &Released) {
    let Released {
        api,
        name: cluster,
        level,
        ..
    } = released;
    let is_worker = |pod: &&Value| label(pod, "ray.io/node-type") == "worker";
    let mesh_service = || api.get(Kind::SERVICE, &format!("{cluster}-mesh"))["spec"].take();
    let (before, service) = (pods(api, cluster, 2), mesh_service());
    let old = before.iter().find(is_worker).unwrap();
    let asked = if *level == "l7" { "mtls" } else { "l7" };
    api.patch(
        Kind::RAY_CLUSTER,
        cluster,
        &json!({"metadata": {"annotations": {"raymesh.dev/level": asked}}}),
    );
    await_finding(api, cluster, "RM063");

    scale(api, cluster, 2);
    let after = pods(api, cluster, 3);
    let new = after
        .iter()
        .filter(is_worker)
        .find(|pod| name(pod) != name(old))
        .unwrap();
    assert_eq!(
        [label(new, "raymesh.dev/level"), text(&transport(new))],
        [*level, released.transport],
        "{cluster}"
    );
    let mut expected = flags(old);
    for value in expected.values_mut() {
        *value = value.replace("cpu-0", "cpu-1");
    }
    assert_eq!(flags(new), expected, "{cluster}");

    pretend_running(api, new, "10.0.99.1");
    if released.transport != "listed-ports" {
        let is_added = |now: &Vec<String>| now.len() == 3 && now.contains(&"10.0.99.1".to_owned());
        until("its address", || peers(api, cluster), is_added);
    }
    await_pass(api, cluster);
    assert_eq!(mesh_service(), service, "{cluster}");
}

/// A certificate and key in the format of the first release, made a month ago.
fn released_ca() -> (String, String) {
    let made = OffsetDateTime::now_utc() - Duration::days(30);
    let mut params = CertificateParams::default();
    params.distinguished_name.push(
        DnType::CommonName,
        format!("raymesh-{}", made.unix_timestamp_nanos()),
    );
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
    for (kind, configuration) in kinds
        .into_iter()
        .zip(chart(&["--show-only=templates/webhooks.yaml"]))
    {
        plane.api.create(kind, &configuration);
    }

    let mut serve = Raymesh::command(&[
        "serve",
        "--listen=127.0.0.1:8443",
        "--admin-listen=127.0.0.1:8080",
    ]);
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
