//! RayClusters that are legal, and costly in one way each.

use serde_json::{Value, json};

/// Makes the RayCluster `wide`, whose size grows in proportion to the number. 1,000 is the most.
pub type Shape = fn(usize) -> Value;

pub const ALL: [(&str, Shape); 5] = [
    ("groups of 30 declared ports", declared_ports),
    ("groups, and 20 `protocols` for each", protocols),
    ("groups with a `worker-port-list` of 200", worker_port_lists),
    (
        "groups with ranges of their own, and a `headService` port for each",
        head_service_ports,
    ),
    ("groups that exclude a port, and have a finding", findings),
];

fn of_groups(count: usize, group: impl Fn(usize) -> Value) -> Value {
    let template =
        json!({"spec": {"containers": [{"name": "ray", "resources": {"limits": {"cpu": "1"}}}]}});
    let groups = (0..count).map(|number| {
        let mut spec =
            json!({"groupName": format!("g{number}"), "replicas": 0, "template": template});
        json_patch::merge(&mut spec, &group(number));
        spec
    });
    json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": "wide", "namespace": "ml"},
        "spec": {"rayVersion": "2.52.0", "headGroupSpec": {"template": template}, "workerGroupSpecs": Vec::from_iter(groups)},
    })
}

/// No two of the ports are adjacent, so that no set of them is a short list of ranges.
pub fn declared_ports(groups: usize) -> Value {
    of_groups(groups, |number| {
        let ports = (0..30).map(|index| json!({"containerPort": 1025 + 2 * (30 * number + index)}));
        json!({"template": {"spec": {"containers": [{"name": "ray", "ports": Vec::from_iter(ports)}]}}})
    })
}

fn protocols(groups: usize) -> Value {
    let mut cluster = of_groups(groups, |_| json!({}));
    let entries =
        Vec::from_iter((0..20 * groups).map(|index| format!("{}=tcp", 23001 + 2 * index)));
    cluster["metadata"]["annotations"] = json!({"raymesh.dev/protocols": entries.join(",")});
    cluster
}

fn worker_port_lists(groups: usize) -> Value {
    of_groups(groups, |number| {
        let ports = Vec::from_iter(
            (0..200).map(|index| (20000 + 2 * ((200 * number + index) % 15000)).to_string()),
        );
        json!({"rayStartParams": {"worker-port-list": ports.join(",")}})
    })
}

fn head_service_ports(groups: usize) -> Value {
    let first = |number| 20000 + 20 * number;
    let range = |number: usize| json!({"min-worker-port": first(number).to_string(), "max-worker-port": (first(number) + 9).to_string()});
    let mut cluster = of_groups(groups, |number| json!({"rayStartParams": range(number)}));
    let ports = (0..groups).map(
        |number| json!({"name": format!("p{number}"), "port": first(number), "appProtocol": "tcp"}),
    );
    cluster["spec"]["headGroupSpec"]["headService"] =
        json!({"spec": {"ports": Vec::from_iter(ports)}});
    cluster
}

fn findings(groups: usize) -> Value {
    of_groups(groups, |number| {
        let annotations = json!({"traffic.sidecar.istio.io/excludeOutboundPorts": (30000 + 2 * number).to_string()});
        let params = json!({"node-manager-port": (30000 + 2 * number).to_string()});
        json!({"rayStartParams": params, "template": {"metadata": {"annotations": annotations}}})
    })
}
