//! Small manifests with their right verdicts, for every suite that judges one.

use serde_json::{Value, json};

use crate::objects::{manifest, text, yaml};

pub struct Case {
    pub name: &'static str,
    pub manifest: Value,
    pub codes: Vec<&'static str>,
    pub is_denied: bool,
}

pub fn codes(findings: &[Value]) -> Vec<&str> {
    findings
        .iter()
        .map(|finding| text(&finding["code"]))
        .collect()
}

/// In a namespace with sidecars.
pub fn cases() -> Vec<Case> {
    let cluster = |ray: &str, group: &str, params: &str| {
        let mut cluster: Value = serde_json::from_str(
            &manifest("examples/raycluster.yaml")
                .to_string()
                .replace("2.52.0", ray),
        )
        .unwrap();
        cluster.pointer_mut(group).unwrap()["rayStartParams"] = yaml(params);
        cluster
    };
    let workers = |params| cluster("2.52.0", "/spec/workerGroupSpecs/0", params);
    let grpc_flag = |ray| cluster(ray, "/spec/headGroupSpec", "dashboard-grpc-port: '6384'");
    let autoscaled = |annotations: Value| {
        let mut cluster = cluster("2.46.0", "/spec/headGroupSpec", "{}");
        cluster["spec"]["enableInTreeAutoscaling"] = true.into();
        cluster["spec"]["workerGroupSpecs"][0]["maxReplicas"] = 4.into();
        cluster["metadata"]["annotations"] = annotations;
        cluster
    };
    let dashboard = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "dashboard"}, "spec": {
        "selector": {"ray.io/cluster": "example", "ray.io/node-type": "head"},
        "ports": [{"name": "http-dashboard", "port": 80, "targetPort": 8265, "appProtocol": "grpc"}],
    }});
    let cases: [(_, _, &[_], _); 10] = [
        ("autoscaler v1", autoscaled(json!({})), &[], false),
        (
            "autoscaler v1 forced to l7",
            autoscaled(json!({"raymesh.dev/level": "l7"})),
            &["RM020"],
            true,
        ),
        ("the dashboard called grpc", dashboard, &["RM011"], true),
        (
            "the default range written out",
            workers("{min-worker-port: '10002', max-worker-port: '19999'}"),
            &["RM002"],
            true,
        ),
        (
            "five worker ports",
            workers("{num-cpus: '2', min-worker-port: '10002', max-worker-port: '10006'}"),
            &["RM031"],
            false,
        ),
        ("a flag on an older Ray", grpc_flag("2.35.0"), &[], false),
        (
            "a flag that Ray has removed",
            grpc_flag("2.52.0"),
            &["RM008"],
            true,
        ),
        (
            "only a fixed port",
            workers("object-manager-port: '10040'"),
            &[],
            false,
        ),
        (
            "a port inside its own range",
            workers(
                "{object-manager-port: '10040', min-worker-port: '10002', max-worker-port: '10101'}",
            ),
            &["RM004"],
            true,
        ),
        (
            "Flyte's address",
            workers("node-ip-address: $MY_POD_IP"),
            &[],
            false,
        ),
    ];
    cases
        .map(|(name, manifest, codes, is_denied)| Case {
            name,
            manifest,
            codes: codes.to_vec(),
            is_denied,
        })
        .into()
}
