//! The ways in which KubeRay's operator is installed, under STRICT.

use rig::Raymesh;
use rig::objects::yaml;
use serde_json::{Value, json};

use crate::manifests::{STRICT, assert_verdict, at_l7, cluster, head, owner};

/// The operator's Pod after a merge patch to its own container, with a sidecar if it `is_in_mesh`.
fn operator(is_in_mesh: bool, container: &str) -> Value {
    let mut containers = vec![yaml(
        "{name: manager, image: 'quay.io/kuberay/operator:v1.8.0'}",
    )];
    json_patch::merge(&mut containers[0], &yaml(container));
    containers.extend(is_in_mesh.then(|| json!({"name": "istio-proxy"})));
    let labels = json!({"app.kubernetes.io/name": "kuberay-operator", "app.kubernetes.io/component": "kuberay-operator"});
    let metadata = json!({"name": if is_in_mesh { "inside" } else { "outside" }, "namespace": "ray-system", "labels": labels});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}})
}

fn beside(resource: &Value, operators: &[Value]) -> Vec<Value> {
    [&[resource.clone(), yaml(STRICT)], operators].concat()
}

#[test]
fn a_job_is_stuck_unless_an_operator_that_watches_it_calls_from_the_mesh() {
    let relabelled = |key: &str| {
        let mut pod = operator(false, "{}");
        pod["metadata"]["labels"][format!("app.kubernetes.io/{key}")] = "ray-controller".into();
        pod
    };
    let outside = || operator(false, "{}");
    let job = owner("RayJob", &cluster("{}"), "{}");
    for (operators, codes) in [
        (vec![outside()], "RM065!"),
        (vec![relabelled("component")], "RM065!"),
        (vec![relabelled("name")], "RM065!"),
        (
            vec![operator(true, "{args: [--use-kubernetes-proxy]}")],
            "RM065!",
        ),
        (
            vec![operator(true, "{args: [-use-kubernetes-proxy=T]}")],
            "RM065!",
        ),
        (
            vec![
                outside(),
                operator(true, "{args: [--watch-namespace, other]}"),
            ],
            "RM065!",
        ),
        (
            vec![
                outside(),
                operator(true, "{args: ['--watch-namespace=other,default']}"),
            ],
            "",
        ),
        (
            vec![operator(false, "{args: [--watch-namespace=other]}")],
            "",
        ),
        (
            vec![operator(true, "{args: [--use-kubernetes-proxy=false]}")],
            "",
        ),
        (
            vec![operator(
                true,
                "{args: [--use-kubernetes-proxy, --config=flags-are-ignored.yaml]}",
            )],
            "",
        ),
    ] {
        assert_verdict(
            &beside(&job, &operators),
            codes,
            if codes.is_empty() { "" } else { "9443" },
        );
    }
    assert_verdict(&beside(&cluster("{}"), &[outside()]), "", "");
}

#[test]
fn files_that_set_no_mode_are_for_a_strict_mesh() {
    let job = owner("RayJob", &cluster("{}"), "{}");
    let permissive = yaml(&STRICT.replace("STRICT", "PERMISSIVE"));
    let with_webhooks = "{env: [{name: ENABLE_WEBHOOKS, value: 'true'}]}";
    for (operator, codes) in [
        (operator(false, "{}"), "RM065!"),
        (operator(true, "{args: [--use-kubernetes-proxy]}"), "RM065!"),
        (operator(true, with_webhooks), "RM079"),
        (operator(true, "{}"), ""),
    ] {
        assert_verdict(&[job.clone(), operator.clone()], codes, "");
        assert_verdict(&[job.clone(), operator, permissive.clone()], "", "");
    }
}

#[test]
fn a_job_on_somebody_elses_cluster_needs_the_operator_too() {
    let spec = json!({"clusterSelector": {"ray.io/cluster": "example"}});
    let job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "borrower"}, "spec": spec});
    assert_verdict(
        &beside(&job, &[cluster("{}"), operator(false, "{}")]),
        "RM065!",
        "spec.clusterSelector",
    );
    assert_verdict(
        &beside(&job, &[cluster("{}"), operator(true, "{}")]),
        "",
        "",
    );
}

#[test]
fn a_config_file_that_cannot_be_read_gets_a_note() {
    let job = owner("RayJob", &cluster("{}"), "{}");
    let checked = Raymesh::check(&beside(
        &job,
        &[operator(
            true,
            "{args: [--config, /etc/kuberay/config.yaml]}",
        )],
    ));
    assert!(
        checked.findings().is_empty() && checked.stderr.contains("useKubernetesProxy"),
        "{checked:?}"
    );
}

#[test]
fn the_operators_webhooks_need_their_port_left_open() {
    let with_webhooks = "{env: [{name: ENABLE_WEBHOOKS, value: 'true'}]}";
    let mut excluded = operator(true, with_webhooks);
    excluded["metadata"]["annotations"] =
        json!({"traffic.sidecar.istio.io/excludeInboundPorts": "9443"});
    for (operator, codes) in [
        (operator(true, with_webhooks), "RM079"),
        (operator(false, with_webhooks), ""),
        (excluded, ""),
    ] {
        assert_verdict(&beside(&cluster("{}"), &[operator]), codes, "");
    }
}

#[test]
fn a_moved_agent_port_is_reported_only_for_an_operator_whose_probes_miss_it() {
    let moved = head(
        "{rayStartParams: {dashboard-agent-listen-port: '52000'}}",
        "{}",
    );
    assert_verdict(
        &beside(
            &moved,
            &[operator(true, "{image: 'quay.io/kuberay/operator:v1.5.1'}")],
        ),
        "RM040",
        "52365",
    );
    assert_verdict(&beside(&moved, &[operator(true, "{}")]), "", "");
    assert_verdict(&[moved], "", "");
}

#[test]
fn the_operators_cluster_domain_is_compared_at_apply_time() {
    for (domain, codes) in [("corp.example", "RM028!"), ("cluster.local", "")] {
        let operator = operator(
            true,
            &format!("{{env: [{{name: CLUSTER_DOMAIN, value: {domain}}}]}}"),
        );
        assert_verdict(&beside(&at_l7(cluster("{}")), &[operator]), codes, "");
    }
}
