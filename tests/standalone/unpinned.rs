//! What `--envoy-filters` changes: the width of `mtls`, the listener budget and the warnings.

use rig::Raymesh;
use rig::objects::{manifest, text};
use rig::verdicts::codes;
use serde_json::{Value, json};

use crate::{golden, manifests};

const WITHOUT: &str = "--envoy-filters=false";

fn example(edit: impl FnOnce(&mut Value)) -> Value {
    let mut cluster = manifest("examples/raycluster.yaml");
    edit(&mut cluster["spec"]["workerGroupSpecs"][0]);
    cluster
}

fn findings(resource: &Value, flags: &[&str]) -> Vec<Value> {
    manifests::findings(std::slice::from_ref(resource), flags)
}

#[test]
fn at_mtls_the_worker_range_is_wide_only_on_peer_chains() {
    let command = |flags| {
        let raymesh = Raymesh::standalone_with(&[golden::annotated(&[("level", "mtls")])], flags);
        raymesh.mutate(&golden::pod("headgroup")).object["spec"]["containers"][0]["args"]
            .to_string()
    };
    assert!(command(&[]).contains("--min-worker-port=15091 --max-worker-port=19999"));
    assert!(command(&[WITHOUT]).contains("--min-worker-port=10002 --max-worker-port=10101"));

    let mut wide = example(|group| {
        group["rayStartParams"] = json!({"min-worker-port": "20000", "max-worker-port": "22999"});
    });
    wide["metadata"]["annotations"] = json!({"raymesh.dev/level": "mtls"});
    assert_eq!(codes(&findings(&wide, &[])), [""; 0]);
    assert_eq!(codes(&findings(&wide, &[WITHOUT])), ["RM007"]);
}

/// A Pod lists 112 ports, so 89 Pods are within 10,000 listeners and 90 are not.
#[test]
fn without_chains_auto_stays_off_above_the_listener_budget() {
    for (workers, flags, level, expected) in [
        (88, &[WITHOUT][..], "mtls", &[][..]),
        (89, &[WITHOUT], "off", &["RM036"]),
        (89, &["--istio-namespace=default"], "off", &["RM036"]),
        (10_239, &[], "mtls", &[]),
        (10_240, &[], "mtls", &["RM047"]),
        (10_240, &["--pod-networks=10.0.0.0/8"], "mtls", &[]),
    ] {
        let cluster = example(|group| {
            group["replicas"] = workers.into();
            group["rayStartParams"] = json!({"node-ip-address": "$MY_POD_IP"});
        });
        let rendered = Raymesh::run(
            &[&["render", "-"], flags].concat(),
            cluster.to_string().as_bytes(),
        )
        .stdout;
        assert!(
            rendered.contains(&format!(": level {level}, because")),
            "{workers} {flags:?}: {rendered}"
        );
        assert_eq!(
            codes(&findings(&cluster, flags)),
            expected,
            "{workers} {flags:?}"
        );
    }
}

#[test]
fn above_the_budget_l7_stands_in_only_where_the_cap_allows_it() {
    let large = example(|group| {
        group["replicas"] = 199.into();
        group["maxReplicas"] = 199.into();
    });
    for (flags, level, expected) in [
        (&[WITHOUT][..], "l7", &[][..]),
        (&[WITHOUT, "--default-level=mtls"], "off", &["RM036"]),
        (&["--default-level=mtls"], "mtls", &[]),
    ] {
        let rendered = manifests::rendered(std::slice::from_ref(&large), flags);
        assert_eq!(
            manifests::find(&rendered, "RayMesh", "example")["status"]["level"],
            level,
            "{flags:?}"
        );
        let findings = findings(&large, flags);
        assert_eq!(codes(&findings), expected, "{flags:?}");
        assert!(
            findings
                .iter()
                .all(|finding| finding["severity"] == "error"),
            "{findings:?}"
        );
    }
}

#[test]
fn what_will_hang_without_chains_gets_a_warning() {
    let container = |field: &'static str, value: Value| {
        example(|group| group["template"]["spec"]["containers"][0][field] = value)
    };
    let limit = |resource: &str, count: u32| {
        container("resources", json!({"limits": {"cpu": 2, resource: count}}))
    };
    let config = "applications: [{runtime_env: {env_vars: {RAY_SERVE_USE_GRPC_BY_DEFAULT: '1'}}}]";
    let spec = json!({"serveConfigV2": config, "rayClusterConfig": example(|_| {})["spec"]});
    let service = json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "a"}, "spec": spec});
    for (resource, code, what) in [
        (limit("nvidia.com/gpu", 1), "RM046", "Ray Train"),
        (limit("nvidia.com/mig-1g.5gb", 1), "RM046", "NCCL"),
        (limit("google.com/tpu", 4), "RM046", "group cpu"),
        (
            example(|group| group["rayStartParams"] = json!({"num-gpus": "1"})),
            "RM046",
            "vLLM",
        ),
        (
            container(
                "env",
                json!([{"name": "RAY_SERVE_PROXY_USE_GRPC", "value": "1"}]),
            ),
            "RM044",
            "Serve's replicas",
        ),
        (
            container(
                "env",
                json!([{"name": "RAY_SERVE_ENABLE_DIRECT_INGRESS", "value": "1"}]),
            ),
            "RM044",
            "DIRECT_INGRESS",
        ),
        (service, "RM044", "RAY_SERVE_USE_GRPC_BY_DEFAULT"),
    ] {
        assert_eq!(codes(&findings(&resource, &[])), [""; 0], "{what}");
        let warnings = findings(&resource, &[WITHOUT]);
        assert_eq!(codes(&warnings), [code], "{what}");
        assert!(
            text(&warnings[0]["message"]).contains(what)
                && text(&warnings[0]["message"]).contains("will hang")
        );
    }
    assert_eq!(
        codes(&findings(&limit("nvidia.com/gpu", 0), &[WITHOUT])),
        [""; 0]
    );
}

#[test]
fn a_pod_network_that_is_surely_a_mistake_is_refused() {
    for (network, cause) in [
        ("10.244.0.0", "expected a range"),
        ("10.244.0.0/16,0.0.0.0/0", "every address"),
        ("10.244.3.0/16", "that would be 10.244.0.0/16"),
    ] {
        let ran = Raymesh::run(&["check", "-", "--pod-networks", network], b"");
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{ran:?}");
    }
}
