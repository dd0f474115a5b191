//! Large bodies, and certificates that change.

use rig::{Pki, Raymesh, until};
use serde_json::{Value, json};

use crate::golden;

#[test]
fn no_body_takes_much_memory() {
    let raymesh = Raymesh::standalone(&[]);
    assert_eq!(raymesh.post("/mutate", &vec![b' '; (7 << 20) + 1]).0, 413);

    let with = |pointer: &str, value: Value| {
        let mut pod = golden::pod("written");
        *pod.pointer_mut(pointer).unwrap() = value;
        pod
    };
    let long_script = with(
        "/spec/containers/0/args/0",
        format!("ray start {}", "a ".repeat(1_400_000)).into(),
    );
    assert!(raymesh.mutate(&long_script).response.get("patch").is_some());
    let is_refused_as_unreadable = |pod: &Value| {
        let response = raymesh.mutate(pod).response;
        response["allowed"] == false && response["status"]["message"].to_string().contains("RM076")
    };
    for count in [99_000, 2_000_000] {
        assert!(is_refused_as_unreadable(&with(
            "/spec/containers",
            vec![json!({}); count].into()
        )));
    }
    let mut labelled = golden::pod("written");
    (0..98_000)
        .for_each(|number| labelled["metadata"]["labels"][format!("k{number}")] = "v".into());
    assert!(is_refused_as_unreadable(&labelled));
    assert_eq!(
        raymesh
            .review("/validate", "Pod", &labelled, &Value::Null)
            .response["allowed"],
        true
    );
    let groups = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "spec": {"workerGroupSpecs": vec![json!({}); 90_000]}});
    assert_eq!(
        raymesh
            .review("/validate", "RayCluster", &groups, &Value::Null)
            .response["allowed"],
        false
    );
    assert!(
        raymesh.process.memory_mib("VmHWM") < 96.0,
        "{} MiB",
        raymesh.process.memory_mib("VmHWM")
    );
}

#[test]
fn certificate_files_are_reloaded_unless_broken() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [first, second] = folders
        .each_ref()
        .map(|folder| Pki::new(folder.path(), &["127.0.0.1"]));
    let raymesh =
        Raymesh::standalone_with(&[], &["--tls-cert", &first.cert, "--tls-key", &first.key]);

    std::fs::copy(&second.cert, &first.cert).unwrap();
    until(
        "it to notice that the key does not fit",
        || raymesh.log(),
        |log| log.contains("keeping the old certificate"),
    );
    assert!(raymesh.is_trusted_by(&first) && !raymesh.is_trusted_by(&second));
    std::fs::copy(&second.key, &first.key).unwrap();
    until(
        "the new certificate",
        || raymesh.is_trusted_by(&second),
        |is_trusted| *is_trusted,
    );

    let guarded = Raymesh::standalone_with(
        &[],
        &[
            "--tls-cert",
            &second.cert,
            "--tls-key",
            &second.key,
            "--client-ca",
            &first.ca,
        ],
    );
    assert!(
        !guarded.is_trusted_by(&second),
        "a caller without a certificate got in"
    );
}
