//! `examples/ingress`: two clusters under their own host names, through one gateway that wants a JWT.

use rig::objects::{items, text};
use rig::{Kind, Pki, eventually, until};
use serde_json::{Value, json};

use crate::scene::{Background, OPERATOR, Scene, at_l7, cluster, without_token};

const ISSUER: &str = "https://login.example.com";
const SECRET: &str = "a-secret-of-thirty-two-bytes-...";
const HOSTS: [&str; 2] = ["research.ray.example.com", "nightly.ray.example.com"];

/// Where the laptop keeps the certificate of the gateway's authority.
const AUTHORITY: &str = "/tmp/ca.crt";

#[test]
fn each_team_reaches_its_own_cluster_at_l7() {
    each_team_reaches_its_own_cluster("l7");
}

#[test]
fn each_team_reaches_its_own_cluster_at_mtls() {
    each_team_reaches_its_own_cluster("mtls");
}

fn each_team_reaches_its_own_cluster(level: &str) {
    Scene::run_with(&[&format!("operators={{{OPERATOR}}}")], |scene| {
        if level == "l7" {
            // The Namespace asks, so that the examples are applied as they stand.
            scene.api.patch(Kind::NAMESPACE, "ml", &at_l7(json!({})));
        }
        let _issuer = start_issuer(scene);
        scene.apply_example("ingress/gateway.yaml");
        let laptop = laptop(scene);
        scene.apply_example("ingress/raycluster.yaml");
        scene.apply_example("ingress/rayjob.yaml");
        let head = scene.nodes("research", 1).head;
        let job = || scene.api.get(Kind::RAY_JOB, "nightly")["status"].take();
        let job = until("the job to succeed", job, |status| {
            status["jobStatus"] == "SUCCEEDED"
        });

        let token = |secret, group: &str| {
            let claims = json!({"aud": "ray", "groups": [group]}).to_string();
            format!(
                "Authorization: Bearer {}",
                scene.check(&laptop, &["net.signed_token", ISSUER, secret, &claims])
            )
        };
        let (researcher, pipeline) = (token(SECRET, "researchers"), token(SECRET, "pipelines"));
        let jobs = |host: &str, header: &str| {
            scene.try_check(
                &laptop,
                &[
                    "net.get_trusting",
                    AUTHORITY,
                    &format!("https://{host}/api/jobs/"),
                    header,
                ],
            )
        };
        for (host, own, others) in [
            (HOSTS[0], &researcher, &pipeline),
            (HOSTS[1], &pipeline, &researcher),
        ] {
            let answer = until(
                host,
                || jobs(host, own).unwrap_or_else(|error| error),
                |answer| answer.starts_with("200"),
            );
            assert_eq!(
                answer.contains(text(&job["jobId"])),
                host == HOSTS[1],
                "{answer}"
            );
            assert_eq!(
                jobs(host, "Accept: */*").unwrap(),
                "403 RBAC: access denied"
            );
            assert_eq!(jobs(host, others).unwrap(), "403 RBAC: access denied");
            assert!(
                jobs(host, &token("another secret", "researchers"))
                    .unwrap()
                    .starts_with("401 Jwt")
            );
            assert_eq!(
                scene.check(
                    &laptop,
                    &["work.cpus_through_gateway", host, AUTHORITY, own]
                ),
                if host == HOSTS[0] { "2.0" } else { "1.0" }
            );
        }
        scene.check(
            &laptop,
            &[
                "work.submit_job_through_gateway",
                HOSTS[0],
                AUTHORITY,
                &researcher,
            ],
        );
        assert!(
            scene
                .try_check(
                    &laptop,
                    &[
                        "work.cpus_through_gateway",
                        HOSTS[0],
                        AUTHORITY,
                        "Accept: */*"
                    ]
                )
                .is_err()
        );

        let stranger = scene.client(
            &scene.node.plane.mesh_namespace("other"),
            "stranger",
            json!({}),
        );
        let denials = || scene.sidecar(&head).policy_denials();
        let before = denials();
        let around_the_gateway = scene.check(
            &stranger,
            &["net.get", "http://research-head-svc.ml:8265/api/jobs/"],
        );
        assert!(
            denials() > before && !around_the_gateway.starts_with("200"),
            "{around_the_gateway}"
        );
        // At `mtls` this Envoy may take the dashboard for TCP, and close the connection with no answer.
        if level == "l7" {
            assert_eq!(around_the_gateway, "403 RBAC: access denied");
        }
        for mesh in scene.api.list(Kind::RAY_MESH, "") {
            assert_eq!(mesh["status"]["level"], level);
            assert!(items(&mesh["status"]["findings"]).is_empty(), "{mesh}");
        }
    });
}

/// Serves the key at the address that the example has for its identity provider.
fn start_issuer(scene: &Scene) -> Background {
    let auth = scene.node.plane.namespace("auth", json!({}));
    let pod = scene.client(&auth, "login", json!({}));
    let spec = json!({"selector": {"app": "login"}, "ports": [{"port": 80, "targetPort": 8080}]});
    auth.create(
        Kind::SERVICE,
        &json!({"metadata": {"name": "login"}, "spec": spec}),
    );
    let server = scene.start_check(&pod, &["net.serve_key", "8080", SECRET]);
    let istiod = scene
        .api
        .within("istio-system")
        .list(Kind::POD, "app=istiod")
        .remove(0);
    let fetch = [
        "wget",
        "-qO-",
        "--tries=1",
        "--timeout=5",
        "http://login.auth.svc.cluster.local/jwks.json",
    ];
    eventually("istiod to reach the key", || {
        scene.node.exec(&istiod, "discovery", &fetch)
    });
    server
}

/// Gives the gateway its certificate. Returns a Pod outside the mesh that trusts it, and resolves the host names to it.
fn laptop(scene: &Scene) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let pki = Pki::new(folder.path(), &["*.ray.example.com"]);
    let secret = [
        "create",
        "secret",
        "tls",
        "ray-example-com",
        "--cert",
        &pki.cert,
        "--key",
        &pki.key,
    ];
    scene
        .node
        .plane
        .kubectl(&[&secret[..], &["--namespace=ray-gateway"]].concat());

    let address = scene
        .api
        .within("ray-gateway")
        .get(Kind::SERVICE, "ingress")["spec"]["clusterIP"]
        .take();
    let mut spec = cluster()["spec"]["headGroupSpec"]["template"]["spec"].take();
    spec["hostAliases"] = json!([{"ip": address, "hostnames": HOSTS}]);
    let ray = &mut spec["containers"][0];
    ray["env"] = json!([{"name": "CA", "value": std::fs::read_to_string(&pki.ca).unwrap()}, without_token()]);
    ray["command"] = json!([
        "sh",
        "-c",
        format!("printenv CA >{AUTHORITY} && exec sleep infinity")
    ]);
    let outside = scene.api.within("default");
    outside.create(
        Kind::POD,
        &json!({"metadata": {"name": "laptop", "labels": {"app": "laptop"}}, "spec": spec}),
    );
    scene.node.ready_pods(&outside, "app=laptop", 1).remove(0)
}
