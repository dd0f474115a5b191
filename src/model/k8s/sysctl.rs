//! A Pod's sysctl `net.ipv4.ip_local_reserved_ports`, which lists the ports that the kernel never
//! picks by itself.

use serde_json::{Value, json};

use super::json_patch::JsonPatch;
use super::pod::Pod;
use super::values::PortSet;

const RESERVED_PORTS: &str = "net.ipv4.ip_local_reserved_ports";

fn sysctls(pod: &Pod) -> Option<&Vec<Value>> {
    pod.spec
        .security_context
        .as_ref()?
        .get("sysctls")?
        .as_array()
}

/// The ports that the Pod reserves, or `None` if it does not set the sysctl.
pub fn reserved_ports(pod: &Pod) -> Option<PortSet> {
    // Kubernetes accepts slashes in place of the dots.
    let is_it = |name: &str| name.replace('/', ".") == RESERVED_PORTS;
    let sysctl = sysctls(pod)?
        .iter()
        .find(|sysctl| sysctl["name"].as_str().is_some_and(is_it))?;
    let runs = sysctl["value"]
        .as_str()
        .unwrap_or_default()
        .split(',')
        .filter_map(|entry| {
            let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
            Some(first.trim().parse::<u16>().ok()?..=last.trim().parse().ok()?)
        });
    Some(runs.collect())
}

/// Adds the sysctl to a Pod that lacks it.
pub fn reserve_ports(ops: &mut JsonPatch, pod: &Pod, ports: &PortSet) {
    let sysctl = json!({"name": RESERVED_PORTS, "value": ports.to_string().replace(' ', "")});
    if sysctls(pod).is_some() {
        ops.add(&["spec", "securityContext", "sysctls", "-"], sysctl);
    } else if pod.spec.security_context.is_some() {
        ops.add(&["spec", "securityContext", "sysctls"], [sysctl]);
    } else {
        ops.add(&["spec", "securityContext"], json!({"sysctls": [sysctl]}));
    }
}
