//! Keeps DNS caches from getting a healthy node killed.
//!
//! The head checks a node by its name. If a cache still holds the address of the name's last
//! holder, or a miss from just before the name appeared, the checks fail and the node is declared
//! dead.

use serde_json::{Value, json};

use super::env::POD_IP;
use crate::model::k8s::{Container, JsonPatch, Pod, Quantities};

const CONTAINER: &str = "raymesh-dns-wait";

/// The initial delay. A DNS record appears up to a second after its Pod's first container starts.
const RECORD_DELAY_SECONDS: u32 = 2;

/// How much longer than the DNS cache's lifetime a Pod waits for its name to resolve.
const MARGIN_SECONDS: u32 = 10;

/// Makes the Pod wait until no DNS cache can still hold the old address for its name.
pub fn await_cache_expiry(ops: &mut JsonPatch, pod: &Pod, ray: &Container, cache_seconds: u16) {
    add_init_container(ops, pod, ray, &format!("sleep {cache_seconds}"), &json!([]));
}

/// Makes the Pod wait until its own name resolves. Unlike a host name, a dashed IP is not in
/// `/etc/hosts`, and Ray exits if it cannot resolve its own name.
pub fn await_own_name(
    ops: &mut JsonPatch,
    pod: &Pod,
    ray: &Container,
    cache_seconds: u16,
    name: &str,
) {
    let deadline = u32::from(cache_seconds) + MARGIN_SECONDS;
    let script = format!(
        "sleep {RECORD_DELAY_SECONDS}; until getent hosts {name} || ((SECONDS > {deadline})); do sleep 1; done"
    );
    add_init_container(ops, pod, ray, &script, &json!([POD_IP]));
}

/// Adds an init container that runs `script`. It has Ray's image, user and resources, so it passes
/// every policy and quota that Ray's container passes, and does not change the Pod's size or QoS
/// class.
fn add_init_container(ops: &mut JsonPatch, pod: &Pod, ray: &Container, script: &str, env: &Value) {
    if pod
        .spec
        .init_containers
        .iter()
        .any(|container| container.name == CONTAINER)
    {
        return;
    }
    let plain = |quantities: &Quantities| -> serde_json::Map<String, Value> {
        let kept = quantities
            .iter()
            .filter(|(name, _)| ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str()));
        kept.map(|(name, quantity)| (name.to_string(), quantity.to_string().into()))
            .collect()
    };
    let container = json!({
        "name": CONTAINER,
        "image": ray.image,
        "imagePullPolicy": ray.image_pull_policy,
        // Without the trap, bash would ignore SIGTERM, because it runs as PID 1.
        "command": ["/bin/bash", "-c", format!("trap exit TERM; ({script}) & wait")],
        "env": env,
        "resources": {"limits": plain(&ray.resources.limits), "requests": plain(&ray.resources.requests)},
        "securityContext": ray.security_context,
    });
    if pod.spec.init_containers.is_empty() {
        ops.add(&["spec", "initContainers"], vec![container]);
    } else {
        ops.add(&["spec", "initContainers", "0"], container);
    }
}
