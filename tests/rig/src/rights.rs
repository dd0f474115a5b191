//! The rights of a replica that runs outside a Pod. They are those that the chart gives one in a Pod.

use serde_json::{Value, json};

use crate::generated::repository_file;
use crate::objects::{items, name, yaml};
use crate::{ControlPlane, Kind, tools, until};

/// The name of the roles and their bindings. It differs from the chart's, which a test may also install.
pub const NAME: &str = "as-in-the-chart";

/// Gives the user `raymesh` the chart's ClusterRole, and its Role in the namespace `default`.
pub(crate) fn grant(plane: &ControlPlane) {
    for kind in ["ClusterRole", "Role"] {
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": format!("{kind}Binding"),
            "metadata": {"name": NAME},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": NAME},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "raymesh"}],
        });
        plane.apply("default", &format!("{}\n---\n{binding}", role(kind)));
    }
    await_right(plane, ["", "pods", "list"], true);
    await_right(plane, ["coordination.k8s.io", "leases", "create"], true);
}

/// Takes one resource out of the ClusterRole, or with `false` restores the chart's.
pub fn forbid(plane: &ControlPlane, group: &str, resource: &str, is_forbidden: bool) {
    let mut role = role("ClusterRole");
    let rules = role["rules"].as_array_mut().unwrap();
    for rule in rules.iter_mut().filter(|_| is_forbidden) {
        rule["resources"]
            .as_array_mut()
            .unwrap()
            .retain(|listed| listed != resource);
    }
    rules.retain(|rule| !items(&rule["resources"]).is_empty());
    plane.apply("default", &role.to_string());
    await_right(plane, [group, resource, "list"], !is_forbidden);
}

fn role(kind: &str) -> Value {
    let chart = repository_file("deploy");
    let arguments = [
        "template",
        chart.to_str().unwrap(),
        "--show-only=templates/rbac.yaml",
    ];
    let rendered = tools::helm(&arguments).unwrap();
    let mut objects = rendered.split("\n---\n").map(yaml);
    let mut role = objects
        .find(|object| object["kind"] == kind && name(object) == "raymesh")
        .unwrap();
    role["metadata"] = json!({"name": NAME});
    role
}

fn await_right(plane: &ControlPlane, [group, resource, verb]: [&str; 3], is_allowed: bool) {
    let attributes =
        json!({"namespace": "default", "group": group, "resource": resource, "verb": verb});
    let review = json!({"spec": {"user": "raymesh", "resourceAttributes": attributes}});
    let ask = || plane.api.create(Kind::ACCESS_REVIEW, &review)["status"]["allowed"].take();
    until("RBAC to follow", ask, |allowed| *allowed == is_allowed);
}
