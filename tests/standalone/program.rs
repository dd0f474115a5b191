//! The command line and the admin port.

use rig::Raymesh;
use rig::generated::assert_current;
use rig::objects::{flags, manifest};
use serde_json::Value;

use crate::golden;

#[test]
fn the_crd_is_current() {
    let output = Raymesh::command(&["crd"]).output().unwrap();
    assert_current("deploy/crds/raymeshes.yaml", &String::from_utf8(output.stdout).unwrap());
}

#[test]
fn the_admin_port_has_health_and_metrics() {
    let raymesh = Raymesh::standalone(&[]);
    assert_eq!(raymesh.admin("/healthz").0, 200);
    raymesh.mutate(&golden::pod("generated"));
    assert_eq!(raymesh.metric(&["raymesh_admissions_total", "kind=\"Pod\"", "outcome=\"patched\""]), 1.0);
    assert_eq!(raymesh.metric(&["raymesh_admission_duration_seconds_count"]), 1.0);
}

#[test]
fn a_bad_start_says_why() {
    for (arguments, env, cause) in [
        (&["serve", "--standalone", "no-such-file.yaml"][..], None, "no-such-file.yaml"),
        (&["serve", "--standalone", "--tls-cert=no.crt", "--tls-key=no.key"], None, "no.crt"),
        (&["serve", "--standalone"], Some(("RAYMESH_CLUSTER_DOMAIN", "a;b")), "expected a DNS name"),
    ] {
        let output = Raymesh::command(arguments).envs(env).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(cause), "{arguments:?}: {message}");
    }
}

#[test]
fn the_readmes_example_gets_a_patch() {
    let raymesh = Raymesh::standalone(&[manifest("examples/raycluster.yaml")]);
    let admitted = raymesh.review(
        "/mutate",
        "Pod",
        &manifest("examples/review.json")["request"]["object"],
        &Value::Null,
    );
    assert_eq!(flags(&admitted.object)["node-ip-address"], "cpu-0.example-mesh.default.svc.cluster.local");
}
