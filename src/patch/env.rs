//! The environment variables that raymesh adds to a container.

use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Value, json};

pub(super) const POD_IP: &str = "POD_IP";

/// Through this a container learns its Pod's address.
pub(super) static POD_IP_VARIABLE: LazyLock<Value> = LazyLock::new(
    || json!({"name": POD_IP, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}}}),
);

/// A variable with a literal value.
#[derive(Serialize)]
pub(super) struct Variable<'a> {
    pub name: &'a str,
    pub value: &'a str,
}
