//! Ray workloads inside objects of kinds that raymesh does not know.

use rig::Raymesh;
use rig::objects::{to_yaml, yaml};
use serde_json::{Value, json};

use crate::manifests::{assert_verdict, at_l7, cluster, head, namespace, owner};

fn wrapper(spec: &Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Bundle", "metadata": {"name": "outer", "namespace": "lab"}, "spec": spec})
}

fn with_port(port: &str) -> Value {
    head(
        &format!("{{rayStartParams: {{object-manager-port: '{port}'}}}}"),
        "{}",
    )
}

/// The ways to hold a cluster, each with the path of the cluster's spec.
fn wrapped(cluster: &Value) -> [(Value, &'static str); 6] {
    let (job, service) = (
        owner("RayJob", cluster, "{}"),
        owner("RayService", cluster, "{}"),
    );
    [
        (
            json!({"components": [{}, {"template": cluster}]}),
            "spec.components[1].template.spec",
        ),
        (
            json!({"components": [{"template": job}]}),
            "spec.components[0].template.spec.rayClusterSpec",
        ),
        (
            json!({"template": {"spec": cluster["spec"]}}),
            "spec.template.spec",
        ),
        (
            json!({"parts": {"example.com/ray": cluster["spec"]}}),
            "spec.parts[example.com/ray]",
        ),
        (
            json!({"serving": service["spec"]}),
            "spec.serving.rayClusterConfig",
        ),
        (cluster["spec"].clone(), "spec"),
    ]
    .map(|(spec, path)| (wrapper(&spec), path))
}

#[test]
fn a_finding_points_into_the_wrapper() {
    for (wrapper, root) in wrapped(&with_port("15006")) {
        let text = to_yaml(&wrapper);
        let ran = Raymesh::run(&["check", "--output=json", "-"], text.as_bytes());
        let [finding] = &ran.findings()[..] else {
            panic!("{ran:?}");
        };
        let line = text
            .lines()
            .position(|line| line.contains("15006"))
            .unwrap()
            + 1;
        let path = format!("{root}.headGroupSpec.rayStartParams.object-manager-port");
        assert_eq!(
            json!(["code", "kind", "namespace", "name", "path", "line"].map(|key| &finding[key])),
            json!(["RM001", "Bundle", "lab", "outer", path, line])
        );
    }
    for (wrapper, _) in wrapped(&with_port("7006")) {
        let ran = Raymesh::check(&[wrapper]);
        assert!(
            ran.findings().is_empty() && ran.stderr.is_empty(),
            "{ran:?}"
        );
    }
}

#[test]
fn a_templates_annotations_and_its_surroundings_count() {
    let tls = at_l7(cluster("tlsOptions: {enabled: true}"));
    let template = json!({"template": {"metadata": tls["metadata"], "spec": tls["spec"]}});
    assert_verdict(
        &[wrapper(&template)],
        "RM020!",
        "spec.template.metadata.annotations[raymesh.dev/level]",
    );
    let mut outside = namespace("{}");
    outside["metadata"]["name"] = "lab".into();
    assert_verdict(&[wrapper(&json!([with_port("15006")])), outside], "", "");

    let closed = yaml(
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {policyTypes: [Egress]}}",
    );
    assert_verdict(
        &[wrapper(&json!([cluster("{}"), closed]))],
        "RM043",
        "spec[0].spec",
    );
}

#[test]
fn what_cannot_be_checked_is_named_and_fails_no_run() {
    for spec in [
        json!({"manifest": to_yaml(&with_port("15006"))}),
        json!({"template": with_port("{{ inputs.port }}")}),
        json!({"template": cluster("suspend: $SUSPEND")}),
    ] {
        let ran = Raymesh::check(&[wrapper(&spec)]);
        assert!(
            ran.status == 0
                && ran.findings().is_empty()
                && ran
                    .stderr
                    .contains("Not checked: a Ray workload in Bundle outer"),
            "{ran:?}"
        );
    }
}

#[test]
fn a_mention_of_ray_is_no_workload() {
    let mut applied = wrapper(&json!({}));
    applied["metadata"]["annotations"] = json!({"applied": with_port("15006").to_string()});
    for object in [
        applied,
        wrapper(&yaml(
            "{target: {apiVersion: ray.io/v1, kind: RayCluster, name: example}}",
        )),
        wrapper(&yaml("{properties: {headGroupSpec: {type: object}}}")),
        wrapper(&yaml(
            "{patches: [{path: /spec/headGroupSpec/serviceType}]}",
        )),
        wrapper(&yaml(
            "[{apiVersion: v1, kind: Service, spec: {selector: {ray.io/cluster: a}, clusterIP: None}}]",
        )),
    ] {
        let ran = Raymesh::check(&[object]);
        assert!(
            ran.findings().is_empty()
                && ran.stderr.contains("holds nothing")
                && !ran.stderr.contains("Not checked"),
            "{ran:?}"
        );
    }
}

#[test]
fn a_wrapper_is_found_in_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let fleet = wrapper(&json!({"template": {"spec": with_port("15006")["spec"]}}));
    std::fs::write(folder.path().join("fleet.yaml"), to_yaml(&fleet)).unwrap();
    let ran = Raymesh::run(&["check", folder.path().to_str().unwrap()], b"");
    assert!(ran.status == 1 && ran.stdout.contains("RM001"), "{ran:?}");
}
