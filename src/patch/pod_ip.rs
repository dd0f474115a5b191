//! The variable through which a container learns its Pod's address.

use serde_json::{Value, json};

pub(super) const POD_IP: &str = "POD_IP";

pub(super) fn pod_ip_variable() -> Value {
    json!({"name": POD_IP, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}}})
}
