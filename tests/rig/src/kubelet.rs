//! What a kubelet would report, for scenarios that run no containers.

use serde_json::{Value, json};

use crate::objects::name;
use crate::{Api, Kind};

/// Gives a Pod an address, and marks it running and ready.
pub fn pretend_running(api: &Api, pod: &Value, ip: &str) {
    pretend_running_on(api, pod, &[ip]);
}

/// The same, with an address of each family.
pub fn pretend_running_on(api: &Api, pod: &Value, addresses: &[&str]) {
    try_pretend_running(api, pod, addresses).unwrap();
}

/// The same, for a Pod that may be gone.
pub fn try_pretend_running(api: &Api, pod: &Value, addresses: &[&str]) -> Result<Value, String> {
    let status = json!({
        "phase": "Running", "podIP": addresses[0], "podIPs": Vec::from_iter(addresses.iter().map(|ip| json!({"ip": ip}))),
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    let path = format!("/{}/status", name(pod));
    api.call("PATCH", Kind::POD, &path, &json!({"status": status}))
}
