//! What a kubelet would report, for scenarios that run no containers.

use serde_json::{Value, json};

use crate::objects::name;
use crate::{Api, Kind};

/// Gives a Pod an address, and marks it running and ready.
pub fn pretend_running(api: &Api, pod: &Value, ip: &str) {
    let status = json!({
        "phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}],
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    api.patch(Kind::POD, &format!("{}/status", name(pod)), &json!({"status": status}));
}
